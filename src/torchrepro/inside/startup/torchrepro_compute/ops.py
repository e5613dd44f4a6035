"""Which ops are hooked, and what their schemas say that they read and write."""

import re
from typing import Any, Iterable, Iterator, List, NamedTuple, Optional, Sequence

import torch

_COMPOSITES = ("CompositeExplicitAutogradNonFunctional", "CompositeExplicitAutograd")
# By the start of their names. They launch nothing, or their arguments cannot pass through Python.
_LEFT_ALONE = (
    *("empty", "new_empty", "resize_", "resize_as_", "_resize_output", "set_", "record_stream"),
    *("is_pinned", "_pin_memory", "is_set_to", "_local_scalar_dense", "_efficientzerotensor"),
    *("_make_dual", "_fw_primal", "_unsafe_view", "_new_zeros_with", "lift", "sym_", "_nested"),
    *("_sparse_coo_tensor_with", "_cudnn_rnn_flatten_weight", "_use_cudnn", "_fused_sdp_choice"),
)
# `2 ** tensor` gives it a number that is wrapped on the card, which torch will not hand to Python.
_TAKES_CARD_NUMBERS = ("aten::pow.Tensor_Tensor_out",)
# These launch kernels of their own for sparse or nested tensors. The others call dense ops.
_IN_OTHER_LAYOUTS = {
    *("_coalesce", "add", "add_", "mul", "mm", "addmm", "addmm_", "bmm", "addmv", "sparse_mask"),
    *("index_select", "sparse_sampled_addmm", "_sparse_sparse_matmul", "_sparse_sum_backward"),
    *("_sparse_softmax", "_sparse_softmax_backward_data", "_sparse_log_softmax"),
    *("_sparse_log_softmax_backward_data", "_sparse_mask_projection", "_nested_from_padded"),
    *("_transformer_encoder_layer_fwd", "_native_multi_head_attention", "to_padded_tensor"),
    "native_layer_norm",
}
_OTHER_LAYOUTS = ("Sparse", "SparseCsr", "NestedTensor")
_OVERWRITE_THEIR_INPUT = {
    *("copy_", "fill_", "zero_", "_foreach_zero_", "_foreach_copy_", "uniform_", "normal_"),
    *("random_", "bernoulli_", "exponential_", "cauchy_", "geometric_", "log_normal_"),
}
_WRITTEN_UNDECLARED = {"running_mean", "running_var", "noise", "dropout_state"}
_DRAWS = re.compile(r"rand(n|int|perm)?(_like)?$|(normal|bernoulli|uniform)(_functional)?$")
_CANNOT_PASS_THROUGH_PYTHON = re.compile(r"__torch__|\b(Any|Dict|Future|Storage|Stream)\b")
_WRITTEN = re.compile(r"![^)]*\)[?\[\]]* (\w+)")


class Hookable(NamedTuple):
    name: str  # as in aten::add.Tensor
    schema: Any
    cuda_key: str  # the dispatch key that holds the kernel which CUDA tensors get
    cpu_key: Optional[str]


def hookable(schemas: Iterable[Any]) -> Iterator[Hookable]:
    for schema in schemas:
        space, _, short = schema.name.partition("::")
        if space == "aten" and short.startswith(_LEFT_ALONE) and short not in _IN_OTHER_LAYOUTS:
            continue
        name = _full_name(schema)
        kernels = torch._C._dispatch_dump(name)
        cuda_key = _first_key(kernels, "CUDA")
        if cuda_key is None or name in _TAKES_CARD_NUMBERS:
            continue
        if space != "aten" and not _suits_the_hook(schema, kernels, cuda_key):
            continue
        text = str(schema)
        returns = text.rpartition(") -> ")[2]
        is_view = "Tensor(" in returns and "!" not in text
        launches = cuda_key == "CUDA" or "Tensor" in returns or "!" in text
        if launches and not is_view and "Dimname" not in text and " names" not in text:
            yield Hookable(name, schema, cuda_key, _first_key(kernels, "CPU"))


def _suits_the_hook(schema: Any, kernels: str, key: str) -> bool:
    """Of an extension's op. A kernel in Python only calls ops, which are hooked themselves."""
    is_in_python = re.search(r"\n{}\S*: registered at (/dev/null|<|\S.*\.py:)".format(key), kernels)
    return not is_in_python and not _CANNOT_PASS_THROUGH_PYTHON.search(str(schema))


def hookable_in_other_layouts() -> Iterator[Hookable]:
    for short in sorted(_IN_OTHER_LAYOUTS):
        for schema in torch._C._jit_get_schemas_for_operator("aten::" + short):
            name = _full_name(schema)
            kernels = torch._C._dispatch_dump(name)
            for layout in _OTHER_LAYOUTS:
                if "\n" + layout + "CUDA:" in kernels:
                    yield Hookable(
                        name, schema, layout + "CUDA", _first_key(kernels, layout + "CPU")
                    )


def _full_name(schema: Any) -> str:
    return str(schema.name + ("." + schema.overload_name if schema.overload_name else ""))


def _first_key(kernels: str, backend: str) -> Optional[str]:
    if "\n" + backend + ":" in kernels:
        return backend
    return next((key for key in _COMPOSITES if "\n" + key + "[alias]:" in kernels), None)


class Op:
    """Arguments are given by their place in the schema."""

    def __init__(self, schema: Any) -> None:
        self.is_an_extensions = not schema.name.startswith("aten::")
        self.name = schema.name if self.is_an_extensions else schema.name.partition("::")[2]
        self.overload = schema.overload_name
        self.draws = bool(_DRAWS.match(self.name))
        self.names = [argument.name for argument in schema.arguments]
        text = str(schema).rpartition(") -> ")[0]
        by_keyword = text.partition("*, ")[2]
        self.positional = sum(
            not re.search(r" {}(=|,|$)".format(name), by_keyword) for name in self.names
        )
        declared = [self.names.index(name) for name in _WRITTEN.findall(text)]
        self.outs = [place for place in declared if place >= self.positional]
        self.written = declared + [
            place
            for place, name in enumerate(self.names)
            if name in _WRITTEN_UNDECLARED and place not in declared and "backward" not in self.name
        ]
        self.unread = declared if self.name in _OVERWRITE_THEIR_INPUT else self.outs
        returns = str(schema).rpartition(") -> ")[2]
        count = len(schema.returns)
        self.returned = (self.outs or declared)[:count] if returns.count("!") == count else []
        self.returns_nothing = not schema.returns
        self.generator = self.names.index("generator") if "generator" in self.names else None

    def written_among(self, values: Sequence[Any]) -> List[Any]:
        return [values[place] for place in self.written]
