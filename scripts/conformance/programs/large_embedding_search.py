"""Search a 1.5 GiB table of embeddings for the rows nearest to a query."""

import torch
from einops import einsum, rearrange

torch.manual_seed(18)
coarse = torch.randn(1536, 1, 256).cuda()
fine = torch.randn(1, 1024, 256).cuda()
table = rearrange(coarse + fine, "a b d -> (a b) d")
table.div_(torch.linalg.vector_norm(table, dim=1, keepdim=True))

query = table[1_400_123] + 0.02 * torch.randn(256).cuda()
scores, rows = einsum(table, query, "n d, d -> n").topk(3)
cell, offset = divmod(rows[0].item(), 1024)
gib = table.nbytes / 2**30
print("RESULT", [gib, *divmod(cell, 64), offset, *[round(s, 4) for s in scores.tolist()]])
