"""What is wanted of a run, before this machine has said how it can be had."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from torchrepro.evidence.failures import ending
from torchrepro.evidence.records import Record
from torchrepro.gpus.modes import DEFAULT_MEMORY, LARGE_MEMORY, GpuRequest
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts.judge import Judgement, Premises, judge
from torchrepro.verdicts.readings import reading_of
from torchrepro.verdicts.signatures import Line, Signature
from torchrepro.verdicts.symptoms.error import UNSTATED, ErrorSymptom
from torchrepro.verdicts.symptoms.symptom import Reading, Symptom
from torchrepro.verdicts.symptoms.watch import VARIABLE, Watch
from torchrepro.verdicts.witness import Trail


@dataclass(frozen=True)
class Request:
    script: Reproducer
    stack: StackSpec
    gpus: GpuRequest = field(default_factory=GpuRequest)
    symptom: Symptom = UNSTATED
    ignore_values: bool = False  # the bug is stated not to depend on what kernels compute
    traced: bool = False
    witnessed: bool = True  # tracing takes time, and only a verdict on a bug needs it
    is_in_host_code: bool = False  # as controls have shown of the script that this was cut from
    varies: Reproducer | None = None  # for a lab's variant: the script as it was reported

    @property
    def signature(self) -> Signature:
        """The bug's words. It holds none unless the symptom is an error."""
        core = self.symptom.core
        return core.signature if isinstance(core, ErrorSymptom) else Signature()

    @property
    def is_timed(self) -> bool:
        """Its time may decide the verdict, as it may until a comparison has found the symptom."""
        by_time = self.symptom.name in ("time", "hang") or not self.symptom.is_specific
        return by_time and VARIABLE in self.script.env

    @property
    def may_respell_the_rank(self) -> bool:
        """Not where the launcher's own spelling of --local_rank could be the bug."""
        if words := " ".join(self.signature.patterns):
            return not re.search("local.{1,2}rank|unrecognized", words)
        return "torch.distributed.launch" not in self.script.text  # so the launcher is our choice

    def on(self, stack: StackSpec) -> "Request":
        return replace(self, stack=stack)

    def looking_for(self, symptom: Symptom) -> "Request":
        return replace(self, symptom=symptom)

    def without_gpus(self) -> "Request":
        noted = {name: words for name, words in self.script.inferred.items() if name != "gpus"}
        gpus = replace(self.gpus, count=0, mode=None, declined=True, inferred=False)
        return replace(self, script=replace(self.script, inferred=noted), gpus=gpus)

    def on_larger_gpus(self, failed: Record) -> "Request | None":
        """If that run had filled virtual GPUs of the default size."""
        is_full = "CUDA out of memory" in ending(failed.observation)
        if is_full and failed.setup.gpu.mode == "virtual" and self.gpus.memory == DEFAULT_MEMORY:
            return replace(self, gpus=replace(self.gpus, memory=LARGE_MEMORY))
        return None

    def watched(self, watch: Watch | None) -> "Request":
        """Every symptom but an error needs its runs watched."""
        env = {**self.script.env, **(watch.as_env() if watch else {})}
        return replace(self, script=replace(self.script, env=env))

    def judge(self, runs: Sequence[Record], evidence: Iterable[Record]) -> Judgement:
        """`evidence` is every record that is at hand, of any script."""
        inherited = None
        if self.varies:
            evidence = [*evidence]
            inherited = partial(self._inherited_trails, self.varies, evidence)
        known = (each for each in evidence if self.is_of_its_script(each))
        premises = Premises(self.ignore_values, self.is_in_host_code, inherited)
        return judge(self.symptom, runs, known, premises)

    def _inherited_trails(self, reported: Reproducer, evidence: Sequence[Record]) -> list[Trail]:
        """The reported script's ways to the bug, where this script has the same statements."""
        trails = []
        for record in filter(replace(self, script=reported).is_of_its_script, evidence):
            reading = reading_of(self.symptom, record, self.ignore_values)
            if isinstance(reading, Reading) and reading.shows and record.observation.witness:
                trail = self.symptom.trail_in(record)
                lines = [*self._same_lines(reported, trail.lines if trail else ())]
                if trail and lines and len(lines) == len(trail.lines):
                    trails.append(Trail(tuple(lines)))
        return trails

    def _same_lines(self, other: Reproducer, lines: Sequence[Line]) -> Iterator[Line]:
        for file, number in lines:
            ours = file if file in self.script.files else self.script.name
            code = other.files.get(file, b"").split(b"\n")[number - 1 : number]
            texts = [each.strip() for each in self.script.files.get(ours, b"").split(b"\n")]
            if code and texts.count(code[0].strip()) == 1:
                yield ours, texts.index(code[0].strip()) + 1

    def is_of_its_script(self, record: Record) -> bool:
        stored, script = record.setup.script, self.script
        earlier = "" if record.setup.contents else script.format_1_digest
        return stored.digest in (script.info.digest, earlier) and (stored.name, stored.args) == (
            script.name,
            script.published_args,
        )
