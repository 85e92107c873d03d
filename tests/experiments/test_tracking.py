"""With the real W&B client, offline, read back from its own log."""

import json
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import result, run_folders, train, trained
from wandb.proto.wandb_internal_pb2 import Record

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
