"""The GPU tests, on the pretend GPU."""

import re
from pathlib import Path

import pretend_gpu
import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("file", "chosen"),
    [
        ("test_capture.py", "test"),
        ("test_checks.py", "not compil"),
        # In two halves, so that neither comes near the time limit.
        pytest.param("test_runs.py", "papers_model", marks=pytest.mark.slow),
        pytest.param("test_runs.py", "not papers_model", marks=pytest.mark.slow),
    ],
)
def test_the_gpu_tests_pass(file, chosen, tmp_path):
    options = "-q", "-p", "no:cacheprovider", "-k", chosen, f"--basetemp={tmp_path}"
    printed = pretend_gpu.python(
        "-m", "pytest", *options, f"tests/gpu/{file}", cwd=ROOT, devices=2, timeout=1400
    ).stdout
    assert re.search(r"\d+ passed", printed)
    assert "skipped" not in printed
