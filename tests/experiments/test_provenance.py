"""What a run records of where it came from, and what it must not."""

import os
import platform
import shlex

import lightning
import pytest
import torch
from hydra.core.override_parser.overrides_parser import OverridesParser
from support import TINY, result

import openwater
from openwater.cli.main import main
from openwater.config.redaction import describe_command
from openwater.experiments.runs.folder import RunFolder
from openwater.files import write_json

SECRET = "hunter2"


def test_a_run_records_its_software_hardware_and_a_command_that_repeats_it(tmp_path, capsys):
    run = openwater.train(*TINY, output=tmp_path / "a b,(é)", recipe={"lr": 0.02})
    versions, hardware = run.result["environment"].values()
    assert versions["python"] == platform.python_version()
    assert torch.__version__.startswith(versions["torch"])
    assert (versions["lightning"], versions["openwater"]) == (lightning.__version__, openwater.__version__)
    assert (1 <= hardware["cores"] <= os.cpu_count(), hardware["gpus"]) == (True, [])
    assert "resumed_from" not in run.result

    program, *arguments = shlex.split(run.result["command"])
    capsys.readouterr()
    assert (program, main(arguments)) == ("openwater", 0)
    assert "1 of 1 runs finished" in "".join(capsys.readouterr())


def test_no_file_of_a_run_holds_a_key_that_it_was_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "keyed_logger.py").write_text(
        "from lightning.pytorch.loggers import CSVLogger\n"
        "class Service(CSVLogger):\n"
        "    def __init__(self, save_dir, api_key):\n"
        f"        assert hash(api_key) == {hash(SECRET)}\n"
        "        super().__init__(save_dir)\n"
    )
    service = f"+logger.service={{_target_:keyed_logger.Service,save_dir:null,api_key:{SECRET}}}"
    run = openwater.train(*TINY, service, f"hydra.job.env_set.ANYTHING={SECRET}", output="runs")
    assert "'+logger.service=<hidden>'" in result(run.path)["command"]
    files = [path for path in (tmp_path / "runs").rglob("*") if path.is_file()]
    assert [path.name for path in files if SECRET.encode() in path.read_bytes()] == []


@pytest.mark.parametrize(
    "override",
    [
        f"+logger.comet.api_key={SECRET}",
        f"+logger.neptune.apiToken='{SECRET}'",
        f"+logger.db={{user:me,password:{SECRET}}}",
        f"+callbacks.slack.url=https://hooks.example.org/services/{SECRET}",
        f"+logger.mlflow.headers.Authorization='Bearer {SECRET}'",
        f"hydra.sweeper.storage=postgresql://me:{SECRET}@example.org/db",
        f"hydra.sweeper.storage='postgresql://me:a/{SECRET} b@example.org/db'",
        f"+hydra.job.env_set={{X:{SECRET}}}",
        f"hydra.launcher.setup=['wandb login {SECRET}']",
        f"+mine.flags='--token={SECRET}'",
    ],
)
def test_secrets_are_left_out_of_the_command(override):
    command = describe_command(["train"], ["epochs=3", override, "seed=1"], [])
    assert SECRET not in command
    assert shlex.split(command)[2::2] == ["epochs=3", "seed=1"]
    assert override.partition("=")[0] in command


def test_ordinary_settings_are_kept():
    overrides = ["views.first_pass=0.1", "data.root='/keys/a b'", "hydra.launcher.partition=gpu", "~head.x"]
    assert shlex.split(describe_command(["train", "-m"], overrides, []))[3:] == overrides


@pytest.mark.parametrize("value", ["/data/sea-1", "../runs", "runs", "null", "True", "12", "1e3", "a,b", "é"])
def test_quotes_are_dropped_only_where_hydra_needs_none(value):
    _, _, stored = shlex.split(describe_command(["train"], [f"output='{value}'"], []))
    assert OverridesParser.create().parse_override(stored).value() == value
    assert ("'" not in stored) == ("/" in value or value == "runs")


def test_a_run_resumed_elsewhere_keeps_where_it_began(tmp_path):
    write_json(tmp_path / "run.json", {})
    folder, first, second = RunFolder(tmp_path), {"command": "a"}, {"command": "b"}
    assert folder.note_origin({"command": "never trained"}) == {"command": "never trained"}
    assert folder.note_origin(first) == first
    (tmp_path / "last.ckpt").touch()
    assert folder.note_origin(first) == first
    assert folder.note_origin(second) == second | {"resumed_from": [first]}
