"""`openwater.train` and `openwater.sweep`."""

import logging
import os
import random
import signal
import subprocess
import sys
import threading

import cv2
import psutil
import pytest
import torch
from support import TINY, outcome, result, trained

import openwater
from openwater import OpenwaterError
from openwater.training.module import DetectionModule


def host():
    loggers = [logging.getLogger(name) for name in ("", "openwater", "lightning.pytorch")]
    return {
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "path": list(sys.path),
        "environment": dict(os.environ),
        "threads": (torch.get_num_threads(), cv2.getNumThreads()),
        "logging": [(list(one.handlers), one.level, one.propagate) for one in loggers],
        "random": (random.getstate(), torch.get_rng_state().tolist()),
        "cudnn": torch.backends.cudnn.benchmark,
        "script": vars(sys.modules["__main__"]).get("__file__"),
        "children": [
            one.pid for one in psutil.Process().children() if "resource_tracker" not in str(one.cmdline())
        ],
    }


def test_keywords_give_the_command_lines_run_and_leave_the_host_as_it_was(tmp_path):
    expected, before = trained(tmp_path / "command", "pooling=rfb", "recipe.lr=0.02", "epochs=2"), host()
    run = openwater.train(
        *TINY, pooling="rfb", recipe={"lr": 0.02}, epochs=2, workers=1, output=tmp_path / "a, (b)"
    )
    assert host() == before
    assert (run.path.name, outcome(run.path)) == (expected.name, outcome(expected))
    assert run.metrics["AP"] == result(expected)["metrics"]["AP"]
    assert len(run.history) == 2


def test_a_sweep_returns_its_own_runs_in_order(tmp_path):
    trained(tmp_path, "seed=5")
    before = host()
    assert (
        list(openwater.sweep(*TINY, "seed=1,0", output=tmp_path, dry_run=True)["status"])
        == ["unfinished"] * 2
    )
    table = openwater.sweep(*TINY, "seed=1,0", output=tmp_path)
    assert host() == before
    assert list(table["seed"]) == [1, 0]
    assert list(table.columns) == list(openwater.read_runs(tmp_path).columns)


@pytest.mark.parametrize(
    ("overrides", "keys", "message"),
    [
        ([], {"epoch": 3}, "Did you mean epochs"),
        ([], {"epochs": "3,4"}, "epochs is a whole number"),
        ([], {"epochs": object()}, "epochs cannot be of the type object"),
        ([], {"sweep": "demo"}, "openwater.sweep"),
        (["seed=0,1"], {}, "several values"),
        ([3], {}, "positional argument is text"),
    ],
)
def test_a_mistake_raises_our_error(overrides, keys, message, tmp_path):
    with pytest.raises(OpenwaterError, match=message):
        openwater.train(*TINY, *overrides, output=tmp_path, **keys)


def test_ctrl_c_is_a_keyboard_interrupt_and_leaves_no_workers(tmp_path, monkeypatch):
    before, during = host(), []

    def press_ctrl_c(*_):
        during.extend(host()["children"])
        os.kill(os.getpid(), signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(DetectionModule, "update", press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            openwater.train(*TINY, workers=2, epochs=9, output=tmp_path)
    assert len(during) == len(before["children"]) + 2
    assert host() == before


def test_it_trains_on_another_thread(tmp_path):
    runs = []
    thread = threading.Thread(target=lambda: runs.append(openwater.train(*TINY, output=tmp_path)))
    thread.start()
    thread.join()
    assert runs[0].status == "finished"


def test_a_script_needs_no_main_guard(tmp_path):
    script = f"import openwater\nprint('the script runs')\nopenwater.sweep(*{TINY}, 'seed=0,1')\n"
    (tmp_path / "script.py").write_text(script)
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed.count("the script runs") == 1
    assert list(openwater.read_runs(tmp_path / "runs")["status"]) == ["finished"] * 2
