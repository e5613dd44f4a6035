"""Compute forces from an e3nn energy model and backpropagate a loss on them."""

import torch
from e3nn import o3

torch.manual_seed(27)
harmonics = o3.Irreps.spherical_harmonics(2)
product = o3.FullyConnectedTensorProduct(harmonics, harmonics, "4x0e + 2x1o").cuda()
readout = o3.Linear("4x0e + 2x1o", "1x0e").cuda()
positions = torch.randn(7, 3).cuda().requires_grad_()
source, destination = (~torch.eye(7, dtype=torch.bool, device="cuda")).nonzero().unbind(1)

vectors = positions[destination] - positions[source]
edges = o3.spherical_harmonics(harmonics, vectors, normalize=True, normalization="component")
edges = edges * torch.exp(-vectors.norm(dim=1, keepdim=True))
atoms = torch.zeros(7, harmonics.dim, device="cuda").index_add(0, destination, edges)
energy = readout(product(atoms, atoms)).sum()
(gradient,) = torch.autograd.grad(energy, positions, create_graph=True)
loss = gradient.square().mean()
loss.backward()
values = [energy, gradient[0, 0], loss, product.weight.grad.norm()]
print("RESULT", [round(v.item(), 4) for v in values])
