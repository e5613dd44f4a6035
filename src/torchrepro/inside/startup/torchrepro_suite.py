"""Run tests as their project would, and note how each one ends.

    python -m torchrepro_suite CHOICE TARGET [TARGET or ARGUMENT ...]

CHOICE is JSON. "only" may list the tests to run, and "except" the tests or files to leave out.
"""

import importlib.util
import json
import os
import sys
from typing import Any, Dict, Generator, List

import pytest
from torchrepro_notes import append, describe

_LOG = os.environ["TORCHREPRO_NOTES"] + ".tests"
_MOST_CHARACTERS = 3000  # at each end of an error, since thousands of tests may fail

_choice = json.loads(sys.argv[1])


def _log(test: str, outcome: str, **details: Any) -> None:
    append(_LOG, json.dumps(dict(details, test=test, outcome=outcome)) + "\n")


def _error(error: BaseException) -> Dict[str, str]:
    """Without pytest's own frames, and without the error in which it wraps a failed import."""
    if type(error).__name__ in ("CollectError", "ConftestImportFailure"):
        error = error.__cause__ or error.__context__ or error
    trace = error.__traceback__
    while trace and trace.tb_next and _is_the_runners(trace.tb_frame.f_code.co_filename):
        trace = trace.tb_next
    return describe(error, trace, _MOST_CHARACTERS)


def _is_the_runners(file: str) -> bool:
    return any(part in file for part in ("/_pytest/", "/pluggy/", "/unittest/", "importlib"))


@pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
def pytest_load_initial_conftests() -> Generator[None, Any, None]:
    outcome = yield
    if outcome.excinfo:
        _log("", "raised", error=_error(outcome.excinfo[1]))
        _log("", "failed")


@pytest.hookimpl(trylast=True)  # type: ignore[untyped-decorator]
def pytest_collection_modifyitems(items: List[Any]) -> None:
    only, left_out = set(_choice.get("only", ())), set(_choice.get("except", ()))
    items[:] = [e for e in items if e.nodeid not in left_out and (not only or e.nodeid in only)]
    for item in items:
        _log(item.nodeid, "collected")


@pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
def pytest_make_collect_report(collector: Any) -> Generator[None, Any, None]:
    """An import may end the process."""
    is_a_file = type(collector) is pytest.Module
    if is_a_file:
        _log(collector.nodeid, "started")
    yield
    if is_a_file:
        _log(collector.nodeid, "loaded")


def pytest_collectreport(report: Any) -> None:
    pytest_runtest_logreport(report)
    _log(report.nodeid, "loaded")


def pytest_exception_interact(node: Any, call: Any, report: Any) -> None:
    if report.failed and call.excinfo:
        _log(node.nodeid, "raised", error=_error(call.excinfo.value))


def pytest_runtest_logstart(nodeid: str) -> None:
    _log(nodeid, "started")


def pytest_runtest_logreport(report: Any) -> None:
    if report.outcome == "rerun":
        _log(report.nodeid, "rerun")
    elif report.failed:
        _log(report.nodeid, "failed", why=str(report.longrepr)[-300:])
    elif report.skipped:
        _log(report.nodeid, "skipped", why=_reason(report))


def pytest_runtest_logfinish(nodeid: str) -> None:
    _log(nodeid, "finished")


def _reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return "known to fail: " + report.wasxfail if report.wasxfail else "known to fail"
    return str(report.longrepr[-1]) if isinstance(report.longrepr, tuple) else ""


if __name__ == "__main__":
    options = ["-q", "--tb=short", "--maxfail=0", "--continue-on-collection-errors"]
    options += ["--ignore=" + each for each in _choice.get("except", ()) if "::" not in each]
    options += (
        ["-n0"] if importlib.util.find_spec("xdist") else []
    )  # we do not see into its workers
    # With no path, pytest follows the project's own `testpaths`.
    targets = sys.argv[3:] if sys.argv[2] == "." else sys.argv[2:]
    sys.argv[1:] = arguments = [*options, "--rootdir=.", *targets]
    sys.exit(pytest.main(arguments, [sys.modules[__name__]]))
