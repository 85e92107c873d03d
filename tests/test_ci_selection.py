"""A test that is renamed must not drop out of CI unnoticed."""

import pytest
from ci_selection import LONGEST_FILES_FIRST, SLOW_TESTS_IN_CI, file_of


def test_every_listed_file_exists(pytestconfig):
    files = {file_of(entry) for entry in SLOW_TESTS_IN_CI + LONGEST_FILES_FIRST}
    assert [file for file in files if not (pytestconfig.rootpath / file).is_file()] == []


def test_every_entry_selects_a_slow_test(pytestconfig, slow_tests):
    if [(pytestconfig.invocation_params.dir / path).resolve() for path in pytestconfig.args] != [
        pytestconfig.rootpath.resolve() / "tests"
    ]:
        pytest.skip("needs the whole suite to be collected")
    assert [entry for entry in SLOW_TESTS_IN_CI if not any(id.startswith(entry) for id in slow_tests)] == []
