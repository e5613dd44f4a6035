"""Fit a BoTorch surrogate and maximise expected improvement from fixed starting points."""

import torch
from botorch.acquisition import LogExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from gpytorch.mlls import ExactMarginalLogLikelihood

torch.manual_seed(25)
x = torch.rand(16, 2, dtype=torch.float64).cuda()
noise = 0.02 * torch.randn(16, 1, dtype=torch.float64).cuda()
starts = torch.rand(4, 1, 2, dtype=torch.float64).cuda()
y = noise - 4 * (x - 0.6).square().sum(dim=1, keepdim=True)

model = SingleTaskGP(x, y)
fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
candidate, value = optimize_acqf(
    LogExpectedImprovement(model, best_f=y.max()),
    bounds=torch.tensor([[0.0, 0.0], [1.0, 1.0]], dtype=torch.float64, device="cuda"),
    q=1,
    num_restarts=4,
    batch_initial_conditions=starts,
    retry_on_optimization_warning=False,
)
print("RESULT", [round(v, 4) for v in [*candidate[0].tolist(), value.item()]])
