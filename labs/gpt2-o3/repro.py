"""A small GPT-2 at apex O3, wrapped as the reporter's training script wraps it. Four GPUs."""

import argparse
import os

import torch
from apex import amp
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel

parser = argparse.ArgumentParser()
parser.add_argument("--local_rank", "--local-rank", type=int, default=-1)
local_rank = parser.parse_args().local_rank
device = max(local_rank, 0)
torch.cuda.set_device(device)
if "RANK" in os.environ:  # set by torch.distributed.launch
    torch.distributed.init_process_group("nccl")
else:
    group = "file://" + os.path.abspath("process-group")
    torch.distributed.init_process_group("nccl", init_method=group, rank=0, world_size=1)

config = GPT2Config(vocab_size=100, n_positions=32, n_ctx=32, n_embd=32, n_layer=2, n_head=2)
config.use_cache = False
model = GPT2LMHeadModel(config).cuda()
optimizer = torch.optim.Adam(model.parameters())
model, optimizer = amp.initialize(model, optimizer, opt_level="O3", verbosity=0)
if local_rank == -1:
    model = nn.DataParallel(model)
model = nn.parallel.DistributedDataParallel(model, device_ids=[device])

tokens = torch.ones(8, 16).long().cuda()
output = model(tokens)
