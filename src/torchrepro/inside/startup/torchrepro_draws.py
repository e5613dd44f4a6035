"""Gives every release of torch the same random draws, and turns dropout off.

Each draw is made by torch, for its checks and its layout, and then filled from numpy's legacy
generator, whose stream never changes. Its seed comes from the script's seed, the kind and size of
the draw, and how many such came before, so that a release's extra draws shift no others.
"""

import atexit
import collections
import functools
import importlib
import random
import sys
import zlib
from typing import Any, Callable, Counter, Dict, Set, Tuple

from torchrepro_notes import Watched, note

_importlib: Any = sys.modules["_frozen_importlib"]
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout")
_state: Dict[str, Any] = {"seed": 0, "generator": None}
_totals: Counter[Tuple[Any, ...]] = collections.Counter()  # these outlast a new seed
_dropouts: Set[Tuple[float, str, int]] = set()
_counts: Counter[Tuple[Any, ...]] = collections.Counter()


def start() -> None:
    random.seed(0)
    Watched(_importlib, "_find_and_load", _importing)


def _importing(load: Callable[..., Any], name: str, *rest: Any) -> Any:
    is_the_first = name.partition(".")[0] == "torch" and not _state.get("is_loading")
    _state["is_loading"] = _state.get("is_loading") or is_the_first
    module = load(name, *rest)
    if is_the_first:
        _install(sys.modules["torch"])
    return module


def _argument(call: Tuple[Any, Any], position: int, name: str, default: Any = None) -> Any:
    args, keywords = call
    return keywords.get(name, args[position] if len(args) > position else default)


def _plain(value: Any) -> Any:
    return value.detach().cpu().double().numpy() if hasattr(value, "detach") else value


def _uniform(source: Any, shape: Any, call: Any) -> Any:
    return source.uniform(_argument(call, 1, "from", 0), _argument(call, 2, "to", 1), shape)


def _normal_in_place(source: Any, shape: Any, call: Any) -> Any:
    return source.normal(_argument(call, 1, "mean", 0), _argument(call, 2, "std", 1), shape)


def _normal(source: Any, shape: Any, call: Any) -> Any:
    mean, spread = _argument(call, 0, "mean", 0), _argument(call, 1, "std", 1)
    return source.normal(_plain(mean), _plain(spread), shape)


def _bernoulli(source: Any, shape: Any, call: Any) -> Any:
    return source.random_sample(shape) < _plain(_argument(call, 1, "p", call[0][0]))


def _bernoulli_in_place(source: Any, shape: Any, call: Any) -> Any:
    return source.random_sample(shape) < _plain(_argument(call, 1, "p", 0.5))


def _integers(source: Any, shape: Any, call: Any) -> Any:
    args, keywords = call
    bounds = [int(each) for each in args if isinstance(each, int) or _is_a_number(each)]
    bounds += [keywords[name] for name in ("low", "from", "high", "to") if keywords.get(name)]
    return source.randint(*(bounds or [2**31]), size=shape)


def _is_a_number(value: Any) -> bool:
    return type(value).__module__ == "numpy" and value.ndim == 0


def _multinomial(source: Any, shape: Any, call: Any) -> Any:
    weights, count = _plain(_argument(call, 0, "input")), _argument(call, 1, "num_samples")
    again = _argument(call, 2, "replacement", False)
    rows = weights.reshape(-1, weights.shape[-1])
    return [source.choice(len(row), count, again, row / row.sum()) for row in rows]


_FUNCTIONS: Dict[str, Callable[[Any, Any, Any], Any]] = {
    "rand": lambda source, shape, call: source.random_sample(shape),
    "randn": lambda source, shape, call: source.standard_normal(shape),
    "randint": _integers,
    "randperm": lambda source, shape, call: source.permutation(shape[0]),
    "normal": _normal,
    "bernoulli": _bernoulli,
    "multinomial": _multinomial,
}
_METHODS: Dict[str, Callable[[Any, Any, Any], Any]] = {
    "uniform_": _uniform,
    "normal_": _normal_in_place,
    "random_": _integers,
    "bernoulli": _bernoulli,
    "bernoulli_": _bernoulli_in_place,
    "multinomial": _multinomial,
    "exponential_": lambda source, shape, call: source.exponential(
        1 / _argument(call, 1, "lambd", 1), shape
    ),
}


def _install(torch: Any) -> None:
    importlib.import_module("numpy").random.seed(0)
    for name, sample in _FUNCTIONS.items():
        for spelling in (each for each in (name, name + "_like") if hasattr(torch, each)):
            setattr(torch, spelling, _equalised(getattr(torch, spelling), name, sample))
    for name, sample in _METHODS.items():
        setattr(torch.Tensor, name, _equalised(getattr(torch.Tensor, name), name, sample))
    torch.manual_seed = torch.random.manual_seed = _seeding(torch.manual_seed)
    data: Any = importlib.import_module("torch.utils.data")
    data.RandomSampler.__iter__ = _shuffled
    _turn_dropout_off(torch)
    _state["generator"] = torch.get_rng_state()
    atexit.register(_finish)


def _source_of(kind: str, size: int) -> Any:
    _counts[kind, size] += 1
    _totals[kind, size] += 1
    seed = zlib.crc32(repr((_state["seed"], kind, size, _counts[kind, size])).encode())
    return sys.modules["numpy"].random.RandomState(seed)


