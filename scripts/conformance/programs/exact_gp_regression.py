"""Fit an exact Gaussian process with GPyTorch and predict at new points."""

import gpytorch
import torch


class Regressor(gpytorch.models.ExactGP):
    def __init__(self, x, y):
        super().__init__(x, y, gpytorch.likelihoods.GaussianLikelihood())
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.MaternKernel(ard_num_dims=2))

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


torch.manual_seed(24)
x = torch.rand(80, 2).cuda()
y = torch.sin(5 * x[:, 0]) + x[:, 1] + 0.1 * torch.randn(80).cuda()
model = Regressor(x, y).cuda()
objective = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
for _ in range(15):
    optimizer.zero_grad()
    loss = -objective(model(x), y)
    loss.backward()
    optimizer.step()

model.eval()
with torch.no_grad():
    posterior = model.likelihood(model(torch.rand(3, 2).cuda()))
    values = [loss.item(), *posterior.mean.tolist(), *posterior.stddev.tolist()]
print("RESULT", [round(v, 4) for v in values])
