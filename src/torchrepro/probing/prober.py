"""From requests to results: planning probes, reusing their evidence, and judging it."""

import math
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Self

from torchrepro.errors import UnavailableError
from torchrepro.evidence.failures import ending
from torchrepro.evidence.records import Container, Control, Limits, Missing, Observation, Record
from torchrepro.evidence.storage import Evidence
from torchrepro.gpus.cards import Card, chosen_cards
from torchrepro.gpus.modes import GpuPlan, GpuRequest, card_plan, cardless_plan
from torchrepro.probing.compilers import toolchain_for, with_our_toolchain
from torchrepro.probing.executors.executor import Executor
from torchrepro.probing.executors.protocol import Remote
from torchrepro.probing.executors.slots import Slots
from torchrepro.probing.executors.this_machine import perform_here
from torchrepro.probing.pace import Pace
from torchrepro.probing.probe import Probe
from torchrepro.probing.request import Request
from torchrepro.probing.staging import Stage, needs_full_stack, staged
from torchrepro.progress import Progress
from torchrepro.reproducers.kinds import load_reproducer
from torchrepro.reproducers.reproducer import Invocation
from torchrepro.reproducers.surroundings import is_withheld, torch_variables_left_behind
from torchrepro.resources import INSIDE
from torchrepro.runners.protocol import WITHOUT_LIMITS, ContainerRunner, Runner, RunnerError
from torchrepro.stacks.sources.protocol import Stack
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import HOST, resolve
from torchrepro.stacks.store import Store
from torchrepro.verdicts.compile_failures import lacked_a_compiler
from torchrepro.verdicts.doubts import CUT_SHORT, Doubt, DoubtKind
from torchrepro.verdicts.judge import Judgement, undecided
from torchrepro.verdicts.run_doubts import doubt_about
from torchrepro.verdicts.symptoms import watch
from torchrepro.verdicts.symptoms.costs import TIME
from torchrepro.verdicts.values import event, lacked_the_hook

DEFAULT_TIMEOUT = 300.0
_TRIES_AT_A_TIMING = 3


@dataclass(frozen=True)
class Result:
    judgement: Judgement
    record: Record | None = None  # None when the probe could not be run
    reused: bool = False

    @staticmethod
    def not_run(why: str) -> "Result":
        return Result(undecided(Doubt(DoubtKind.NOT_RUN, why)))


class TimeSpentError(Exception):
    pass


