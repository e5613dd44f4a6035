"""Runs an op with the CPU's kernel, or with a recipe, in place of the kernels that it skipped."""

from typing import Any, Callable, Dict, List, Optional, Sequence

import torch

from torchrepro_compute import budget, layer, other_kernels, results, seeds, tensors
from torchrepro_compute.arguments import WIDER, WIDEST, Arguments
from torchrepro_compute.aside import aside
from torchrepro_compute.ops import Op
from torchrepro_compute.recipes import Recipe, recipe_for
from torchrepro_compute.tensors import CPU, leaves, on_card

Kernel = Optional[Callable[[List[Any]], Any]]  # takes all arguments, in the schema's order

# These round a number that they are given, or depend on the type's own range.
_DEPEND_ON_THE_TYPE = {
    *("copy", "_to_copy", "_foreach_copy", "fill", "zero", "eq", "ne", "lt", "le", "gt", "ge"),
    *("nextafter", "frexp", "nan_to_num", "uniform", "random", "threshold", "threshold_backward"),
    *("index_put", "_index_put_impl", "scatter", "masked_fill", "index_fill", "isin"),
    *("hardshrink", "hardshrink_backward", "fmod", "remainder"),
}
# Kernels count on it. Before 2.1 only inference mode, which implies it, works in a `with`.
_below_autograd: Any = getattr(torch._C, "_AutoDispatchBelowAutograd", None)
if not hasattr(_below_autograd, "__enter__"):
    _below_autograd = torch.inference_mode


class Redo:
    def __init__(
        self,
        op: Op,
        values: Sequence[Any],
        snapshots: Sequence[tensors.Snapshot],
        kernel: Kernel,
        debt: int,
        seed: Optional[seeds.Seed] = None,
    ) -> None:
        self.op, self.values, self._snapshots, self._kernel = op, values, snapshots, kernel
        self._given_seed = seed
        self.allowance: Optional[float] = None  # bytes, for the kernel's own copies
        # Then the host code took its shapes from a made-up count, and the CPU's hold.
        self._is_guessed = bool(debt & layer.GUESSED)
        self._recipe = recipe_for(op.name, op.overload)

    def into(self, result: Any) -> Any:
        """Fills in what the host code returned."""
        if self._is_guessed or not all(map(tensors.is_plain, on_card(result))):
            return self._placed(aside(self._compute), result)
        return results.with_numbers(result, aside(lambda: self._store(result, self._compute())))

    def in_place_of_host_code(self) -> Any:
        return self._placed(aside(self._compute), None)

    def _placed(self, computed: Any, result: Any) -> Any:
        """Device memory is taken in the script's thread, whose stream and modes it belongs to."""
        targets = [self.values[place] for place in self.op.returned]
        if targets or self.op.returns_nothing:
            result = targets[0] if len(targets) == 1 else tuple(targets) or None
        elif result is None:
            result = results.room_for(computed, on_card(self.values)[0])
        result = results.resized(result, computed)
        aside(lambda: self._store(result, computed))
        return results.with_numbers(result, computed)

    # What follows runs aside.

    def _compute(self) -> Any:
        with budget.at_most(self.allowance):
            if self.op.name.rstrip("_") in _DEPEND_ON_THE_TYPE:
                try:
                    return self._compute_as(widen=False)
                except RuntimeError as error:
                    if "not implemented for" not in str(error):
                        raise
            return self._compute_as(widen=True)

    def _compute_as(self, widen: bool) -> Any:
        op = self.op
        for snapshot in self._snapshots:
            snapshot.restore()
        # Draws depend on the type and the layout, so the control leaves those alone.
        is_other = other_kernels.IS_ON and not op.draws and op.generator is None
        is_widest = is_other and widen and not other_kernels.involves_float64(self.values)
        wider = WIDEST if is_widest else WIDER if widen else {}
        arguments = Arguments(self.values, wider, dense=is_other)
        values = arguments.values
        if other_kernels.IS_ON:
            read = [value for place, value in enumerate(values) if place not in op.unread]
            other_kernels.name_if_unusual(op.name, read)
        fresh = [place for place in op.outs if self._is_guessed and place in op.returned]
        for place in fresh:  # an alias cannot be resized
            values[place] = torch.empty(0, dtype=values[place].dtype, device=CPU)
        if "half_to_float" in op.names:
            values[op.names.index("half_to_float")] = False
        if op.generator is not None:
            values[op.generator] = torch.Generator().manual_seed(self._seed())
        if self._recipe:
            computed = self._follow(self._recipe, dict(zip(op.names, values)), bool(fresh))
        else:
            computed = self._run_kernel(values)
        arguments.write_back([self.values[place] for place in op.written if place not in fresh])
        if op.is_an_extensions:
            arguments.write_back_changes(on_card(self.values))
        return other_kernels.narrowed(computed) if is_widest else computed

    def _run_kernel(self, values: List[Any]) -> Any:
        if self._kernel is None:
            raise NotImplementedError("the CPU has no kernel for it")
        if self.op.draws and self.op.generator is None:
            raise NotImplementedError("the CPU's kernel would draw from the CPU's generator")
        with _below_autograd():
            return self._kernel(values)

    def _follow(self, recipe: Recipe, named: Dict[str, Any], has_fresh_outs: bool) -> Any:
        outs = {self.op.names[place]: named.pop(self.op.names[place]) for place in self.op.outs}

        def kernel(**changes: Any) -> Any:
            changed = dict(named, **outs, **changes)
            return self._run_kernel([changed[name] for name in self.op.names])

        seed = self._seed() if "seed" in recipe.takes else None
        computed = recipe(named, kernel=kernel, seed=seed)
        if outs and not has_fresh_outs:
            if not all(map(results.fill, leaves(list(outs.values())), leaves(computed))):
                raise NotImplementedError("the CPU's results differ")
            return tuple(outs.values()) if len(outs) > 1 else outs.popitem()[1]
        return computed

    def _seed(self) -> int:
        return self._given_seed() if self._given_seed else seeds.now(self.op, self.values)

    def _store(self, result: Any, computed: Any) -> Any:
        for tensor in on_card(self.op.written_among(self.values)):
            tensors.mark_known(tensor)
        if self._is_guessed or not self.op.returned:  # or they have been written back already
            results.store(self.op.name, result, computed)
        return computed
