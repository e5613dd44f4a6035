"""A control run, which asks whether a wrong value could come from one of the CPU's kernels.

Its kernels get dense float64 copies, so they take other paths and hardly round. That exposes faults
of precision and of layout. A fault of logic it would not, so every op is named that is too rare,
or has inputs too unusual, for such a fault to have been found long ago.
"""

import os
import re
from typing import Any, Sequence

import torch

from torchrepro_compute import layer
from torchrepro_compute.layouts import is_plain
from torchrepro_compute.tensors import leaves

IS_ON = os.environ.get("TORCHREPRO_CONTROL") == "other kernels"

_DECORATION = re.compile(
    r"^_*(foreach_|native_|cudnn_|thnn_)?|(_no_update|_legit\w*|_backward\w*|_with_indices\w*|_)$"
)
# They move data or follow IEEE 754, whatever the values are.
_EXACT = {
    *("copy", "to_copy", "clone", "fill", "zero", "zeros", "ones", "full", "eye", "scalar_tensor"),
    *("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full", "arange"),
    *("cat", "stack", "repeat", "flip", "roll", "tril", "triu", "constant_pad_nd", "where"),
    *("masked_fill", "masked_select", "index", "index_select", "gather", "nonzero", "slice"),
    *("select", "embedding", "embedding_dense", "add", "sub", "rsub", "mul", "div", "neg", "abs"),
    *("reciprocal", "sqrt", "addcmul", "addcdiv", "sum", "mean", "mm", "bmm", "addmm", "mv", "dot"),
    *("eq", "ne", "lt", "le", "gt", "ge", "equal", "isnan", "all", "any", "count_nonzero"),
    *("logical_and", "logical_or", "logical_not", "bitwise_and", "bitwise_or", "bitwise_not"),
    *("softmax", "amp_foreach_non_finite_check_and_unscale", "amp_update_scale"),
}
# A card draws other numbers from the same seed, which matters if the script expects certain ones.
_DRAWS = {"rand", "randn", "randint", "rand_like", "randn_like", "uniform", "normal", "random"}
if "TORCHREPRO_PINNED_DRAWS" not in os.environ:
    _EXACT |= _DRAWS
# These are in every model, but NaN, huge values and empty tensors are where kernels go wrong.
_ON_ORDINARY_VALUES = {
    *("max", "min", "amax", "amin", "maximum", "minimum", "argmax", "argmin", "clamp", "clamp_min"),
    *("clamp_max", "sign", "sgn", "floor", "ceil", "exp", "log", "pow", "rsqrt", "sin", "cos"),
    *("tanh", "sigmoid", "relu", "threshold", "leaky_relu", "gelu", "silu", "lerp", "cumsum"),
    *("norm", "linalg_vector_norm", "var", "std", "baddbmm", "addmv", "linspace", "log_softmax"),
    *("convolution", "layer_norm", "batch_norm", "max_pool2d", "dropout", "bernoulli", "rnn"),
    *("nll_loss_forward", "nll_loss", "mse_loss", "index_put", "index_put_impl"),
}
_LARGEST_ORDINARY = 1e6


def name_if_unusual(op: str, values: Sequence[Any]) -> None:
    """`values` are the op's inputs, on the CPU."""
    name, tensors = _DECORATION.sub("", op), [v for v in leaves(values) if torch.is_tensor(v)]
    if name not in _EXACT and name not in _ON_ORDINARY_VALUES:
        layer.report("unusual", op)
    elif any(each.is_complex() or not is_plain(each) for each in tensors):
        layer.report("unusual", op + " of complex or sparse tensors")
    elif name not in _EXACT and not all(map(_is_ordinary, tensors)):
        layer.report("unusual", op + " of empty tensors or extreme values")


def involves_float64(values: Sequence[Any]) -> bool:
    return any(getattr(each, "dtype", each) is torch.float64 for each in leaves(values))


def narrowed(computed: Any) -> Any:
    """Without the float64 that this control brought in."""
    if isinstance(computed, (list, tuple)):
        return (list if isinstance(computed, list) else tuple)(map(narrowed, computed))
    is_wide = torch.is_tensor(computed) and computed.dtype == torch.float64
    return computed.float() if is_wide else computed


def _is_ordinary(tensor: Any) -> bool:
    if not tensor.is_floating_point():  # a workspace may be empty
        return True
    return bool(tensor.numel() and (tensor.double().abs() < _LARGEST_ORDINARY).all())
