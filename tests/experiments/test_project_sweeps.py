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
def test_the_sweep_trains(sweep, keys, rows, tmp_path):
    command = ["train", "-m", f"sweep={sweep}", "backbone.pretrained=false"]
    assert main([*command, *SMALL.split(), *keys, f"output={tmp_path}"]) == 0
    assert list(openwater.read_runs(tmp_path).status) == ["finished"] * rows
