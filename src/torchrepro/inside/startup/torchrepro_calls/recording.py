"""Makes one call, and logs what went in and what came of it."""

import re
import threading
import warnings
import zlib
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence

import torch

from torchrepro_calls.backward import Pass, Step
from torchrepro_calls.log import Log, own_place
from torchrepro_calls.one_call import OneCall
from torchrepro_calls.summaries import tensors_in

_BACKWARD = re.compile(r"torch\.autograd\.(backward|grad)$")
_ONLY_READS = re.compile(r"print$|.*\.__(repr|format)__$")
# The CPU's generator is watched too, but not a card's.
_BY_CHANCE = re.compile(r"rand|normal_?$|uniform|bernoulli|dropout|multinomial|empty|\.new$|resize")


class _State(threading.local):
    is_busy = False  # within a call, whose own calls are torch's business


class Recorder:
    def __init__(self, wanted: Dict[str, Any]) -> None:
        self._wanted, self._log, self._state = wanted, Log(wanted), _State()
        self._warnings: List[str] = []
        self._rng_state = torch.get_rng_state
        show = vars(warnings)["_showwarnmsg"]

        def showing(warning: Any) -> None:
            self._warnings.append(_headline(warning.message))
            show(warning)

        vars(warnings)["_showwarnmsg"] = showing

    @contextmanager
    def unrecorded(self, is_busy: bool = True) -> Iterator[None]:
        before, self._state.is_busy = self._state.is_busy, is_busy
        try:
            yield
        finally:
            self._state.is_busy = before

    def call(
        self,
        name: str,
        run: Callable[[], Any],
        args: Sequence[Any],
        keywords: Dict[str, Any],
        encloses: bool = False,
    ) -> Any:
        """The calls that `run` makes are recorded too if it `encloses` them, as a module does."""
        place = None if self._state.is_busy else own_place()
        if not place or not self._log.is_ours():
            return run()
        with self.unrecorded():
            if threading.current_thread() is not threading.main_thread():
                return self._noting_only_errors(Step(name, place), run, args, keywords)
            step = Step(name, place, self._log.next_number())
            with suppress(Exception):
                step.follow(tensors_in([args, keywords]))
            alone = self._as_a_script(step, args, keywords)

            def within() -> Any:
                self._log.enclosing.append(step.number)
                try:
                    with self._steps_of(name, args, keywords), self.unrecorded(not encloses):
                        self._log.watch(step.number)
                        return run()
                finally:
                    self._log.stop_watching(step.number)
                    self._log.enclosing.pop()

            logged = self._logged if self._log.keeps(step.number) else self._noting_only_errors
            result = logged(step, within, args, keywords)
            with suppress(Exception):
                step.claim(tensors_in([result, args[:1]]))
                if alone:
                    self._script_its_backward(step, alone, result)
            return result

    def _logged(
        self, step: Step, run: Callable[[], Any], args: Sequence[Any], keywords: Dict[str, Any]
    ) -> Any:
        self._begin(step, args, keywords)
        draws, warned = self._draws(), len(self._warnings)
        try:
            result = run()
        except Exception as error:
            self._log.write(step.number, error=_headline(error))
            raise
        outputs = [] if _ONLY_READS.match(step.name) else [result]
        if step.name.endswith("__setitem__"):
            outputs = [args[0]]
        self._log.write(
            step.number,
            outputs=self._log.summarise(outputs),
            warnings=self._warnings[warned:][:5],
            by_chance=draws != self._draws() or bool(_BY_CHANCE.search(step.name)),
        )
        return result

    def _noting_only_errors(
        self, step: Step, run: Callable[[], Any], args: Sequence[Any], keywords: Dict[str, Any]
    ) -> Any:
        """For calls past the limit, and those of other threads, whose order is not steady."""
        try:
            with self.unrecorded(bool(step.number)):
                return run()
        except Exception as error:
            step.number = step.number or self._log.next_number()
            self._begin(step, args, keywords)
            self._log.write(step.number, error=_headline(error))
            raise

    def _begin(self, step: Step, args: Sequence[Any], keywords: Dict[str, Any]) -> None:
        read = {key: each for key, each in keywords.items() if key != "out"}
        step.inputs = self._log.summarise([*args, read])
        self._log.begin(step.number, step.name, step.place, inputs=step.inputs)

    def _steps_of(self, name: str, args: Sequence[Any], keywords: Dict[str, Any]) -> Any:
        stack = ExitStack()
        if _BACKWARD.match(name):
            with suppress(Exception):
                roots = tensors_in(args[:1] or keywords.get("outputs", keywords.get("tensors")))
                stack.enter_context(Pass(self._log, roots, self.unrecorded).followed())
        return stack

    def _as_a_script(
        self, step: Step, args: Sequence[Any], keywords: Dict[str, Any]
    ) -> Optional[OneCall]:
        """For the call in focus, or for the one whose backward step is."""
        with suppress(Exception):
            if step.number == self._wanted.get("script_of"):
                call = OneCall(step.name, args, keywords, self._wanted["private"])
                self._log.write(step.number, script=call.forward())
                return call
        return None

    def _script_its_backward(self, step: Step, call: OneCall, result: Any) -> None:
        """Once before the step, which may crash, and again when its gradient is known."""

        def write(gradients: Sequence[Any]) -> None:
            script = call.backward(isinstance(result, tuple), *gradients[:1])
            self._log.write(self._wanted["focus"][0], script=script)

        if step.number not in self._wanted["focus"]:
            step.on_gradient = write
            write([])

    def _draws(self) -> int:
        with suppress(Exception):
            return zlib.crc32(self._rng_state().numpy())
        return 0


def _headline(error: Any) -> str:
    first, *rest = str(error).strip().split("\n")
    words = " ".join([first, *rest[:1]]) if first.endswith(":") else first
    return "{}: {}".format(type(error).__name__, words)[:400]
