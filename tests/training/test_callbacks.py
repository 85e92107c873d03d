"""Lightning's callbacks and the user's own, chosen in config."""

import csv
import json
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from support import job, outcome, result, run_folders, train, trained

from openwater.cli.main import main
from openwater.training.module import DetectionModule

STOCK = "lightning.pytorch.callbacks"
OWN = """
import json
from pathlib import Path

import numpy as np
from lightning import Callback


class Watch(Callback):
    only_watches = True

    def on_train_epoch_end(self, trainer, module):
        seen = {name: float(value) for name, value in trainer.callback_metrics.items()}
        with Path(f"seen{trainer.global_rank}.jsonl").open("a") as file:
            print(json.dumps(seen), file=file)


class StopAtUpdate(Callback):
    def __init__(self, update):
        self.left = update

    def on_train_batch_end(self, trainer, *_):
        self.left -= 1
        if self.left == 0 and trainer.is_global_zero:
            trainer.should_stop = True

    def state_dict(self):
        return {"left": self.left}

    def load_state_dict(self, state):
        self.left = state["left"]


class KeepsNumPy(Callback):
    def state_dict(self):
        return {"best": np.float64(1)}


class AfterBackward(Callback):
    def on_after_backward(self, trainer, module):
        pass


class SavesAsLast(Callback):
    only_watches = True

    def on_train_end(self, trainer, module):
        trainer.save_checkpoint(f"{trainer.default_root_dir}/last.ckpt", weights_only=True)
        trainer.strategy.remove_checkpoint(f"{trainer.default_root_dir}/last.ckpt")
"""
# No gain is large enough, so that the third validation ends the run.
IMPATIENT = [
    "callbacks=early_stopping",
    "callbacks.early_stopping.patience=2",
    "callbacks.early_stopping.min_delta=2",
]


