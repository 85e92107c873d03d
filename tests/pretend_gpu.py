"""Runs a command or a script in a subprocess that sees a pretend CUDA device.

The device keeps real values on the CPU, and follows CUDA's rules for autocast, for mixing devices and for
graph capture. It lives outside the project, so a test that uses it is skipped where it is absent.
"""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
TOOL = TESTS.parents[1] / "shared" / "tools" / "pretend_gpu"


def openwater(*arguments, **options):
    """`openwater ARGUMENTS`, with the options of `python`."""
    return python("-m", "openwater", *arguments, **options)


def script(source, *arguments, **options):
    """Runs `source` from a file, so that spawned children can import it. It may import the tests' helpers."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "script.py"
        file.write_text(textwrap.dedent(source), encoding="utf-8")
        return python(file, *arguments, **options)


def python(*arguments, capability="9.0", devices=1, patch="", env=None, cwd=None, check=True, timeout=600):
    """The finished process, with stdout and stderr together in `stdout`.

    `patch` is Python source that runs at the start of this process and of every process that it spawns,
    once the device is there. With `check`, a status other than 0 fails the test and shows the output.
    """
    if sys.platform != "linux" or not TOOL.is_dir():
        pytest.skip("needs Linux and the pretend GPU in ../shared/tools/pretend_gpu")
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    environment |= {"FAKE_CC": str(capability), "FAKE_GPUS": ",".join(map(str, range(devices)))}
    environment |= {name: str(value) for name, value in (env or {}).items()}
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "sitecustomize.py").write_text(_start_up(patch), encoding="utf-8")
        paths = [folder, TOOL, TESTS, environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)
        finished = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=timeout,
            check=False,
        )
    assert not (check and finished.returncode), f"status {finished.returncode}:\n{finished.stdout}"
    return finished


def _start_up(patch):
    """Python would carry on after an error in sitecustomize, and the test would then prove nothing."""
    return f"""
import ctypes, os, sys, traceback

if "multiprocessing.resource_tracker" not in " ".join(sys.orig_argv):  # it has no use for torch
    try:
        exec(open({str(TOOL / "sitecustomize.py")!r}, encoding="utf-8").read())
        # Torch calls through the tool's table of functions after Python has ended, so it must never be freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(fakecuda.S.table))
        exec({textwrap.dedent(patch)!r})
    except BaseException:
        traceback.print_exc()
        os._exit(70)
"""
