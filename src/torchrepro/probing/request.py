"""What is wanted of a run, before this machine has said how it can be had."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from torchrepro.evidence.records import Record
from torchrepro.evidence.redaction import scrubbed
from torchrepro.gpus.modes import GpuRequest
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.stacks.stack import StackSpec
from torchrepro.verdicts.judge import Judgement, judge
from torchrepro.verdicts.signatures import Signature
from torchrepro.verdicts.symptoms.error import UNSTATED, ErrorSymptom
from torchrepro.verdicts.symptoms.symptom import Symptom
from torchrepro.verdicts.symptoms.watch import VARIABLE, Watch


@dataclass(frozen=True)
class Request:
    script: Reproducer
    stack: StackSpec
    gpus: GpuRequest = field(default_factory=GpuRequest)
    symptom: Symptom = UNSTATED
    ignore_values: bool = False  # the bug is stated not to depend on what kernels compute
    traced: bool = False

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

    def on(self, stack: StackSpec) -> "Request":
        return replace(self, stack=stack)

    def looking_for(self, symptom: Symptom) -> "Request":
        return replace(self, symptom=symptom)

    def watched(self, watch: Watch | None) -> "Request":
        """Every symptom but an error needs its runs watched."""
        env = {**self.script.env, **(watch.as_env() if watch else {})}
        return replace(self, script=replace(self.script, env=env))

    def judge(self, runs: Sequence[Record], evidence: Iterable[Record]) -> Judgement:
        """`evidence` is every record that is at hand, of any script."""
        known = (each for each in evidence if self.is_of_its_script(each))
        return judge(self.symptom, runs, known, ignore_values=self.ignore_values)

    def is_of_its_script(self, record: Record) -> bool:
        stored, script = record.setup.script, self.script
        earlier = "" if record.setup.contents else script.format_1_digest
        return stored.digest in (script.info.digest, earlier) and (stored.name, stored.args) == (
            script.name,
            self._published_args,
        )

    @cached_property
    def _published_args(self) -> tuple[str, ...]:
        return tuple(map(scrubbed, self.script.args))
