"""A smoke run of the sweeps that are in neither paper."""

import pytest

import openwater
from openwater.cli.main import main

SMALL = "data=synthetic data.limit=3 epochs=1 batch_size=2 image_size=64 model.width=0.125 logger=none"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sweep", "keys", "rows"),
    [("demo", [], 3), ("openwater_ablation", ["working_size=128"], 6)],
    ids=["demo", "openwater_ablation"],
)
def test_the_sweep_trains(sweep, keys, rows, tmp_path, pytestconfig):
    """From a copy that downloads no pretrained weights, since a row's own settings cannot be overridden."""
    text = (pytestconfig.rootpath / "conf" / "sweep" / f"{sweep}.yaml").read_text(encoding="utf-8")
    copy = tmp_path / "conf" / "sweep" / "offline.yaml"
    copy.parent.mkdir(parents=True)
    copy.write_text(text.replace("pretrained=true", "pretrained=false"), encoding="utf-8")
    command = ["train", "-m", "sweep=offline", "--config-dir", str(tmp_path / "conf")]
    assert main([*command, *SMALL.split(), *keys, f"output={tmp_path / 'runs'}"]) == 0
    assert list(openwater.read_runs(tmp_path / "runs").status) == ["finished"] * rows
