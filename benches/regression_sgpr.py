"""GPyTorch's SGPR on a UCI table: the peer of `regression.py uci`. It needs no isospan.

Usage: python benches/regression_sgpr.py TABLE [ITERATIONS]

It prints the cumulative training time and the test RMSE after every tenth iteration.
"""

import sys
import time

import gpytorch
import numpy as np
import torch
from uci import split_table

INDUCING_POINTS = 512


class Sgpr(gpytorch.models.ExactGP):
    def __init__(self, X, y):
        super().__init__(X, y, gpytorch.likelihoods.GaussianLikelihood())
        kernel = gpytorch.kernels.MaternKernel(nu=2.5, ard_num_dims=X.shape[1])
        self.mean = gpytorch.means.ConstantMean()
        self.kernel = gpytorch.kernels.InducingPointKernel(
            gpytorch.kernels.ScaleKernel(kernel), X[:INDUCING_POINTS].clone(), self.likelihood
        )

    def forward(self, X):
        return gpytorch.distributions.MultivariateNormal(self.mean(X), self.kernel(X))


def train(name, iteration_count):
    X, y, X_test, y_test = split_table(name, 0)
    X, X_test = ((rows - X.mean(axis=0)) / X.std(axis=0) for rows in (X, X_test))
    X, y, X_test = (torch.tensor(array, dtype=torch.float32) for array in (X, y, X_test))
    model = Sgpr(X, y)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    likelihood = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    elapsed = 0
    for iteration in range(1, iteration_count + 1):
        start = time.perf_counter()
        model.train()
        optimizer.zero_grad()
        (-likelihood(model(X), y)).backward()
        optimizer.step()
        elapsed += time.perf_counter() - start
        if iteration % 10 == 0 or iteration == iteration_count:
            with torch.no_grad(), gpytorch.settings.skip_posterior_variances():
                errors = model.eval()(X_test).mean.numpy() - y_test
            print(
                f"{iteration} iterations, {elapsed:.1f} s: {np.sqrt(np.mean(errors**2)):.3f}",
                flush=True,
            )


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 100)
