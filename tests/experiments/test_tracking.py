"""With the real W&B client, offline and read back from its own log, or online to a local server."""

import json
import os
import re
import shlex
import struct
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from support import result, run_folders, train, trained
from wandb.proto.wandb_internal_pb2 import Record
from wandb_server import serving

from openwater.experiments.runs import tracking
from openwater.training.module import DetectionModule

BLOCK, HEADER = 32768, 7


def records(file):
    """A .wandb file is a LevelDB log of protobuf records."""
    data, position, pieces = file.read_bytes(), HEADER, b""
    while position + HEADER <= len(data):
        if BLOCK - position % BLOCK < HEADER:
            position += BLOCK - position % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        pieces += data[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (1, 4):  # a whole record, or the last piece of one
            yield Record.FromString(pieces)
            pieces = b""


def logged(folder):
    (file,) = folder.glob("wandb/offline-run-*/*.wandb")
    found = {}
    for record in records(file):
        kind = record.WhichOneof("record_type")
        found.setdefault(kind, []).append(getattr(record, kind))
    return found


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def test_each_job_is_one_run_of_the_sweeps_group(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "not-for-anyone")
    assert train(tmp_path, "logger=wandb", "epochs=2", "-m", "pooling=sppf,rfb") == 0
    runs = [logged(folder) for folder in run_folders(tmp_path)]
    assert len({run["run"][0].run_id for run in runs}) == 2
    for run, folder in zip(runs, run_folders(tmp_path), strict=True):
        assert run["run"][0].run_group == "yolo11n-pooling"
        assert values(run["run"][0].config.update)["epochs"] == 2
        assert [values(row.item)["epoch"] for row in run["history"]] == [1, 2]
        assert {"train/loss_box", "val/AP", "val/swimmer/AP", "lr"} < set(values(run["history"][0].item))
        summary = values(item for record in run["summary"] for item in record.update)
        assert summary["profile"]["params"] == result(folder)["profile"]["params"]
        assert run["exit"][0].exit_code == 0
        assert "artifact" not in run
        assert not list(folder.glob("wandb/offline-run-*/files/*"))
    (table,) = tmp_path.glob("sweeps/wandb/offline-run-*/files/media/table/*.json")
    assert [row[0] for row in json.loads(table.read_bytes())["data"]] == ["pooling=sppf", "pooling=rfb"]
    assert not any(b"not-for-anyone" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_a_crash_is_reported_and_the_run_resumes_under_its_id(tmp_path, monkeypatch):
    update = DetectionModule.update

    def crashing(self, window):
        if self.current_epoch == 2:
            raise MemoryError
        update(self, window)

    with monkeypatch.context() as patch:
        patch.setattr(DetectionModule, "update", crashing)
        assert train(tmp_path, "logger=wandb", "epochs=3") == 1
    crashed = logged(run_folders(tmp_path)[0])
    assert crashed["exit"][0].exit_code == 1

    resumed = logged(trained(tmp_path, "logger=wandb", "epochs=3", "logger.upload_weights=true"))
    assert resumed["run"][0].run_id == crashed["run"][0].run_id
    assert [values(row.item)["epoch"] for row in resumed["history"]] == [1, 2, 3]
    assert resumed["exit"][0].exit_code == 0
    assert [entry.path for entry in resumed["artifact"][0].manifest.contents] == ["model.safetensors"]


@pytest.fixture
def requests(monkeypatch):
    """What reaches a server at which the user is logged in, and which refuses it all."""
    seen = []

    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.path)
            self.send_error(401)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WANDB_API_KEY", "a" * 40)
        monkeypatch.delenv("WANDB_MODE", raising=False)
        yield seen
        server.shutdown()


@pytest.mark.parametrize("mode", ["offline", "disabled"])
def test_a_mode_chosen_with_wandbs_own_command_is_kept(tmp_path, monkeypatch, requests, mode):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "wandb", mode], check=True)
    folder = trained(tmp_path / "runs", "logger=wandb")
    assert not requests
    assert len(list(folder.glob("wandb/offline-run-*"))) == (mode == "offline")


