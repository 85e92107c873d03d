"""One job from an installed wheel, in a folder of the user's own, where any use of the network is counted."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from inference import spots
from support import TINY, guide_files, run_folders

ROOT = Path(__file__).parents[1]
SECRET = "not-for-anyone"
# A new network namespace has no routes, not even to itself, and counts each attempt of any process in it.
ISOLATED = ["unshare", "--map-root-user", "--net"]

pytestmark = pytest.mark.slow


def can_isolate():
    return (
        shutil.which("unshare") and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0
    )


def run(command, folder, **environment):
    """What it printed to each stream, and how often it tried the network, or None if that cannot be known."""
    counters = folder.parent / "counters"
    if can_isolate():
        command = [*ISOLATED, "sh", "-c", '"$@" && cat /proc/net/snmp* > "$0"', counters, *command]
    clean = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    finished = subprocess.run(command, cwd=folder, env=clean | environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    if not counters.exists():
        return finished.stdout, finished.stderr, None
    names, values, *rest = (line.split() for line in counters.read_text().splitlines())
    attempts = int(values[names.index("OutNoRoutes")]) + sum(
        int(row[1]) for row in rest if row[0] == "Ip6OutNoRoutes"
    )
    return finished.stdout, finished.stderr, attempts


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The scripts of a new environment that has the wheel, and borrows this one's libraries."""
    folder = tmp_path_factory.mktemp("release")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, ROOT], check=True)
    venv.create(folder / "env", symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": folder / "env", "platbase": folder / "env"})
    scripts = Path(paths["scripts"])
    install = ["--python", shutil.which("python", path=scripts), "install", "--no-deps", "--no-index"]
    clean = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    subprocess.run([*pip, *install, *folder.glob("*.whl")], check=True, env=clean)
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return scripts


@pytest.fixture(scope="module")
def job(installed, tmp_path_factory):
    """The user's folder after the job, and the outcome of each command."""
    folder = tmp_path_factory.mktemp("user") / "my project"
    for name, text in guide_files().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    spots.write_video(folder / "flight.avi", [spots.scene()] * 3)
    tiny = [key for key in TINY if not key.startswith("logger")]
    data, outcomes = tiny[:2], {}

    def openwater(*arguments):
        command = [installed / "openwater", *arguments]
        outcomes[" ".join(arguments)] = run(command, folder, SOME_TOKEN=SECRET, HF_TOKEN=SECRET)

    openwater("inspect", *data)
    openwater("convert", *data, "format=yolo", "output=copy")
    openwater("train", "-m", "sweep=my_necks", *tiny, "augmentation=weather", "workers=1")
    (mine,) = (found for found in run_folders(folder / "runs") if (found / "parts").exists())
    own = [f"weights={mine}", "trust=[my_neck]"]
    openwater("evaluate", *own, *data)
    openwater("report", "runs=runs")
    openwater("profile", "backbone=timm", "image_size=64")
    openwater("predict", *own, "source=flight.avi", "output=found")
    for kind, precision in (("onnx", "fp32"), ("openvino", "int8")):
        fixed = [f"format={kind}", f"precision={precision}", "frame_size=256x144", f"output={kind}-model"]
        openwater("export", *own, *fixed, *(data if precision == "int8" else []))
        openwater("predict", f"weights={kind}-model", "source=flight.avi", f"output=found-{kind}")
    openwater("cache")
    return folder, outcomes


def test_the_wheel_does_a_whole_job_with_the_users_own_neck(installed, job):
    folder, _ = job
    where, _, _ = run([installed / "python", "-c", "import openwater; print(openwater.__file__)"], folder)
    assert Path(where.strip()).is_relative_to(installed.parent)
    assert "Top-down sum" in (folder / "runs/report/report.html").read_text(encoding="utf-8")
    for name in ("found", "found-onnx", "found-openvino"):
        assert json.loads((folder / name / "result.json").read_bytes())["status"] == "finished"


def test_no_command_shows_a_librarys_warning(job):
    assert {command: errors for command, (_, errors, _) in job[1].items() if errors} == {}
    assert [command for command, (shown, _, _) in job[1].items() if "Warning" in shown or not shown] == []


def test_nothing_from_the_environment_is_written_or_shown(job):
    folder, outcomes = job
    assert list(folder.glob("runs/*/wandb/offline-run-*"))
    assert [
        file for file in folder.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()
    ] == []
    assert SECRET not in str(outcomes)


@pytest.mark.skipif(not can_isolate(), reason="needs Linux, with unprivileged network namespaces")
def test_no_command_tries_the_network(job):
    folder, outcomes = job
    caller = "import socket; socket.socket().connect_ex(('127.0.0.1', 9))"
    assert run([sys.executable, "-c", caller], folder)[2] == 1
    assert {command: attempts for command, (_, _, attempts) in outcomes.items() if attempts != 0} == {}
