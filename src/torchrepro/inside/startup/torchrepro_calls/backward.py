"""Cuts a backward pass into steps, one for each call of the forward pass.

Releases build different nodes for one op, so nodes could not be compared one by one.
"""

from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Tuple

from torchrepro_calls.log import Log, Place
from torchrepro_calls.summaries import Summary

_KEY = "torchrepro"  # in a node's metadata


class Step:
    """The nodes that one call added to the graph."""

    made = 0

    def __init__(self, name: str, place: Place, number: int = 0) -> None:
        Step.made += 1
        self.order = Step.made  # the engine runs the latest first
        self.name, self.place, self.number = name, place, number
        self.inputs: List[Summary] = []  # of the call
        self.targets: List[Tuple[int, int]] = []  # where the gradient of each argument goes
        self.on_gradient: Callable[[Any], None] = lambda gradient: None

    def follow(self, arguments: Sequence[Any]) -> None:
        """Before the call. A node that no call made, as a custom function's, is a step too."""
        for tensor in (each for each in arguments if each.requires_grad):
            for node in reversed(_nodes_under([tensor], _is_unclaimed)):
                node.metadata[_KEY] = Step("", self.place)
            node = tensor.grad_fn
            self.targets.append(
                (id(node.metadata), tensor.output_nr) if node else (tensor.data_ptr(), 0)
            )

    def claim(self, results: Sequence[Any]) -> None:
        Step.made += 1
        self.order = Step.made
        for node in _nodes_under(results, _is_unclaimed):
            node.metadata[_KEY] = self


def _is_a_leaf(node: Any) -> bool:
    return type(node).__name__ == "AccumulateGrad"


def _is_unclaimed(node: Any) -> bool:
    return _KEY not in node.metadata


def _nodes_under(tensors: Sequence[Any], is_wanted: Callable[[Any], bool]) -> List[Any]:
    found: Dict[int, Any] = {}
    waiting = [each.grad_fn for each in tensors]
    while waiting:
        node = waiting.pop()
        if node and not _is_a_leaf(node) and id(node.metadata) not in found and is_wanted(node):
            found[id(node.metadata)] = node
            waiting += [each for each, _ in node.next_functions]
    return list(found.values())


class Pass:
    def __init__(self, log: Log, roots: Sequence[Any], unrecorded: Callable[[], Any]) -> None:
        self._log, self._roots, self._unrecorded = log, roots, unrecorded
        self._nodes = _nodes_under(roots, lambda node: not _is_unclaimed(node))
        self._left = Counter(node.metadata[_KEY] for node in self._nodes)
        self._waiting = sorted(self._left, key=lambda step: step.order)
        self._names: Dict[Step, List[str]] = {}
        for node in self._nodes:
            self._names.setdefault(node.metadata[_KEY], []).append(type(node).__name__)
        self._step: Optional[Step] = None
        self._number = 0
        self._incoming: List[Any] = []
        self._outgoing: Dict[Tuple[int, int], Any] = {}

    @contextmanager
    def followed(self) -> Iterator[None]:
        """A step that raises is left without an end, and takes that of the pass."""
        hooks = [each.register_hook(self._start) for each in self._roots if each.grad_fn]
        hooks += [node.register_hook(partial(self._after, node)) for node in self._nodes]
        try:
            yield
            self._end()
        finally:
            self._leave()
            for hook in hooks:
                hook.remove()

    def _start(self, _: Any) -> None:
        """A node has no hook for its start before torch 1.13, so the next step is foreseen."""
        if not self._step and self._waiting:
            self._begin(self._waiting[-1])

    def _begin(self, step: Step) -> None:
        self._step, self._number = step, self._log.next_number()
        self._incoming, self._outgoing = [], {}
        if step in self._waiting:
            self._waiting.remove(step)
        names = self._names[step]
        node = "{} nodes".format(len(names)) if names[1:] else names[0]
        name = "backward of " + step.name if step.name else node
        if self._log.keeps(self._number):
            details = {"inputs": step.inputs, "forward": step.number, "node": node}
            self._log.begin(self._number, name, step.place, **details)
        self._log.enclosing.append(self._number)
        self._log.watch(self._number)

    def _after(self, node: Any, outgoing: Sequence[Any], incoming: Sequence[Any]) -> None:
        with self._unrecorded(), suppress(Exception):
            step = node.metadata[_KEY]
            if step is not self._step:  # the engine passes over what nobody asked for
                self._end()
                self._begin(step)
            self._incoming = self._incoming or list(incoming)
            self._left[step] -= 1
            for (target, output), gradient in zip(node.next_functions, outgoing):
                if target and gradient is not None:
                    is_a_leaf = _is_a_leaf(target)
                    key = (
                        (target.variable.data_ptr(), 0)
                        if is_a_leaf
                        else (id(target.metadata), output)
                    )
                    if is_a_leaf or target.metadata.get(_KEY) is not step:
                        self._outgoing.setdefault(key, []).append(gradient)
            if not self._left[step]:
                self._end()
                self._start(None)

    def _leave(self) -> None:
        if self._step:
            self._step = None
            self._log.stop_watching(self._number)
            self._log.enclosing.remove(self._number)

    def _end(self) -> None:
        step = self._step
        if step is None:
            return
        self._leave()
        if self._log.keeps(self._number):
            keys = [each for each in dict.fromkeys(step.targets) if each in self._outgoing]
            parts = [self._outgoing[key] for key in keys or self._outgoing]
            gradients = [sum(each[1:], each[0]) for each in parts]
            incoming = [each for each in self._incoming if each is not None]
            inputs, outputs = self._log.summarise(incoming), self._log.summarise(gradients)
            self._log.write(self._number, inputs=step.inputs + inputs, outputs=outputs)
            step.on_gradient(incoming)
        self._incoming, self._outgoing = [], {}