def test_the_project_comes_from_wandbs_variable_and_is_checked(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_PROJECT", "2027")
    assert logged(trained(tmp_path, "logger=wandb"))["run"][0].project == "2027"
    assert train(tmp_path / "other", "logger=wandb", "logger.project=team/sea") == 1
    assert "allows no / in logger.project" in capsys.readouterr().err


@pytest.mark.slow
def test_a_server_that_refuses_the_login_does_not_stop_training(tmp_path, requests, capsys):
    folder = trained(tmp_path, "logger=wandb")
    assert requests
    assert "logged offline" in capsys.readouterr().out
    assert logged(folder)["exit"][0].exit_code == 0
    assert not any(b"a" * 40 in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.fixture
def server(monkeypatch):
    with serving() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "a" * 40)
        yield server


def in_epoch(patch, number, action):
    """Once, as that epoch begins to train."""
    update, waiting = DetectionModule.update, [action]

    def updating(self, window):
        if self.current_epoch + 1 == number and waiting:
            waiting.pop()()
        update(self, window)

    patch.setattr(DetectionModule, "update", updating)


def crash():
    raise MemoryError


def kill_wandb():
    alive = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    (core,) = [child for child in alive if child.name().startswith("wandb-core")]
    core.kill()
    while core.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.01)


def wandb_id(folder):
    return json.loads((folder / "run.json").read_bytes())["wandb_id"]


def repair(said, folder):
    """Runs the one command that a warning gave, which must be what the documented one would match."""
    assert "Traceback" not in said.out + said.err
    (command,) = re.findall(r"upload it with: (.*)", said.out)
    assert shlex.split(command)[2:] == [str(path) for path in folder.glob("wandb/offline-run-*")]
    subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True, cwd=folder)


def whole_copy(server, folder):
    """The synced run, which has each epoch once, and has added none to the run that began online."""
    begun = wandb_id(folder)
    assert server.epochs(begun) in ([], [1], [1, 2])
    assert server.epochs(f"{begun}-whole") == [1, 2, 3]
    return server.runs[f"{begun}-whole"]


