"""One step with the fix, in each of the launcher's processes."""

import argparse
import copy

import labtools
import torch
from fix import distribute
from transformers import GPT2Config, GPT2LMHeadModel

parser = argparse.ArgumentParser()
parser.add_argument("--local_rank", "--local-rank", type=int)
parser.add_argument("precision", choices=["O3", "autocast"])
parser.add_argument("--compare", action="store_true")
options = parser.parse_args()

torch.manual_seed(0)
config = GPT2Config(vocab_size=100, n_positions=32, n_ctx=32, n_embd=32, n_layer=2, n_head=2)
config.use_cache = False
gpt2 = GPT2LMHeadModel(config).eval()  # no dropout, so that runs can be compared
reference = copy.deepcopy(gpt2)
use_apex = options.precision == "O3"
model, _ = distribute(gpt2, torch.optim.Adam, options.local_rank, "O3" if use_apex else None)

tokens = torch.randint(100, (8, 16), device="cpu")
ranks, rank = torch.distributed.get_world_size(), options.local_rank
with torch.cuda.amp.autocast(enabled=not use_apex):
    logits = model(tokens.chunk(ranks)[rank].cuda())["logits"]
labtools.count_gradients(model, logits)

if options.compare and rank == 0:
    expected = reference.cuda().half()(tokens.cuda())["logits"].float()
    (expected.sum() / ranks).backward()  # DistributedDataParallel averages over the ranks
    labtools.record_agreement("outputs", [logits], [expected.chunk(ranks)[0]])
    labtools.record_agreement(
        "gradients", *([each.grad for each in net.parameters()] for net in (gpt2, reference))
    )
torch.distributed.barrier()