@pytest.fixture
def own(tmp_path, monkeypatch):
    """The argument that adds a callback of the user's."""
    monkeypatch.chdir(tmp_path)
    Path("my_callbacks.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda name, keys="": f"+callbacks.{name}={{_target_:my_callbacks.{name}{keys}}}"
    sys.modules.pop("my_callbacks", None)


def history(folder):
    return list(csv.DictReader((folder / "history.csv").read_text().splitlines()))


def seen_by(rank):
    return [json.loads(line) for line in Path(f"seen{rank}.jsonl").read_text().splitlines()]


def crash_in_epoch(patch, number):
    update = DetectionModule.update

    def crashing(self, window):
        if self.current_epoch + 1 == number:
            raise MemoryError
        update(self, window)

    patch.setattr(DetectionModule, "update", crashing)


def test_callbacks_see_each_epochs_own_values(own, tmp_path):
    folder = trained(tmp_path / "runs", "epochs=3", "trainer.check_val_every_n_epoch=2", own("Watch"))
    seen, rows = seen_by(0), history(folder)
    for values, row in zip(seen, rows, strict=True):
        losses = {name: float(value) for name, value in row.items() if name.startswith("loss_")}
        expected = {f"train/{name}": value for name, value in losses.items()}
        expected |= {"train/loss": sum(losses.values()), "lr": float(row["lr"])}
        expected |= {f"val/{name}": float(row[name]) for name in ("AP", "AP50", "paper_mAP50") if row[name]}
        assert {name: values[name] for name in expected} == pytest.approx(expected)
    assert ["val/AP" in values for values in seen] == [False, True, True]
    swimmer = result(folder)["last_metrics"]["per_class"]["swimmer"]
    assert seen[-1]["val/swimmer/AP"] == pytest.approx(swimmer["AP"])
    assert result(folder)["training"]["stopped_early"] is None


@pytest.mark.parametrize(("every", "last"), [(1, 3), (2, 6)])
def test_a_run_that_stops_early_is_finished_and_says_so(tmp_path, capsys, every, last):
    arguments = ["epochs=9", f"trainer.check_val_every_n_epoch={every}", *IMPATIENT]
    folder = trained(tmp_path, *arguments)
    assert f"Stopped early, after epoch {last} of 9. Monitored metric val/AP" in capsys.readouterr().out
    assert result(folder)["status"] == "finished"
    assert result(folder)["training"]["epochs"] == len(history(folder)) == last
    assert "val/AP did not improve" in result(folder)["training"]["stopped_early"]
    assert train(tmp_path, *arguments) == 0
    assert f"finished; it stopped early, after epoch {last} of 9" in capsys.readouterr().out
    if every == 1:
        assert main(["report", f"runs={tmp_path}", f"output={tmp_path / 'report'}"]) == 0
        page = (tmp_path / "report/report.html").read_text(encoding="utf-8")
        assert "stopped early: seed 0 after epoch 3." in page


def test_a_stop_waits_for_the_epochs_end_which_is_validated_and_state_is_resumed(own, tmp_path, monkeypatch):
    arguments = ["epochs=9", "recipe.images_per_update=2", "trainer.check_val_every_n_epoch=5"]
    arguments += ["trainer.limit_train_batches=2", own("StopAtUpdate", ",update:3")]
    unbroken = trained(tmp_path / "unbroken", *arguments)
    assert [bool(row["AP"]) for row in history(unbroken)] == [False, True]
    assert torch.load(unbroken / "last.ckpt")["global_step"] == 4
    assert result(unbroken)["best_epoch"] == 2
    with monkeypatch.context() as patch:
        crash_in_epoch(patch, 2)
        assert train(tmp_path / "broken", *arguments) == 1
    assert outcome(trained(tmp_path / "broken", *arguments)) == outcome(unbroken)


@pytest.mark.slow
def test_ranks_see_the_same_values_and_stop_together(own, tmp_path):
    arguments = ["epochs=9", "trainer.devices=2", "trainer.check_val_every_n_epoch=2", "logger=csv"]
    arguments += ["callbacks=[early_stopping,checkpoints]", "callbacks.checkpoints.every_n_epochs=3"]
    arguments += ["trainer.limit_train_batches=1", own("Watch"), own("StopAtUpdate", ",update:3")]
    folder = trained(tmp_path / "runs", *arguments)
    assert seen_by(0) == seen_by(1)
    assert [bool(row["AP"]) for row in history(folder)] == [False, True, True]
    assert len((folder / "csv/metrics.csv").read_text().splitlines()) == 4
    assert [path.name for path in folder.glob("checkpoints/*.ckpt")] == ["epoch=2-step=3.ckpt"]


def test_kept_checkpoints_have_their_weights_and_change_nothing(own, tmp_path):
    plain = trained(tmp_path / "plain", "epochs=4")
    best = f"+callbacks.best={{_target_:{STOCK}.ModelCheckpoint,monitor:train/loss,filename:best}}"
    arguments = ["callbacks=checkpoints", "callbacks.checkpoints.every_n_epochs=2", best]
    folder = trained(tmp_path / "kept", "epochs=4", *arguments)
    assert (folder.name, outcome(folder)) == (plain.name, outcome(plain))
    kept = sorted(path.stem for path in folder.glob("checkpoints/*.ckpt"))
    assert [name.partition("-")[0] for name in kept] == ["best", "epoch=1", "epoch=3"]
    weights = load_file(folder / "checkpoints" / f"{kept[-1]}.safetensors")
    torch.testing.assert_close(weights, load_file(folder / "last.safetensors"), rtol=0, atol=0)


def test_lightnings_monitors_summary_and_bar_work_and_change_no_id(tmp_path):
    names = ["LearningRateMonitor", "DeviceStatsMonitor", "RichModelSummary", "RichProgressBar"]
    arguments = [f"+callbacks.{name}={{_target_:{STOCK}.{name}}}" for name in names]
    folder = trained(tmp_path, "logger=csv", "trainer.log_every_n_steps=1", *arguments)
    assert folder.name.endswith(job("trainer.log_every_n_steps=1").id)
    columns = (folder / "csv/metrics.csv").read_text().partition("\n")[0]
    assert all(name in columns for name in ("lr-SGD", "cpu_percent", "val/AP"))


def test_no_callback_replaces_or_deletes_the_runs_own_checkpoint(own, tmp_path):
    folder = tmp_path / f"yolo11n-seed0-{job('epochs=2').id}"
    keys = f"dirpath:'{folder}',filename:last,save_weights_only:true,enable_version_counter:false"
    trained(
        tmp_path,
        "epochs=2",
        f"+callbacks.last={{_target_:{STOCK}.ModelCheckpoint,{keys}}}",
        own("SavesAsLast"),
    )
    assert torch.load(folder / "last.ckpt")["optimizer_states"]
    assert (folder / "last.safetensors").exists()


def test_callbacks_count_in_the_id_unless_they_only_watch(own):
    plain, stopping = job().id, job("callbacks=early_stopping").id
    assert job("callbacks=checkpoints", own("Watch")).id == plain != stopping
    assert job("callbacks=early_stopping", "callbacks.early_stopping=null").id == plain
    assert job("callbacks=[checkpoints,early_stopping]").id == stopping
    assert job("callbacks=early_stopping", "callbacks.early_stopping.patience=5").id != stopping
    before = job(own("StopAtUpdate", ",update:3")).id
    Path("my_callbacks.py").write_text(OWN.replace("-= 1", "-= 1 + 1"))
    del sys.modules["my_callbacks"]
    assert job(own("StopAtUpdate", ",update:3")).id not in (before, plain)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("trainer.callbacks=[]", "Use callbacks=NAME"),
        ("+callbacks.patience=3", "There is no key callbacks.patience"),
        ("+callbacks.x={_target_:torch.nn.ReLU}", "not a subclass of lightning.pytorch.Callback"),
        (f"+callbacks.x={{_target_:{STOCK}.StochasticWeightAveraging,swa_lrs:0.1}}", "recipe.ema_decay"),
        ("+callbacks.x={_target_:my_callbacks.AfterBackward}", "Use on_before_optimizer_step"),
    ],
)
def test_what_could_not_work_is_refused_before_training(own, tmp_path, capsys, argument, message):
    assert train(tmp_path, argument) == 1
    assert message in " ".join(capsys.readouterr().err.split())
    assert not run_folders(tmp_path)


def test_a_state_that_could_not_be_resumed_is_refused_at_the_first_save(own, tmp_path, capsys):
    assert train(tmp_path, own("KeepsNumPy")) == 1
    assert "A callback's state holds numpy" in capsys.readouterr().err
