"""Train BERT on batches of changing length with expandable segments turned on."""

import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import torch
from transformers import BertConfig, BertForMaskedLM

torch.manual_seed(12)
config = BertConfig(
    vocab_size=200,
    hidden_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    intermediate_size=128,
    hidden_dropout_prob=0.0,
    attention_probs_dropout_prob=0.0,
)
model = BertForMaskedLM(config).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)

losses = []
for length in (24, 96, 40, 160):
    tokens = torch.randint(1, 200, (6, length)).cuda()
    mask = (torch.arange(length) < torch.randint(8, length, (6, 1))).cuda()
    labels = tokens.masked_fill(~mask, -100)
    loss = model(input_ids=tokens, attention_mask=mask.long(), labels=labels).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(round(loss.item(), 4))
expandable = all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())
print("RESULT", [*losses, int(expandable)])
