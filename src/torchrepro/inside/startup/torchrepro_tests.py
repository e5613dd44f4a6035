"""Run tests so that each failure prints as a plain traceback.

python -m torchrepro_tests TEST_OR_NOTHING TARGET [TARGET or ARGUMENT ...]
"""

import sys
import unittest
from typing import Any

import pytest
from torchrepro_notes import note


class _Skips:
    """A test that was skipped may be the very one that has the bug."""

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.skipped:
            why = report.longrepr[-1] if isinstance(report.longrepr, tuple) else ""
            note("skipped", name="{} ({})".format(report.nodeid, why))

    pytest_collectreport = pytest_runtest_logreport


test, file, *arguments = sys.argv[1:]
# A test that is marked as known to fail is the usual way to write a bug down.
unittest.expectedFailure = lambda test_item: test_item
options = ["-q", "-s", "--tb=native", "--runxfail", "-p", "no:cacheprovider"]
# With no path, pytest follows the project's own `testpaths`.
targets = [] if file == "." else [file + "::" + test if test else file]
sys.exit(pytest.main([*options, *targets, *arguments], [_Skips()]))
