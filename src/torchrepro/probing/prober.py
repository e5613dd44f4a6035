"""Running probes, and reusing the evidence of earlier ones."""

import datetime
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from torchrepro.errors import UnavailableError
from torchrepro.evidence.records import Observation, Record, Setup
from torchrepro.evidence.signatures import Signature, ending
from torchrepro.evidence.storage import Evidence
from torchrepro.evidence.verdicts import Judgement, cannot_be_trusted, judge
from torchrepro.gpus.modes import GpuPlan, GpuRequest, card_plan, cardless_plan
from torchrepro.probing.replies import observation_from, scrubbed
from torchrepro.probing.scripts import Script, load_script
from torchrepro.probing.staging import Stage
from torchrepro.resources import INSIDE
from torchrepro.runners.protocol import Runner, RunnerError
from torchrepro.stacks.stack import HOST, Stack, StackSpec, installed, resolve
from torchrepro.stacks.store import Store

DEFAULT_TIMEOUT = 300.0
_GRACE_SECONDS = 60  # past the script's limit, before the runner gives up on the supervisor


@dataclass(frozen=True)
class Probe:
    script: Script
    stack: StackSpec
    gpus: GpuRequest
    signature: Signature
    traced: bool = False


@dataclass(frozen=True)
class Result:
    judgement: Judgement
    record: Record | None = None  # None when the probe could not be run
    reused: bool = False


@dataclass
class Prober:
    store: Store
    runner: Runner
    evidence: Evidence | None = None
    timeout: float = DEFAULT_TIMEOUT
    fresh: bool = False
    _control_failures: dict[tuple[str, GpuPlan], str | None] = field(default_factory=dict)
    _said: set[str] = field(default_factory=set)

    def run(
        self, probe: Probe, attempt: int = 0, on_start: Callable[[], None] = lambda: None
    ) -> Result:
        """A stack or a GPU mode that cannot be had is inconclusive. A broken runner raises."""
        try:
            stack = resolve(probe.stack, self.store)
            gpus = self.plan_gpus(probe.gpus, stack)
            setup = self._setup(probe, stack, gpus, attempt)
            if record := self._stored(setup):
                return Result(judge(record, probe.signature), record, reused=True)
            observation = self._observe(
                probe.script, stack, gpus, self.timeout, probe.traced, on_start
            )
        except RunnerError:
            raise
        except UnavailableError as error:
            return Result(Judgement("inconclusive", str(error)))
        now = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
        record = Record(date=now, setup=setup, observation=observation)
        if self.evidence:
            self.evidence.add([record])
        return Result(judge(record, probe.signature), record)

    def recall(self, probe: Probe) -> list[Result]:
        """The stored attempts, in order, without running or fetching anything."""
        if self.fresh:
            return []
        try:
            stack = resolve(probe.stack, self.store, offline=True)
            gpus = self.plan_gpus(probe.gpus, stack, control=False)
        except UnavailableError:
            return []
        results: list[Result] = []
        while record := self._stored(self._setup(probe, stack, gpus, len(results))):
            results.append(Result(judge(record, probe.signature), record, reused=True))
        return results

    def plan_gpus(self, request: GpuRequest, stack: Stack, *, control: bool = True) -> GpuPlan:
        if request.count == 0 or request.mode in ("virtual", "none"):
            return cardless_plan(request)
        try:
            plan = card_plan(request, stack.info.torch, stack.architectures)
            if control:
                self._run_control(stack, plan)
        except UnavailableError as error:
            if request.mode or request.cards or request.needs_card:
                raise UnavailableError(str(error)) from None
            if shutil.which("nvidia-smi") and control:
                self.say_once(f"Falling back to virtual GPUs. {error}")
            return cardless_plan(request)
        return plan

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.store.progress.note(message)

    @contextmanager
    def stage(self, stack: Stack, gpus: GpuPlan) -> Iterator[Stage]:
        with installed(stack, self.store) as folders, self.store.scratch() as scratch:
            yield Stage(self.runner, stack, folders, gpus, scratch)

    def _setup(self, probe: Probe, stack: Stack, gpus: GpuPlan, attempt: int) -> Setup:
        script = probe.script
        shown = tuple(scrubbed(arg, {}) for arg in script.args)
        return Setup(
            script=script.info.model_copy(update={"args": shown}),
            stack=stack.info,
            runner=self.runner.name,
            gpu=gpus.info,
            attempt=attempt,
            traced=probe.traced,
        )

    def _stored(self, setup: Setup) -> Record | None:
        # The host's torch can be rebuilt under the same version, as `git bisect run` does.
        if self.fresh or self.evidence is None or setup.stack.origin == HOST:
            return None
        record = self.evidence.get(setup.key)
        return record if record and _would_recur(record.observation, self.timeout) else None

    def _observe(
        self,
        script: Script,
        stack: Stack,
        gpus: GpuPlan,
        timeout: float,
        traced: bool = False,
        on_start: Callable[[], None] = lambda: None,
    ) -> Observation:
        title = f"Running {script.name} on torch {stack.info.torch}"
        with (
            self.stage(stack, gpus) as stage,
            stage.probe(script, timeout, traced=traced) as job,
            self.store.progress.spinner(title),
        ):
            on_start()
            reply = self.runner.run(job, timeout + _GRACE_SECONDS)
        return observation_from(
            reply, timeout, stage.own_paths() | {str(self.store.root): "/store"}
        )

    def _run_control(self, stack: Stack, plan: GpuPlan) -> None:
        key = (stack.info.lock, plan)
        if key not in self._control_failures:
            control = load_script(INSIDE / "control.py", [str(plan.info.count)])
            try:
                seen = self._observe(control, stack, plan, DEFAULT_TIMEOUT)
                why = cannot_be_trusted(seen, False) or (
                    ending(seen) if seen.exit_code != 0 else None
                )
                failure = why and (
                    f"The control failed in GPU mode {plan.info.mode}: {why}. torch "
                    f"{stack.info.torch} may not suit this card or driver; use --gpu virtual."
                )
            except RunnerError as error:
                failure = str(error)
            self._control_failures[key] = failure
        if failure := self._control_failures[key]:
            raise UnavailableError(failure)


def _would_recur(seen: Observation, timeout: float) -> bool:
    """A run that the machine cut short says nothing about the next one."""
    if seen.timed_out_after is not None:
        return seen.timed_out_after >= timeout
    if seen.exit_code == 0:
        return True
    starved = seen.out_of_memory or seen.signal in ("SIGKILL", "SIGTERM", "SIGINT")
    return not starved and "No space left on device" not in ending(seen)