@dataclass
class Prober:
    store: Store
    runner: Runner
    evidence: Evidence | None = None
    timeout: float = DEFAULT_TIMEOUT
    fresh: bool = False
    executor: Executor | None = None  # by default, one probe at a time on the runner
    verbose: bool = False
    keep_in: Path | None = None  # the files that each probe writes, in a folder by its key
    pace: Pace = field(default_factory=Pace)
    deadline: float = math.inf  # by time.monotonic
    given: dict[str, Record] = field(default_factory=dict)  # every record that it gave, by key
    _probes: dict[str, Probe] = field(default_factory=dict)  # of those, for their controls
    _has_run: bool = False
    _control_failures: dict[tuple[str, GpuPlan], str | None] = field(default_factory=dict)

    def run(
        self, request: Request, attempt: int = 0, on_start: Callable[[], None] = lambda: None
    ) -> Result:
        """A stack or a GPU mode that cannot be had is inconclusive. A broken runner raises."""
        return next(self.run_all([(request, attempt)], on_start))

    def run_all(
        self, attempts: Sequence[tuple[Request, int]], on_start: Callable[[], None] = lambda: None
    ) -> Iterator[Result]:
        """In order. Each record is stored before its result is given."""
        planned = [self._stored_or_planned(*each) for each in attempts]
        to_run = [each for each in planned if isinstance(each, Probe)]
        executed = self._execute(to_run, on_start)
        for (request, _), plan in zip(attempts, planned, strict=True):
            outcome = next(executed) if isinstance(plan, Probe) else plan
            if isinstance(plan, Probe) and _lacked_a_compiler(outcome):
                outcome = self._again_with_a_compiler(plan, on_start)
            if isinstance(outcome, UnavailableError):
                self.pace.count(self.progress, was_run=False)
                yield Result.not_run(str(outcome))
                continue
            record, reused = _with_what_was_withheld(outcome, request), outcome is plan
            if isinstance(plan, Probe):
                self._probes[record.setup.key] = plan
            if isinstance(plan, Probe) and not plan.traced:
                record = self._quickest(request, plan, record)
            # The next run may have the memory that this one lacked, under the same key. But in a
            # comparison the kill may be the bug, and a lab's report is written from the evidence.
            is_kept = not record.observation.out_of_memory or watch.VARIABLE in request.script.env
            if self.evidence and not reused and is_kept:
                self.evidence.add([record])
            self.given[record.setup.key] = record
            self.pace.count(self.progress, was_run=not reused)
            if self.verbose and not reused and isinstance(self.runner, Remote):
                self.progress.output(record.observation.output)
            yield Result(self.judge(request, record), record, reused)

    def judge(self, request: Request, *runs: Record) -> Judgement:
        """In the light of all its runs and its evidence. It runs any control that is wanted."""
        judgement = request.judge(runs, self._records_at_hand())
        if judgement.wants and self._has_run_a_control(request, *judgement.wants):
            return self.judge(request, *runs)
        return judgement

    @property
    def progress(self) -> Progress:
        return self.store.progress

    @property
    def executing(self) -> Executor:
        return self.executor or Executor(partial(perform_here, self.store, self.runner), Slots(1))

    def until(self, deadline: float) -> Self:
        """Past it, only a first probe starts. Stored ones are free, so a retry gets further."""
        return replace(self, deadline=deadline, _has_run=False)

    def expect(self, attempts: Iterable[tuple[Request, int]]) -> None:
        """Start early on the runs that will probably be asked for next, the surest first."""
        if (width := self.executing.width) > 1 and time.monotonic() < self.deadline:
            planned = (self._stored_or_planned(*each) for each in islice(attempts, 4 * width))
            to_run = (each for each in planned if isinstance(each, Probe))
            self.executing.expect([*islice(to_run, width + 1)])

    def cards(self, choice: str | None) -> list[Card]:
        return self.runner.cards() if isinstance(self.runner, Remote) else chosen_cards(choice)

    def recall(self, request: Request) -> list[Result]:
        """The stored attempts, in order, without running or fetching anything."""
        if self.fresh:
            return []
        try:
            first = self.plan(request, offline=True)
        except UnavailableError:
            return []
        results: list[Result] = []
        while record := self._stored(replace(first, attempt=len(results))):
            record = _with_what_was_withheld(record, request)
            judgement = request.judge([record], self._records_at_hand())
            if judgement.wants:
                break
            results.append(Result(judgement, record, reused=True))
        return results

    def plan(self, request: Request, attempt: int = 0, *, offline: bool = False) -> Probe:
        """Settles all that a request leaves open. Unless `offline`, real cards are tried first."""
        stack = resolve(request.stack, self.store, offline=offline)
        gpus = self.plan_gpus(request.gpus, request.stack, stack, control=not offline)
        return replace(self._probe(request, stack, gpus), attempt=attempt)

    def plan_gpus(
        self, request: GpuRequest, spec: StackSpec, stack: Stack, *, control: bool = True
    ) -> GpuPlan:
        if request.count == 0 or request.mode in ("virtual", "none"):
            return cardless_plan(request, stack.info.torch)
        try:
            cards = self.cards(request.cards)
            plan = card_plan(request, stack.info.torch, stack.architectures, stack.cuda, cards)
            if control:
                self._run_control(spec, stack, plan)
        except UnavailableError as error:
            if request.mode or request.cards or request.needs_card:
                raise UnavailableError(str(error)) from None
            if shutil.which("nvidia-smi") and control:
                self.say_once(f"Falling back to virtual GPUs. {error}")
            return cardless_plan(request, stack.info.torch)
        return plan

    def say_once(self, message: str) -> None:
        self.store.say_once(message)

    def stage(self, stack: Stack, gpus: GpuPlan) -> AbstractContextManager[Stage]:
        return staged(self.runner, stack, gpus, self.store)

    def _records_at_hand(self) -> Iterator[Record]:
        yield from self.given.values()
        yield from self.evidence.records() if self.evidence else ()

    def _has_run_a_control(self, request: Request, record: Record, control: Control) -> bool:
        if (probe := self._probes.get(record.setup.key)) is None:
            return False
        self.say_once(
            "It crashed on virtual GPUs. Running a control without the hook that computes."
            if control == "no hook"
            else "Its values came from CPU kernels. Running a control that tests those."
            if event(record.observation, "computed")
            else "Its times between CUDA events were made up. Running a control with others."
        )
        if record.setup.toolchain and not probe.toolchain:
            probe = with_our_toolchain(probe)
        planned = replace(probe, control=control)
        if planned.digest in self.given or not isinstance(
            run := next(self._execute([planned])), Record
        ):
            return False
        self.given[planned.digest] = run = _with_what_was_withheld(run, request)
        if self.evidence:
            self.evidence.add([run])
        return True

    def _probe(self, request: Request, stack: Stack, gpus: GpuPlan) -> Probe:
        spec = request.stack
        if needs_full_stack(stack, gpus, request.script):
            spec = replace(spec, full=True)
            stack = resolve(spec, self.store, offline=True)
        runner, memory, container = self.runner, None, None
        if isinstance(runner, ContainerRunner):
            image = stack.image or runner.image
            if runner.enforces_limits:
                memory = runner.memory
            else:
                self.say_once(WITHOUT_LIMITS)
            through = runner.card_method(gpus.card_ids)
            container = Container(image=image, image_id=runner.id_of(image), cards_through=through)
        return Probe(
            request.script,
            stack.info,
            gpus.info,
            runner.name,
            Limits(seconds=watch.time_limit(request.script.env, self.timeout), memory=memory),
            recipe=spec,
            card_ids=gpus.card_ids,
            requirements=request.stack.extras,
            models=tuple(f"{model.name}@{model.commit}" for _, model in stack.models),
            container=container,
            traced=request.traced,
            toolchain=toolchain_for(request.script, stack, runner.name),
            witnessed=request.witnessed and not watch.takes_turns(request.script.env),
            alone=request.is_timed,
            respells_rank=request.may_respell_the_rank,
            is_shown=self.verbose,
            keep_in=self.keep_in,
        )

    def _quickest(self, request: Request, planned: Probe, record: Record) -> Record:
        """One slow run proves nothing, since noise and the tracer only ever add time."""
        for _ in range(_TRIES_AT_A_TIMING - 1 if request.symptom.name == "time" else 0):
            if self.judge(request, record).verdict == "absent" or record.observation.exit_code != 0:
                break
            again = next(self._execute([replace(planned, witnessed=False)]))
            if isinstance(again, Record) and again.observation.exit_code == 0:
                quickest = min(record, again, key=lambda each: TIME.read(each) or math.inf)
                seen = record.observation.model_copy(update={"cost": quickest.observation.cost})
                record = record.model_copy(update={"observation": seen})
        return record

    def _stored_or_planned(
        self, request: Request, attempt: int
    ) -> Record | Probe | UnavailableError:
        try:
            planned = self.plan(request, attempt)
        except RunnerError:
            raise
        except UnavailableError as error:
            return error
        if record := self._stored(planned):
            return record
        return with_our_toolchain(planned) if self._is_known_to_compile(planned) else planned

    def _is_known_to_compile(self, planned: Probe) -> bool:
        if planned.toolchain:
            return False
        script = planned.reproducer.info.digest
        setups = (each.setup for each in self._records_at_hand())
        return any(s.script.digest == script and s.toolchain and s.toolchain.lock for s in setups)

    def _again_with_a_compiler(
        self, planned: Probe, on_start: Callable[[], None]
    ) -> Record | UnavailableError:
        """The run that lacked one is not stored: it says nothing about the script."""
        name = planned.reproducer.name
        self.say_once(f"{name} looked for a compiler, so it is run again with one.")
        return next(self._execute([with_our_toolchain(planned)], on_start))

    def _stored(self, planned: Probe) -> Record | None:
        # The host's torch can be rebuilt under the same version, as `git bisect run` does.
        if self.fresh or self.evidence is None or planned.stack.origin == HOST:
            return None
        forms = self.runner.as_run(planned) if isinstance(self.runner, Remote) else [planned]
        record = next(filter(None, (self.evidence.get(each.digest) for each in forms)), None)
        if record is None and self._is_known_to_compile(planned):
            keys = (with_our_toolchain(each).digest for each in forms)
            record = next(filter(None, map(self.evidence.get, keys)), None)
        if record is None or not _would_recur(record.observation):
            return None
        self._probes[record.setup.key] = planned
        return record

    def _execute(
        self, probes: Sequence[Probe], on_start: Callable[[], None] = lambda: None
    ) -> Iterator[Record | UnavailableError]:
        if self.deadline == math.inf:
            yield from self.executing.run(probes, on_start)
            return
        if probes[1:] and time.monotonic() < self.deadline:
            self.executing.expect(probes)
        for probe in probes:
            if self._has_run and time.monotonic() > self.deadline:
                raise TimeSpentError
            self._has_run = True
            yield from self.executing.run([probe], on_start)

    def _run_control(self, spec: StackSpec, stack: Stack, plan: GpuPlan) -> None:
        key = (stack.info.lock, plan)
        if key not in self._control_failures:
            try:
                self._control_failures[key] = self._control_failure(spec, stack, plan)
            except RunnerError as error:
                self._control_failures[key] = str(error)
        if failure := self._control_failures[key]:
            raise UnavailableError(failure)

    def _control_failure(self, spec: StackSpec, stack: Stack, plan: GpuPlan) -> str | None:
        control = load_reproducer(INSIDE / "control.py", Invocation([str(plan.info.count)]))
        request = Request(control, spec)
        planned = replace(self, timeout=DEFAULT_TIMEOUT)._probe(request, stack, plan)
        outcome = next(self._execute([planned]))
        if isinstance(outcome, UnavailableError):
            raise outcome
        seen, doubt = outcome.observation, doubt_about(outcome, False, among=CUT_SHORT)
        why = doubt.sentence if doubt else ending(seen) if seen.exit_code != 0 else None
        return why and (
            f"The control failed in GPU mode {plan.info.mode}: {why}. torch "
            f"{stack.info.torch} may not suit this card or driver; use --gpu virtual."
        )


