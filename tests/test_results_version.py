"""Results may change only together with the version that tells old runs from new."""

import json

import pytest
from reference_outputs import FILE, agree, cases, numbers_of

from openwater.experiments.runs.results_version import RESULTS_VERSION

STORED = json.loads(FILE.read_bytes())
ADVICE = "See the top of tests/reference_outputs.py."


def test_the_reference_outputs_are_this_versions():
    assert STORED["version"] == RESULTS_VERSION, ADVICE
    assert set(STORED["outputs"]) == set(cases()), ADVICE


@pytest.mark.parametrize("name", cases())
def test_results_are_unchanged(name):
    stored, now = STORED["outputs"][name], numbers_of(cases()[name])
    assert agree(name, stored, now), f"{stored} has become {now}. {ADVICE}"
