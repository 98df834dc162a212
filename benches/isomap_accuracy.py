"""The 1e-6 guarantee of exact fits, on seeded inputs with small eigenvalue gaps.

Usage: python benches/isomap_accuracy.py [FIRST_SEED]

The reference is `eigen_solver="dense"`, which uses float64 throughout. Exits with an error if any
coordinate exceeds the guarantee.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from common import header, line

sys.path.append(str(Path(__file__).parents[1] / "tests" / "isomap"))
from small_gaps import FAMILIES, MIN_GAP, make_input, measure_error

# The inputs per family at each row count. The sizes cover Lanczos from a random start, Lanczos from
# landmarks, and integer geodesics (mostly SPAM).
SEED_COUNTS = {500: 72, 2000: 36, 4200: 18}


def main(first_seed=0):
    warnings.simplefilter("ignore")
    header("family", "rows", "inputs", "median gap", "median passes", "largest error")
    largest_error = 0
    for family in FAMILIES:
        for row_count, seed_count in SEED_COUNTS.items():
            seeds = range(first_seed, first_seed + seed_count)
            results = np.array([measure_error(*make_input(family, s, row_count)) for s in seeds])
            errors, gaps, passes = results[results[:, 1] >= MIN_GAP].T
            largest_error = max(largest_error, errors.max())
            medians = f"{np.median(gaps):.1%}", f"{np.median(passes):g}"
            line(family, f"{row_count:,}", len(errors), *medians, f"{errors.max():.1e}")
    if largest_error > 1e-6:
        sys.exit(f"the largest error, {largest_error:.2e}, exceeds 1e-6")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
