import torch
from torch import nn


def flatten_where_safe(rnn: nn.RNNBase) -> None:
    """Call this in `forward` in place of `rnn.flatten_parameters()`."""
    if torch.__version__.startswith("0.4."):
        return
    if torch.__version__.startswith("1.1.") and not torch.is_grad_enabled():
        return
    rnn.flatten_parameters()
