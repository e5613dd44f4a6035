"""How each test of a suite, or a whole script, fared in one run."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from torchrepro.evidence import failures, tracebacks
from torchrepro.evidence.records import Raised, Record, TestOutcome
from torchrepro.verdicts import crashes, values
from torchrepro.verdicts.doubts import CUT_SHORT, DISTURBED, Doubt, DoubtKind
from torchrepro.verdicts.run_doubts import doubt_about
from torchrepro.verdicts.setup_failures import setup_problem
from torchrepro.verdicts.witness import place_of

Status = Literal["passed", "failed", "skipped", "not run"]
_PLUGIN = "If that belongs to a plugin, add it with --with."
_FAILED = (DoubtKind.SETUP, DoubtKind.OTHER_ERROR, DoubtKind.CPU_KERNEL_REFUSED)
_TESTS_RAN, _FOUND_NONE = (0, 1), 5  # pytest's exit codes
PYTEST_ITSELF = (
    "(pytest itself)"  # stands for a test, where pytest fails although none of them does
)


@dataclass(frozen=True)
class Outcome:
    status: Status
    words: str = ""  # the error in one line, or why the test was skipped or not run
    error: Raised | None = None
    line: str | None = None  # the innermost of the project's own, as file.py:12
    doubt: DoubtKind | None = None  # of one that was not run
    ended_the_run: bool = False

    @staticmethod
    def not_run(doubt: Doubt) -> "Outcome":
        return Outcome("not run", doubt.sentence, doubt=doubt.kind)

    @property
    def failure(self) -> tuple[str | None, str]:
        """What two runs share if they fail in the same way."""
        return self.line, tracebacks.root_error(self.error)[0] if self.error else ""


@dataclass(frozen=True)
class Outcomes:
    record: Record
    is_a_suite: bool
    ignore_values: bool = False

    @cached_property
    def noted(self) -> dict[str, TestOutcome]:
        return {each.test: each for each in self.record.observation.tests}

    def of(self, test: str) -> Outcome:
        if self._cut_short and self._cut_short.kind in DISTURBED:
            return Outcome.not_run(self._cut_short)
        if not self.is_a_suite:
            return self._of_the_script()
        if test == PYTEST_ITSELF:
            return self._of_pytest_itself()
        noted = next(filter(None, map(self.noted.get, containers_of(test))), None)
        if noted is None and self._went_through and self.record.observation.exit_code in _TESTS_RAN:
            return Outcome("skipped", "this release does not collect it")
        if noted is None or noted.outcome == "not reached":
            return Outcome.not_run(self._cut_short or self._stopped)
        if noted.outcome == "unfinished":
            late = self._cut_short and self._cut_short.after("it was the one that ran:")
            ended = Outcome.not_run(late) if late else self._died()
            return replace(ended, ended_the_run=True)
        if noted.error:
            return self._raised(noted.error)
        return Outcome(noted.outcome, noted.why)

    @cached_property
    def _cut_short(self) -> Doubt | None:
        return doubt_about(self.record, self.ignore_values, CUT_SHORT)

    @cached_property
    def _went_through(self) -> bool:
        ends = {each.outcome for each in self.noted.values()}
        return bool(ends) and not ends & {"unfinished", "not reached"}

    def _of_pytest_itself(self) -> Outcome:
        seen = self.record.observation
        if seen.exit_code == 0:
            return Outcome("passed")
        is_explained = not seen.signal and any(e.outcome == "failed" for e in self.noted.values())
        if is_explained or not self._went_through or seen.exit_code == _FOUND_NONE:
            return Outcome("skipped", "its tests tell why it ended as it did")
        if self._cut_short:
            return Outcome.not_run(self._cut_short.after("after the last test:"))
        return self._hooks_crash or Outcome(
            "failed", f"after the last test: {failures.ending(seen)}"
        )

    @cached_property
    def _stopped(self) -> Doubt:
        seen = self.record.observation
        if seen.exit_code == _FOUND_NONE:
            return Doubt(DoubtKind.SETUP, "pytest found no test to run; check its paths and its -k")
        said = re.findall(r"(?im)\berror: (?!usage)(.+)", seen.output)
        words = failures.ending(seen) if seen.signal or not said else said[-1]
        words += f". {_PLUGIN}" * ("unrecognized arguments" in words)
        return Doubt(DoubtKind.SETUP, f"pytest stopped before it: {words}")

    def _of_the_script(self) -> Outcome:
        if self._cut_short:
            return Outcome.not_run(self._cut_short)
        if doubt_about(self.record, self.ignore_values, _FAILED) is None:
            return Outcome("passed")
        seen = self.record.observation
        error = None if seen.signal else failures.failure(seen)
        failed = _failed_with(error) if error and error.type else self._died()
        return self._unless_it_is_ours(failed, self.record, None)

    def _died(self) -> Outcome:
        seen = self.record.observation
        words = failures.death(seen) if self.is_a_suite else failures.ending(seen)
        return self._hooks_crash or Outcome("failed", words, line=crashes.own_place(seen))

    @cached_property
    def _hooks_crash(self) -> Outcome | None:
        """No control is run for a table."""
        seen = self.record.observation
        if not (crashes.may_be_the_hooks(seen) and values.event(seen, "computed")):
            return None
        sentence = (
            f"it crashed ({failures.ending(seen)}), which the hook that computes the values of "
            "virtual GPUs may have caused; check that with `run --match`, or with --no-compute"
        )
        return Outcome.not_run(Doubt(DoubtKind.GPU_LAYER, sentence))

    def _raised(self, error: Raised) -> Outcome:
        """What another test looked for in vain is no excuse for this one."""
        seen = self.record.observation
        if fixture := error.type == "FixtureLookupError" and re.search(r"'(\w+)'", error.message):
            return Outcome.not_run(
                Doubt(DoubtKind.SETUP, f"no fixture is called {fixture[1]}. {_PLUGIN}")
            )
        missing = tuple(each for each in seen.missing if each.name in error.message)
        alone = seen.model_copy(update={"missing": missing, "output": "", "tests": ()})
        record = self.record.model_copy(update={"observation": alone})
        return self._unless_it_is_ours(_failed_with(error), record, error)

    def _unless_it_is_ours(self, failed: Outcome, record: Record, error: Raised | None) -> Outcome:
        if refused := values.refused_by_a_cpu_kernel(record.observation):
            return Outcome.not_run(Doubt(DoubtKind.CPU_KERNEL_REFUSED, refused))
        if (
            (problem := setup_problem(record, error))
            and problem.is_ours
            and not problem.is_a_mistake
        ):
            words = f"{failed.words.rstrip('.')}. {problem.advice}"
            return replace(failed, status="not run", words=words, doubt=DoubtKind.SETUP)
        return failed


def containers_of(test: str) -> list[str]:
    """Itself, and then its class, its file, its folders and the whole suite."""
    file, *names = test.partition("[")[0].split("::")
    within = ("::".join([file, *names[:count]]) for count in range(len(names), 0, -1))
    parts = file.split("/")
    return [
        test,
        *within,
        *("/".join(parts[:count]) for count in range(len(parts), 0, -1)),
        ".",
        "",
    ]


def _failed_with(error: Raised) -> Outcome:
    return Outcome("failed", failures.described(error), error, place_of(error) or None)