def _shuffled(sampler: Any) -> Any:
    """Releases differ in how many permutations an epoch draws."""
    size, count = len(sampler.data_source), len(sampler)
    source = _source_of("epoch", size)
    if getattr(sampler, "replacement", False):
        return iter(source.randint(size, size=count).tolist())
    rounds = (source.permutation(size).tolist() for _ in range(0, count, size or 1))
    return iter([index for each in rounds for index in each][:count])


def _equalised(draw: Any, kind: str, sample: Callable[[Any, Any, Any], Any]) -> Any:
    torch, numpy = sys.modules["torch"], sys.modules["numpy"]

    def equalised(*args: Any, **keywords: Any) -> Any:
        _check_for_other_draws()
        drawn = draw(*args, **keywords)
        _state["generator"] = torch.get_rng_state()
        if type(drawn) not in (torch.Tensor, torch.nn.Parameter) or drawn.device.type == "meta":
            return drawn
        source = _source_of(kind, drawn.numel())
        values = numpy.array(sample(source, tuple(drawn.shape), (args, keywords)), dtype="float64")
        drawn.data.copy_(torch.from_numpy(values).reshape(drawn.shape))
        return drawn

    return functools.wraps(draw)(equalised)


def _seeding(manual_seed: Callable[[int], Any]) -> Callable[[int], Any]:
    def seeding(seed: int) -> Any:
        _check_for_other_draws()
        generator = manual_seed(seed)
        _state.update(seed=int(seed), generator=sys.modules["torch"].get_rng_state())
        _counts.clear()
        return generator

    return seeding


def _check_for_other_draws() -> None:
    torch = sys.modules["torch"]
    if not _state.get("is_over") and not torch.equal(torch.get_rng_state(), _state["generator"]):
        note("unequal draws")


def _finish() -> None:
    _check_for_other_draws()
    _totals.pop(("random_", 1), None)  # seeds that a DataLoader takes for itself
    note("drawn", name=str(zlib.crc32(repr(sorted(_totals.items())).encode())))
    _state["is_over"] = True  # another watcher draws at exit


def _without(dropout: Any) -> Callable[..., Any]:
    def no_dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
        if training:
            _note_dropout(p, dropout.__name__, input.dim(), lambda x: dropout(x, 0.5, True))
        return input

    return no_dropout


def _note_dropout(rate: float, name: str, dimensions: int, halving: Callable[[Any], Any]) -> None:
    """With dropout off, only this tells if a release applies it otherwise."""
    if rate and (rate, name, dimensions) not in _dropouts:
        _dropouts.add((rate, name, dimensions))
        note("dropout", name="{:g}{}".format(rate, _effect_of(halving, dimensions)))


def _effect_of(halving: Callable[[Any], Any], dimensions: int) -> str:
    """What the real dropout does to ones, at a rate of one half. Empty if it is the usual."""
    torch = sys.modules["torch"]
    before = torch.get_rng_state()
    ones = torch.ones([4096, *[2] * (dimensions - 1)], device="cpu")
    left = _plain(halving(ones))
    torch.set_rng_state(before)
    values = sorted({round(float(each), 3) for each in set(left.flat)})
    share = round(float((left == left.min()).mean()), 1)
    shared = [at for at in range(left.ndim) if (left == left.take([0], at)).all()]
    if (values, share, shared) == ([0, 2], 0.5, []):
        return ""
    effect = " (at 0.5 it drops {} of ones, leaves {}, and shares its mask along dimensions {})"
    return effect.format(share, values, shared)


def _turn_dropout_off(torch: Any) -> None:
    """Attention and RNNs draw their masks in compiled code, where they cannot be replaced."""
    functional = torch.nn.functional
    for name in (*_DROPOUTS, "feature_alpha_dropout"):
        if hasattr(functional, name):
            setattr(functional, name, _without(getattr(functional, name)))
    attention = getattr(functional, "scaled_dot_product_attention", None)
    make_rnn = torch.nn.RNNBase.__init__

    def through_attention(ones: Any) -> Any:
        assert attention
        return attention(*[ones.view(-1, 1, 1)] * 3, None, 0.5).view(-1)

    def through_an_rnn(ones: Any) -> Any:
        steps, hidden = ones.view(1, -1, 1), ones.new_zeros(2, len(ones), 1)
        weights = [ones.new_ones(1, 1)] * 4
        return torch.rnn_relu(steps, hidden, weights, False, 2, 0.5, True, False, False)[0].view(-1)

    def attend(*args: Any, **keywords: Any) -> Any:
        rate = args[4] if args[4:] else keywords.pop("dropout_p", 0)
        _note_dropout(rate, "attention", 1, through_attention)
        assert attention
        return attention(*args[:4], *[0.0] * len(args[4:5]), *args[5:], **keywords)

    def make_an_rnn(self: Any, *args: Any, **keywords: Any) -> None:
        make_rnn(self, *args, **keywords)
        _note_dropout(self.dropout, "rnn", 1, through_an_rnn)
        self.dropout = 0.0

    if attention:
        functional.scaled_dot_product_attention = attend
    torch.nn.RNNBase.__init__ = make_an_rnn