@pytest.mark.parametrize("epoch", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_training_outlives_wandbs_process(tmp_path, server, monkeypatch, capfd, epoch):
    in_epoch(monkeypatch, epoch, kill_wandb)
    folder = trained(tmp_path / "my runs", "logger=wandb", "epochs=3")
    repair(capfd.readouterr(), folder)
    assert whole_copy(server, folder)["exitcode"] == 0


@pytest.mark.parametrize("fault", ["silent", pytest.param("refusing", marks=pytest.mark.slow)])
def test_a_dropped_network_is_reported_with_its_repair(tmp_path, server, monkeypatch, capfd, fault):
    if fault == "silent":
        monkeypatch.setattr(tracking, "FINISH_SECONDS", 1)
    in_epoch(monkeypatch, 2, lambda: setattr(server, "fault", fault))
    folder = trained(tmp_path, "logger=wandb", "epochs=3")
    assert 3 not in server.epochs(wandb_id(folder))
    server.fault = None
    repair(capfd.readouterr(), folder)
    assert whole_copy(server, folder)["summary"]["val/AP"] == result(folder)["metrics"]["AP"]


def test_a_run_that_is_resumed_offline_doubles_no_epoch(tmp_path, server, monkeypatch):
    in_epoch(monkeypatch, 3, crash)
    assert train(tmp_path, "logger=wandb", "epochs=3") == 1
    folder = trained(tmp_path, "logger=wandb", "epochs=3", "logger.mode=offline")
    subprocess.run([sys.executable, "-m", "wandb", "sync", *folder.glob("wandb/offline-run-*")], check=True)
    assert server.epochs(wandb_id(folder)) == [1, 2]
    assert whole_copy(server, folder)["exitcode"] == 0


@pytest.mark.parametrize("first", ["offline", pytest.param("online", marks=pytest.mark.slow)])
def test_a_run_that_is_resumed_online_sends_each_epoch_once(tmp_path, server, monkeypatch, first):
    in_epoch(monkeypatch, 3, crash)
    assert train(tmp_path, "logger=wandb", "epochs=3", f"logger.mode={first}") == 1
    folder = trained(tmp_path, "logger=wandb", "epochs=3")
    assert [row["epoch"] for row in server.received[wandb_id(folder)]] == [1, 2, 3]
    assert not list(folder.glob("wandb/offline-run-*"))  # or syncing would send the first two again


@pytest.fixture
def agent(tmp_path, monkeypatch):
    """What `wandb agent` sets for the command that it starts."""
    monkeypatch.setattr(tracking.Tracker, "log_table", lambda *_: None)  # the local server takes no artifacts
    (tmp_path / "trial.yaml").write_text("epochs: {value: 1}")
    values = "sweep1", "trial1", str(tmp_path / "trial.yaml")
    for name, value in zip(("WANDB_SWEEP_ID", "WANDB_RUN_ID", "WANDB_SWEEP_PARAM_PATH"), values, strict=True):
        monkeypatch.setenv(name, value)


def test_under_an_agent_each_seed_has_its_run_and_the_trial_has_their_mean(tmp_path, server, agent):
    assert train(tmp_path, "logger=wandb", "-m", "seed=0,1") == 0
    folders = run_folders(tmp_path)
    assert set(server.runs) == {"trial1", *map(wandb_id, folders)}
    assert [server.epochs(wandb_id(folder)) for folder in folders] == [[1], [1]]
    assert [run for run, said in server.runs.items() if said.get("sweep")] == ["trial1"]
    recalls = [result(folder)["metrics"]["AR10"] for folder in folders]
    assert server.runs["trial1"]["summary"]["val/AR10"] == pytest.approx(sum(recalls) / 2)
    assert os.environ["WANDB_RUN_ID"] == "trial1"


def test_under_an_agent_each_trial_of_a_search_has_its_run(tmp_path, server, agent):
    search = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "recipe.lr=interval(0.001,0.1)"
    assert train(tmp_path, "logger=wandb", "-m", *search) == 0
    epochs = {run: server.epochs(run) for run in server.runs}
    assert len(epochs) == 2
    assert epochs == {wandb_id(folder): [1] for folder in run_folders(tmp_path)}


def test_under_an_agent_the_offline_copy_doubles_no_epoch_and_stays_in_the_sweep(
    tmp_path, server, agent, monkeypatch, capfd
):
    in_epoch(monkeypatch, 3, kill_wandb)
    folder = trained(tmp_path, "logger=wandb", "epochs=3")
    assert os.environ["WANDB_RUN_ID"] == "trial1"
    for name in tracking.AGENT_VARIABLES:  # the user's own terminal has none of them
        monkeypatch.delenv(name)
    repair(capfd.readouterr(), folder)
    assert server.epochs("trial1") in ([], [1], [1, 2])
    assert server.epochs("trial1-whole") == [1, 2, 3]
    assert server.runs["trial1-whole"]["sweep"] == "sweep1"
    assert server.runs["trial1-whole"]["summary"]["val/AP"] == result(folder)["metrics"]["AP"]


@pytest.mark.slow
def test_under_an_agent_a_single_run_is_the_trial_even_if_it_is_finished(
    tmp_path, server, agent, monkeypatch
):
    folder = trained(tmp_path, "logger=wandb")
    assert (set(server.runs), server.epochs("trial1")) == ({"trial1"}, [1])
    monkeypatch.setenv("WANDB_RUN_ID", "trial2")
    trained(tmp_path, "logger=wandb")
    assert server.runs["trial2"]["summary"]["val/AP"] == result(folder)["metrics"]["AP"]