def _with_what_was_withheld(record: Record, request: Request) -> Record:
    """Only the caller knows what the caller has, and that may have changed since the run."""

    def marked(thing: Missing) -> Missing:
        if thing.kind == "gpu":
            return thing.model_copy(update={"withheld": not request.gpus.declined})
        return thing.model_copy(update={"withheld": is_withheld(thing, request.script)})

    seen = record.observation
    names = torch_variables_left_behind(request.script, has_gpus=request.gpus.count > 0)
    if not (seen.missing or names):
        return record
    asked = [marked(each) for each in seen.missing if each.kind != "setting"]
    settings = [Missing(kind="setting", name=name, own=False) for name in names]
    seen = seen.model_copy(update={"missing": (*asked, *settings)})
    return record.model_copy(update={"observation": seen})


def _lacked_a_compiler(outcome: object) -> bool:
    if not isinstance(outcome, Record) or outcome.setup.toolchain:
        return False
    return lacked_a_compiler(outcome.observation)


def _would_recur(seen: Observation) -> bool:
    """A run that the machine cut short says nothing about the next one."""
    if lacked_the_hook(seen) or seen.was_kept_waiting:
        return False
    deaths = {seen.signal, *(child.signal for child in seen.children)}
    if seen.out_of_memory or deaths & {"SIGKILL", "SIGTERM", "SIGINT"}:
        return False
    return seen.exit_code == 0 or "No space left on device" not in ending(seen)
