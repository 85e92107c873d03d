"""Real kills, signals and full disks, after which a run must end exactly as an unbroken one does."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import torch
from support import TINY, outcome, result, run_folders, train, trained

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")

RUN = [
    "model=mfef",
    "epochs=4",
    "augmentation.close_mosaic=2",
    "recipe.min_warmup_batches=5",
    "recipe.images_per_update=4",
]

# Kills itself just before the given file is put in place for the given time.
KILLED_WHILE_WRITING = """
import os, pathlib, sys
from openwater.cli.main import main

name, left, replace = sys.argv[1], int(sys.argv[2]), pathlib.Path.replace

def dying(self, target):
    global left
    left -= target.name == name
    if not left:
        os.truncate(self, self.stat().st_size // 2)
        os.kill(os.getpid(), 9)
    return replace(self, target)

pathlib.Path.replace = dying
main(sys.argv[3:])
"""


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return outcome(trained(tmp_path_factory.mktemp("unbroken"), *RUN))


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*overrides, program=("-m", "openwater")):
        command = [sys.executable, *program, "train", *TINY, *RUN, f"output={tmp_path}", *overrides]
        # Exact equality holds for one number of threads.
        environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, env=environment, start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdout.close()


def read_until(process, text):
    seen = []
    for line in process.stdout:
        seen.append(line)
        if text in line:
            return
    pytest.fail(f"The process ended without saying {text}:\n{''.join(seen)}")


def survivors(processes):
    psutil.wait_procs(processes, timeout=30)
    return [
        process for process in processes if process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    ]


@pytest.mark.parametrize(
    ("file", "occasion"),
    [
        ("last.ckpt", 3),
        pytest.param("last.ckpt", 1, marks=pytest.mark.slow),
        pytest.param("history.csv", 4, marks=pytest.mark.slow),
        pytest.param("model.safetensors", 1, marks=pytest.mark.slow),
        pytest.param("result.json", 1, marks=pytest.mark.slow),
    ],
)
def test_a_kill_during_a_write(start, unbroken, tmp_path, file, occasion, capsys):
    assert start(program=("-c", KILLED_WHILE_WRITING, file, str(occasion))).wait() == -signal.SIGKILL
    assert list(tmp_path.glob(f"*/.{file}*"))
    folder = trained(tmp_path, *RUN)
    assert outcome(folder) == unbroken
    assert not list(folder.glob(".*"))
    assert ("epoch 1/4" in capsys.readouterr().out) == ((file, occasion) == ("last.ckpt", 1))


# No gain is large enough, so that the third epoch of the four ends the run.
STOPPING = [
    "callbacks=early_stopping",
    "callbacks.early_stopping.patience=2",
    "callbacks.early_stopping.min_delta=2",
]


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("stopped"), *RUN, *STOPPING)


@pytest.mark.parametrize(
    ("file", "occasion"),
    [
        ("history.csv", 3),  # just after the checkpoint of the stopping epoch
        pytest.param("last.ckpt", 3, marks=pytest.mark.slow),  # with patience half spent
        pytest.param("result.json", 1, marks=pytest.mark.slow),
    ],
)
def test_a_kill_with_early_stopping(start, stopped, tmp_path, file, occasion):
    killed = start(*STOPPING, "logger=csv", program=("-c", KILLED_WHILE_WRITING, file, str(occasion)))
    assert killed.wait() == -signal.SIGKILL
    folder = trained(tmp_path, *RUN, *STOPPING, "logger=csv")
    assert outcome(folder) == outcome(stopped)
    assert result(folder)["training"]["epochs"] == 3
    assert result(folder)["training"]["stopped_early"] == result(stopped)["training"]["stopped_early"]
    assert len((folder / "csv/metrics.csv").read_text().splitlines()) == 1 + 3


@pytest.mark.parametrize(
    "overrides",
    [("-m", "seed=0,1"), pytest.param(("trainer.devices=2",), marks=pytest.mark.slow)],
    ids=["sweep", "ranks"],
)
def test_ctrl_c_while_a_child_imports_prints_no_traceback(start, overrides):
    def is_importing(child):
        with suppress(psutil.Error):
            is_python = "multiprocessing" in " ".join(child.cmdline())
            return is_python and any("libtorch" in region.path for region in child.memory_maps())

    process = start(*overrides)
    while not any(map(is_importing, psutil.Process(process.pid).children())):
        assert process.poll() is None
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate()[0]
    assert process.returncode == 130


@pytest.mark.slow
def test_kills_at_random_moments(start, unbroken, tmp_path):
    moments = random.Random(0)
    for _ in range(3):
        process = start("workers=2")
        read_until(process, "  box ")
        time.sleep(moments.uniform(0, 0.2))
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        assert survivors(children) == []
    assert outcome(trained(tmp_path, *RUN)) == unbroken


@pytest.mark.parametrize(
    ("number", "overrides"),
    [
        (signal.SIGTERM, "workers=2"),
        pytest.param(signal.SIGINT, "workers=2", marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, "workers=1 jobs=2 -m seed=0,1,2", marks=pytest.mark.slow),
        pytest.param(signal.SIGINT, "workers=1 logger=wandb -m seed=0,1", marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, "trainer.devices=2", marks=pytest.mark.slow),
    ],
)
def test_a_signal_stops_everything(start, tmp_path, number, overrides):
    process = start("epochs=1000", *overrides.split())
    read_until(process, "epoch 1/")
    children = psutil.Process(process.pid).children(recursive=True)
    assert children
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    said, _ = process.communicate(timeout=60)
    assert process.returncode == 128 + number
    assert "Run the same command again to resume" in said
    assert "Traceback" not in said
    assert survivors(children) == []
    assert not list(tmp_path.glob("*/result.json"))


@pytest.mark.slow
def test_killing_a_sweep_leaves_no_job_training(start):
    process = start("epochs=1000", "workers=1", "-m", "seed=0,1")
    read_until(process, "epoch 1/")
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    assert survivors(children) == []


def test_a_full_disk_leaves_the_earlier_checkpoint_whole(unbroken, tmp_path, monkeypatch, capsys):
    """A limit on file size makes the system itself refuse the third checkpoint half-way through."""
    limits, replace = resource.getrlimit(resource.RLIMIT_FSIZE), Path.replace

    def filling_up(self, target):
        if target.name == "history.csv" and len(self.read_bytes().splitlines()) == 3:
            resource.setrlimit(
                resource.RLIMIT_FSIZE, (target.with_name("last.ckpt").stat().st_size // 2, limits[1])
            )
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", filling_up)
        try:
            assert train(tmp_path, *RUN) == 1
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "last.ckpt: File too large. Any earlier copy is unchanged" in capsys.readouterr().err
    assert not list(tmp_path.glob("*/.*.partial"))
    assert outcome(trained(tmp_path, *RUN)) == unbroken
    assert "resuming after epoch 2" in capsys.readouterr().out


@pytest.mark.slow
def test_two_sweeps_share_the_work(start, unbroken, tmp_path):
    processes = [start("-m", "seed=0,1,2") for _ in range(2)]
    said = "".join(process.communicate()[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert [said.count(f"epoch {epoch}/4") for epoch in range(1, 5)] == [3] * 4
    folders = run_folders(tmp_path)
    assert [result(folder)["seed"] for folder in folders] == [0, 1, 2]
    assert outcome(folders[0]) == unbroken


@pytest.mark.slow
def test_a_pre_empted_submitit_job_resumes(start, unbroken, tmp_path):
    sweep = start("hydra/launcher=submitit_local", "hydra.launcher.timeout_min=10")
    while not list(tmp_path.glob("*/last.ckpt")):
        assert sweep.poll() is None
        time.sleep(0.02)
    for process in psutil.Process(sweep.pid).children(recursive=True):
        if "submitit.core._submit" in process.cmdline():
            process.send_signal(signal.SIGUSR2)  # Slurm's warning of pre-emption
    assert sweep.wait() == 0
    assert "resuming after epoch" in "".join(log.read_text() for log in tmp_path.glob(".launcher/**/*.out"))
    assert outcome(run_folders(tmp_path)[0]) == unbroken
