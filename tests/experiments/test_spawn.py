"""Windows and macOS start processes afresh, so all that a worker or a job needs must survive pickling."""

import pytest
from support import outcome, run_folders, train

from openwater.experiments.sweeps import launch
from openwater.training import datamodule

CROPS = ["recipe=highres", "working_size=256", "views.tile=160"]


@pytest.mark.slow
@pytest.mark.parametrize("keys", [["augmentation=weather"], [*CROPS, "augmentation=paste"]])
def test_spawned_workers_give_the_same_run(keys, tmp_path, monkeypatch):
    monkeypatch.setattr(datamodule, "START_METHOD", "spawn")
    for workers in (0, 1):
        assert train(tmp_path / str(workers), *keys, f"workers={workers}") == 0
    assert outcome(*run_folders(tmp_path / "0")) == outcome(*run_folders(tmp_path / "1"))


@pytest.mark.slow
def test_spawned_jobs_give_the_same_run(tmp_path, monkeypatch):
    monkeypatch.setattr(launch, "START_METHOD", "spawn")
    assert train(tmp_path / "sweep", "-m", "seed=0,1") == train(tmp_path / "alone") == 0
    assert outcome(run_folders(tmp_path / "sweep")[0]) == outcome(*run_folders(tmp_path / "alone"))
