import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
from ci_selection import SLOW_TESTS_IN_CI, start_order
from support import settings

from openwater.building import build

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"
SLOW_TESTS = pytest.StashKey[list[str]]()


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects
def pytest_collection_modifyitems(config, items):
    slow = [item for item in items if item.get_closest_marker("slow")]
    config.stash[SLOW_TESTS] = [item.nodeid for item in slow]
    for item in slow:
        if item.nodeid.startswith(tuple(SLOW_TESTS_IN_CI)):
            item.add_marker(pytest.mark.ci)
    items.sort(key=start_order)


@pytest.fixture
def slow_tests(pytestconfig):
    """The node id of every slow test that was collected, selected or not."""
    return pytestconfig.stash[SLOW_TESTS]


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


@pytest.fixture(autouse=True)
def own_modules_forgotten(request):
    """Or a later test that writes a module of the same name would get this one's."""
    if "tmp_path" not in request.fixturenames:
        yield
        return
    before, folder = set(sys.modules), str(request.getfixturevalue("tmp_path"))
    yield
    for name in sys.modules.keys() - before:
        if str(getattr(sys.modules[name], "__dict__", {}).get("__file__")).startswith(folder):
            del sys.modules[name]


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


@pytest.fixture(scope="session")
def dji_srt():
    return real_data("dji-srt")


@pytest.fixture(scope="session")
def dji_photos():
    return real_data("dji-photos")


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
