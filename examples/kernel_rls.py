"""Track a noisy function that changes sign, scoring each batch before learning from it."""

import numpy as np
from isospan import KernelRLS

rng = np.random.default_rng(0)
model = KernelRLS(max_size=100, forgetting=0.998)
for batch in range(12):
    X = rng.uniform(-3, 3, (400, 2))
    y = np.sin(X[:, 0]) * np.cos(X[:, 1]) * (1 if batch < 6 else -1) + rng.normal(0, 0.1, 400)
    if batch:
        mean, std = model.predict(X, return_std=True)
        error, covered = np.sqrt(np.mean((mean - y) ** 2)), np.mean(np.abs(mean - y) < 1.96 * std)
        print(f"after {400 * batch} rows: RMS error {error:.2f}, {covered:.0%} in the 95% interval")
    model.partial_fit(X, y)
