from torch import nn


def prepare_rnn(rnn: nn.RNNBase) -> None:
    """Call this in `forward`, just before the RNN itself."""
    # torch 1.4.0 leaves a replica's list of weights cut off from the gradients.
    if hasattr(rnn, "_flat_weights_names"):
        rnn._flat_weights = [getattr(rnn, name) for name in rnn._flat_weights_names]
    rnn.flatten_parameters()
