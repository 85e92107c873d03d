import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from support import settings

from openwater.building import build

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def isolated_user(tmp_path_factory):
    """No test reads or writes the cache or the W&B login of whoever runs it."""
    home = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        for name in ("OPENWATER_CACHE", "NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            patch.setenv(name, str(home / name.lower()))
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def real_data(name):
    if not (REAL_DATA / name).is_dir():
        pytest.skip(f"needs the real data set {name} in ../shared/data")
    return REAL_DATA / name


@pytest.fixture(scope="session")
def mini():
    return real_data("seadronessee-mini")


@pytest.fixture(scope="session")
def official_val():
    return real_data("seadronessee-official-val")


@pytest.fixture
def scenes(tmp_path):
    """A data set of the test's own, and a way to change its labels."""
    source = (
        build(settings("data=synthetic", "data.limit=5")["data"]).split("train").frames[0].path.parents[2]
    )
    root = shutil.copytree(source, tmp_path / "données, (1) [a]")

    def edit(change):
        for file in root.glob("annotations/*.json"):
            labels = json.loads(file.read_bytes())
            change(labels)
            file.write_text(json.dumps(labels))
        return ["data=seadronessee", f"data.root={root}"]

    return edit
