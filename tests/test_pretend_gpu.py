"""The GPU tests, on the pretend GPU."""

import re
from pathlib import Path

import pretend_gpu
import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "file", ["test_capture.py", "test_checks.py", pytest.param("test_runs.py", marks=pytest.mark.slow)]
)
def test_the_gpu_tests_pass(file, tmp_path):
    options = "-q", "-p", "no:cacheprovider", "-k", "not compil", f"--basetemp={tmp_path}"
    printed = pretend_gpu.python(
        "-m", "pytest", *options, f"tests/gpu/{file}", cwd=ROOT, devices=2, timeout=1400
    ).stdout
    assert re.search(r"\d+ passed", printed)
    assert "skipped" not in printed
