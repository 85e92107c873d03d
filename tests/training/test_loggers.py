"""Lightning's loggers, read back from what their real writers wrote."""

import csv
import json
import sys
from pathlib import Path

import pytest
import torch
import yaml
from support import job, run_folders, train, trained
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

OWN = """
import json
from pathlib import Path

import torch
from lightning import Callback
from lightning.pytorch.loggers import Logger


class Lines(Logger):
    name, version = "lines", 0

    def __init__(self, save_dir, project):
        super().__init__()
        self.file = Path(save_dir) / f"{project}.jsonl"

    def log_metrics(self, metrics, step=None):
        with self.file.open("a") as file:
            print(json.dumps({"step": step, **metrics}), file=file)

    def log_hyperparams(self, params):
        pass


class Extras(Callback):
    only_watches = True

    def on_train_batch_end(self, trainer, module, *_):
        module.log("updates", float(trainer.global_step))

    def on_train_epoch_end(self, trainer, module):
        module.log("square", float((trainer.current_epoch + 1) ** 2))
        trainer.logger.experiment.add_image("picture", torch.zeros(3, 4, 4), trainer.current_epoch)
"""
LINES = "{_target_: my_logging.Lines, project: lines}"


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("my_logging.py").write_text(OWN)
    Path("conf/logger").mkdir(parents=True)
    Path("conf/logger/named.yaml").write_text(f"lines: {LINES}")
    Path("conf/logger/bare.yaml").write_text(LINES)
    yield
    sys.modules.pop("my_logging", None)


def events(folder):
    for file in sorted(folder.glob("tensorboard/events.*")):
        for event in LegacyEventFileLoader(str(file)).Load():
            yield from ((event.step, value) for value in event.summary.value)


def rows_of(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def curves(folder, name):
    """Its steps and values, in each of the three loggers."""
    lines = [json.loads(line) for line in (folder / "lines.jsonl").read_text().splitlines()]
    table = rows_of(folder / "csv/metrics.csv")
    return [
        [(step, value.simple_value) for step, value in events(folder) if value.tag == name],
        [(int(row["step"]), float(row[name])) for row in table if row[name]],
        [(line["step"], line[name]) for line in lines if name in line],
    ]


def failing_at(patch, name, occasion):
    """Just before that file is put in place for that time."""
    replace, seen = Path.replace, []

    def failing(self, target):
        seen.append(target.name)
        if target.name == name and seen.count(name) == occasion:
            raise MemoryError
        return replace(self, target)

    patch.setattr(Path, "replace", failing)


@pytest.mark.parametrize("file", ["last.ckpt", "history.csv"], ids=["before saving", "after saving"])
def test_several_loggers_get_each_step_once_through_a_resume(own, tmp_path, monkeypatch, file):
    arguments = ["logger=[tensorboard,csv,named]", "epochs=3", "recipe.images_per_update=2"]
    arguments += ["trainer.limit_train_batches=2", "trainer.log_every_n_steps=1"]
    arguments += ["+callbacks.extras={_target_:my_logging.Extras}"]
    with monkeypatch.context() as patch:
        failing_at(patch, file, 2)
        assert train(tmp_path / "runs", *arguments) == 1
    folder = trained(tmp_path / "runs", *arguments)
    history = rows_of(folder / "history.csv")
    for name, column in {
        "train/loss_box": "loss_box",
        "val/AP50": "AP50",
        "lr": "lr",
        "epoch": "epoch",
    }.items():
        expected = [(2 * number + 1, pytest.approx(float(row[column]))) for number, row in enumerate(history)]
        for curve in curves(folder, name):
            assert (curve[1::2] if name == "epoch" else curve) == expected
    assert curves(folder, "square") == [[(1, 1), (3, 4), (5, 9)]] * 3
    assert curves(folder, "updates") == [[(step, step + 1) for step in range(6)]] * 3
    assert {step for step, value in events(folder) if value.tag == "picture"} == {0, 1, 2}
    assert yaml.safe_load((folder / "tensorboard/hparams.yaml").read_text())["epochs"] == 3
    assert not (folder / "wandb").exists()


def test_a_logger_gets_the_earlier_epochs_of_a_checkpoint_that_logged_nothing(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        failing_at(patch, "last.ckpt", 3)
        assert train(tmp_path, "epochs=3") == 1
    file = run_folders(tmp_path)[0] / "last.ckpt"
    torch.save({key: value for key, value in torch.load(file).items() if key != "logged"}, file)  # as 0.1.0
    folder = trained(tmp_path, "epochs=3", "logger=csv")
    logged, history = rows_of(folder / "csv/metrics.csv"), rows_of(folder / "history.csv")
    assert [float(row["train/loss_box"]) for row in logged] == pytest.approx(
        [float(row["loss_box"]) for row in history]
    )


def test_loggers_combine_with_wandbs_keys_and_change_no_id(own):
    both = job("logger=[wandb,csv,named]", "logger.project=sea", "logger.mode=offline")
    logger = both.settings.logger
    assert (logger.project, logger.mode, list(logger.others)) == ("sea", "offline", ["csv", "lines"])
    bare = job("logger=bare")
    assert (bare.settings.logger.mode, bare.settings.logger.others["logger"]["project"]) == (
        "disabled",
        "lines",
    )
    assert both.id == bare.id == job().id


def test_runs_that_share_a_save_dir_keep_apart(tmp_path):
    folder = trained(tmp_path / "runs", "logger=csv", f"logger.csv.save_dir={tmp_path / 'logs'}")
    assert len(rows_of(tmp_path / "logs/csv" / folder.name / "metrics.csv")) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("logger=tensorboard", "pip install 'openwater[tensorboard]'"),
        ("logger=wandb +logger.projekt=sea", "Did you mean project?"),
        ("+logger.x={_target_:torch.nn.ReLU}", "not a subclass of lightning.pytorch.loggers.Logger"),
    ],
)
def test_a_logger_that_cannot_work_is_refused_before_training(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    assert train(tmp_path, *arguments.split()) == 1
    assert message in " ".join(capsys.readouterr().err.split())
    assert not run_folders(tmp_path)
