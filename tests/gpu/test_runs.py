"""Whole runs, with their trials in real child processes."""

import json
import signal

import pandas as pd
import pytest
import torch
from support import result, run_folders, train, trained
from trials import SMALL, with_part

from openwater.processes import Interrupted
from openwater.training import callbacks
from openwater.training.module import DetectionModule
from openwater.training.speed import choice

ON_GPU = ["trainer.accelerator=gpu", "trainer.precision=auto", "workers=0", "compile=false"]
PLAIN = {"cuda_graph": False, "compile": False, "batches_at_once": 1}


@pytest.fixture(autouse=True)
def own_verdicts(tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "cache_folder", lambda _: tmp_path / "verdicts")
    monkeypatch.setattr(callbacks, "has_device_to_itself", lambda _: False)  # no FPS, which takes seconds


@pytest.fixture
def as_if_long(monkeypatch):
    monkeypatch.setattr(choice, "LEAST_BATCHES", 0)
    monkeypatch.setattr(choice, "SHARE_OF_RUN", 1e6)


@pytest.fixture
def use_card(monkeypatch):
    return lambda major: monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (major, 5))


def faults(folder):
    (file,) = (folder / "verdicts").glob("*.json")
    return {
        plan.partition(" in ")[0]: outcome["fault"] for plan, outcome in json.loads(file.read_bytes()).items()
    }


def losses(folder):
    return pd.read_csv(folder / "history.csv").filter(like="loss")


@pytest.mark.parametrize("experiment", ["yolo11n", "mfef_full", "dflm_full"])
def test_a_papers_model_passes_every_trial(tmp_path, as_if_long, experiment, capsys):
    run = f"experiment={experiment}", "data.object_scale=12", "recipe.images_per_update=4", "image_size=64"
    training = result(trained(tmp_path / "runs", *run, *ON_GPU))["training"]
    # Which of them is kept depends on the timing.
    assert list(faults(tmp_path).values()) == [None] * 3
    assert f"Training step: {training['step_choice']}" in capsys.readouterr().out
    assert training["step"]["cuda_graph"] == ("cuda_graph=true" in training["step_choice"])


def test_a_run_on_the_fast_path_has_the_plain_runs_losses_and_the_next_seed_no_trial(tmp_path, capsys):
    run = *SMALL, *ON_GPU, "trainer.precision=32", "recipe.min_warmup_batches=0", "recipe.warmup_epochs=0"
    run += "recipe.lr=0.0001", "data.limit=7"
    plain = trained(tmp_path / "plain", *run)
    assert "too short to repay a trial" in capsys.readouterr().out
    # With workers, whose batches are pinned and then uploaded while the host runs ahead.
    fast = trained(tmp_path / "fast", *run, "cuda_graph=true", "batches_at_once=2", "workers=2")
    assert "(a trial of" in capsys.readouterr().out
    assert result(plain)["training"]["step"] == PLAIN
    assert result(fast)["training"]["step"] == PLAIN | {"cuda_graph": True, "batches_at_once": 2}
    assert fast.name == plain.name
    pd.testing.assert_frame_equal(losses(fast), losses(plain), rtol=0.05)
    trained(tmp_path / "again", *run, "cuda_graph=true", "batches_at_once=2", "seed=1")
    assert "times as fast as the plain step (from an earlier trial)" in capsys.readouterr().out


@pytest.mark.parametrize("part", ["PythonCounter", "OwnGenerator"])
def test_a_part_with_state_in_python_trains_plainly_whatever_is_asked(tmp_path, part, capsys):
    folder = trained(
        tmp_path / "runs", *SMALL, *ON_GPU, with_part(part), "cuda_graph=true", "batches_at_once=2"
    )
    assert result(folder)["training"]["step"] == PLAIN
    assert "changes in Python at every pass" in "".join(capsys.readouterr())


def test_a_trial_that_crashes_leaves_the_next_best(tmp_path):
    asked = "cuda_graph=true", "batches_at_once=2"
    training = result(trained(tmp_path / "runs", *SMALL, *ON_GPU, with_part("CrashesInGraph"), *asked))[
        "training"
    ]
    assert training["step"] == PLAIN | {"batches_at_once": 2}
    assert "Without cuda_graph: its trial ended with status 139" in training["step_choice"]


def test_a_later_capture_that_fails_goes_on_plainly_from_the_checkpoint(tmp_path, capfd):
    folder = trained(tmp_path / "runs", *SMALL, *ON_GPU, with_part("FailsInLaterGraph"), "cuda_graph=true")
    shown = "".join(capfd.readouterr())
    assert "Training step: cuda_graph=true in" in shown
    assert "resuming after epoch 1" in shown
    assert [shown.count(f"epoch {epoch}/3") for epoch in (1, 2, 3)] == [1, 1, 1]
    assert result(folder)["training"]["step"] == PLAIN


def test_a_run_begun_in_fp16_on_a_t4_resumes_on_a_newer_card(tmp_path, use_card, monkeypatch, capsys):
    start_epoch = DetectionModule.on_train_epoch_start

    def stop_after_one(module):
        if module.current_epoch:
            raise Interrupted(signal.SIGTERM)
        start_epoch(module)

    with monkeypatch.context() as patch:
        use_card(7)
        patch.setattr(DetectionModule, "on_train_epoch_start", stop_after_one)
        assert train(tmp_path / "runs", *SMALL, *ON_GPU) == 143
    assert "plain in fp16, checked against fp32" in capsys.readouterr().out
    (begun,) = run_folders(tmp_path / "runs")
    assert torch.load(begun / "last.ckpt", "cpu")["loss_scaling"]["scale"] > 1

    use_card(8)
    assert trained(tmp_path / "runs", *SMALL, *ON_GPU) == begun
    assert "in bf16, resuming after epoch 1" in capsys.readouterr().out
    assert result(begun)["training"]["precisions"] == ["fp16", "bf16"]


def test_a_model_that_overflows_fp16_trains_in_fp32(tmp_path):
    folder = trained(
        tmp_path / "runs", *SMALL, *ON_GPU, with_part("OverflowsFp16"), "trainer.precision=16-mixed"
    )
    assert result(folder)["training"]["precisions"] == ["fp32"]
    assert "Without fp16" in result(folder)["training"]["step_choice"]


def test_a_run_that_outgrows_fp16_goes_on_in_fp32(tmp_path, use_card):
    use_card(7)
    folder = trained(tmp_path / "runs", *SMALL, *ON_GPU, with_part("OverflowsFp16Later"))
    assert result(folder)["training"]["precisions"] == ["fp16", "fp32"]
    assert losses(folder).notna().all(axis=None)


def test_a_run_takes_the_gpu_that_it_is_given(tmp_path, monkeypatch):
    last, used = torch.cuda.device_count() - 1, set()
    update = DetectionModule.update
    monkeypatch.setattr(
        DetectionModule, "update", lambda self, window: used.add(self.device) or update(self, window)
    )
    trained(tmp_path / "runs", *SMALL, *ON_GPU, "epochs=1", f"device=cuda:{last}")
    assert used == {torch.device("cuda", last)}
