"""Attention with bias=False should have no bias. No GPU. Bug: `still has a bias`."""

import torch

layer = torch.nn.MultiheadAttention(embed_dim=8, num_heads=2, bias=False)
assert layer.out_proj.bias is None, "the output projection still has a bias"
