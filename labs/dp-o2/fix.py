from apex import amp
from torch import nn


class _Shell(nn.Module):
    """Takes apex's patched `forward` in the model's place, outside DataParallel."""

    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, *args, **kwargs):
        return self.module(*args, **kwargs)


def initialize_data_parallel(model, optimizer, **amp_options):
    """Use this in place of `amp.initialize` followed by `nn.DataParallel`."""
    shell, optimizer = amp.initialize(_Shell(model), optimizer, **amp_options)
    shell.module = nn.DataParallel(model)
    return shell, optimizer
