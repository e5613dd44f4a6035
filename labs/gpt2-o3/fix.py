import torch
from apex import amp
from torch import nn


def distribute(model, make_optimizer, local_rank, opt_level=None):
    """One process per GPU. `local_rank` must come from the launcher, never from your own flags.

    Without an `opt_level`, apex is not used: run the model under `torch.cuda.amp.autocast()`.
    """
    if local_rank < 0:
        raise ValueError("Launch one process per GPU, and leave --local_rank to the launcher.")
    torch.cuda.set_device(local_rank)
    torch.distributed.init_process_group("nccl")
    model = model.cuda()
    optimizer = make_optimizer(model.parameters())
    if opt_level:
        model, optimizer = amp.initialize(model, optimizer, opt_level=opt_level, verbosity=0)
    return nn.parallel.DistributedDataParallel(model, device_ids=[local_rank]), optimizer
