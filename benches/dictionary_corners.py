"""Each kernel, sparse rows, callables and the less common methods, beside their nearest peers.

Usage: python benches/dictionary_corners.py [grams] [sparse_grams] [streams] [models] [callables]
"""

import pickle
import sys
import time

import numpy as np
from common import dataset, duration, fashion, header, line
from dictionary_drivers import dlib, rust
from isospan import DictionaryFinder, EmpiricalKernelMap, KernelRLS, kernels
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import pairwise
from sklearn.preprocessing import normalize

from dictionary import format_speedup, time_best, uniform


def make_documents(rows, words=50_000, length=80):
    """Sparse unit rows whose columns have Zipf frequencies, as words do."""
    rng, probabilities = np.random.default_rng(0), 1 / np.arange(10, words + 10)
    columns = rng.choice(words, rows * length, p=probabilities / probabilities.sum())
    indices = np.repeat(np.arange(rows, dtype=np.int32), length), columns.astype(np.int32)
    return normalize(sparse.csr_array((rng.random(rows * length), indices), shape=(rows, words)))


def list_kernels(column_count):
    """Each kernel, scaled for `column_count`, with scikit-learn's or SciPy's Gram function."""
    g = 2 / column_count

    def intersection(A, B):
        return (A.sum(1)[:, None] + B.sum(1) - cdist(A, B, "cityblock")) / 2

    return [
        (kernels.RBF(g), lambda A, B: pairwise.rbf_kernel(A, B, g)),
        (kernels.Laplacian(g), lambda A, B: pairwise.laplacian_kernel(A, B, g)),
        (kernels.Linear(), pairwise.linear_kernel),
        (kernels.Polynomial(g, 1, 3), lambda A, B: pairwise.polynomial_kernel(A, B, 3, g, 1)),
        (kernels.Sigmoid(g, 0), lambda A, B: pairwise.sigmoid_kernel(A, B, g, 0)),
        (kernels.HistogramIntersection(), intersection),
    ]


def compare(actual, peer, budget=0.25):
    # A BLAS thread spins for a while after its work, and would hold a core.
    time.sleep(0.1)
    return format_speedup(time_best(actual, budget), time_best(peer, budget))


def grams():
    tables = [uniform(100, 8), uniform(3000, 20), fashion(1500), make_documents(2000)]
    header("kernel", "100 by 8", "3,000 by 20", "1,500 by 784", "2,000 sparse")
    for index in range(6):
        cells = []
        for X in tables:
            kernel, peer = list_kernels(80 if sparse.issparse(X) else X.shape[1])[index]
            if sparse.issparse(X) and isinstance(kernel, kernels.HistogramIntersection):
                cells.append(duration(time_best(lambda k=kernel, X=X: k(X, X), 0.25)))
                continue
            Y = X[::-1].copy()
            cells.append(
                compare(lambda k=kernel, X=X, Y=Y: k(X, Y), lambda k=peer, X=X, Y=Y: k(X, Y))
            )
        line(type(kernel).__name__, *cells)


def sparse_grams():
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 20_000), density=0.002, format="csr", rng=rng)
    header("`Linear`, 20,000 columns at density 0.002", "beside `linear_kernel`")
    for left, right in [(4000, 4000), (500, 500), (4000, 100), (100, 4000), (1, 4000)]:
        A, B = X[:left], X[::-1][:right]
        calls = (lambda k=k, A=A, B=B: k(A, B) for k in (kernels.Linear(), pairwise.linear_kernel))
        line(f"{left:,} by {right:,} rows", compare(*calls))

    print()
    X = sparse.random_array((2000, 5000), density=0.01, format="csr", rng=rng)
    header("`RBF`, 2,000 by 5,000 at density 0.01, and a column of", "beside `rbf_kernel`")
    steps = rng.integers(3, size=(2000, 1))
    for name, column in [("0", 0 * steps), ("1.7e9 + (0, 1 or 2)", 1.7e9 + steps)]:
        A = sparse.hstack([X, sparse.csr_array(column)], format="csr")
        calls = lambda A=A: kernels.RBF(0.1)(A, A), lambda A=A: pairwise.rbf_kernel(A, A, 0.1)
        line(name, compare(*calls))


def streams():
    def cells(X, kernel, size):
        peer = dlib("add", X, kernel, size, budget=0.2)[0]
        many = time_best(lambda: DictionaryFinder(kernel, size).add_many(X), 0.2)
        return format_speedup(many, peer), format_speedup(
            rust("add", X, kernel, size, budget=0.2)[0], peer
        )

    columns = "`add_many`, Python", "`add`, Rust"
    header("kernel", *(f"{size}: {column}" for size in ["small", "large"] for column in columns))
    small, large = uniform(500, 5), uniform(20_000, 90)
    for (few, _), (many, _) in zip(list_kernels(5), list_kernels(90), strict=True):
        line(type(few).__name__, *cells(small, few, 10), *cells(large, many, 70))
    for kernel in [kernels.RBF(0.5), kernels.Linear()]:
        name = f"{type(kernel).__name__}, sparse"
        line(
            name, *cells(make_documents(500), kernel, 10), *cells(make_documents(5000), kernel, 70)
        )


def pivoted_cholesky(X, gamma, size):
    errors, factor, squares = np.ones(len(X)), np.empty((size, len(X))), np.sum(X * X, axis=1)
    for rank in range(size):
        row = errors.argmax()
        column = np.exp(-gamma * (squares + squares[row] - 2 * (X @ X[row])))
        factor[rank] = (column - factor[:rank, row] @ factor[:rank]) / np.sqrt(errors[row])
        errors -= factor[rank] ** 2


def list_model_jobs(rows, size):
    """Yields the name of a job, its peer's name, and the two as functions."""
    X, text, kernel = uniform(rows, 40), make_documents(rows), kernels.RBF(0.2)
    single, a, b = X.astype(np.float32), X[0], X[1]
    actual = EmpiricalKernelMap(kernel=kernel, max_size=size, strategy="random")
    peer = Nystroem(gamma=0.2, n_components=size, random_state=0)
    yield "`k(a, b)`", "NumPy", lambda: kernel(a, b), lambda: np.exp(-0.2 * np.sum((a - b) ** 2))
    for name, table in [("sparse", text), ("float32", single), ("dense", X)]:
        calls = (lambda m=model, T=table: m.fit_transform(T) for model in (actual, peer))
        yield f'`fit_transform`, `"random"`, {name}', "Nystroem", *calls
        calls = (lambda m=model, T=table: m.transform(T) for model in (actual, peer))
        yield f"`transform`, {name}", "Nystroem", *calls
    yield (
        "`transform`, one row",
        "Nystroem",
        *(lambda m=m: m.transform(X[:1]) for m in (actual, peer)),
    )
    loads = (
        lambda s=s: pickle.loads(s).transform(X[:1]) for s in map(pickle.dumps, (actual, peer))
    )
    yield "unpickle, then `transform` one row", "Nystroem", *loads

    mean_error_map = EmpiricalKernelMap(kernel=kernel, max_size=size)
    calls = (lambda m=model: m.fit_transform(X) for model in (mean_error_map, peer))
    yield '`fit_transform`, `"mean_error"`, dense', "Nystroem", *calls

    finder = DictionaryFinder(kernel, size)

    def refill():
        finder.clear()
        finder.fill(X, strategy="max_error")

    yield '`fill`, `"max_error"`', "NumPy", refill, lambda: pivoted_cholesky(X, 0.2, size)
    K = finder.kernel_matrix
    yield (
        "`inverse_kernel_matrix`",
        "NumPy",
        lambda: finder.inverse_kernel_matrix,
        lambda: np.linalg.inv(K),
    )
    model = KernelRLS(kernel=kernel, max_size=size).fit(X[:2000], X[:2000, 0])
    members, weights = model.components_, model.dual_coef_
    yield (
        "`predict`",
        "`rbf_kernel`",
        lambda: model.predict(X),
        lambda: pairwise.rbf_kernel(X, members, 0.2) @ weights,
    )


def models():
    header("job", "peer", "300 rows, size 30", "30,000 rows, size 400")
    for small, large in zip(list_model_jobs(300, 30), list_model_jobs(30_000, 400), strict=True):
        line(*small[:2], compare(*small[2:]), compare(*large[2:]))


def callables():
    def report_overhead(name, function, wrap, work):
        calls = []
        work(wrap(lambda a, b: calls.append((a, b)) or function(a, b)))
        total = time_best(lambda: work(wrap(function)), 0.3)
        callable_time = time_best(lambda: [function(a, b) for a, b in calls], 0.3)
        line(name, f"{len(calls):,}", duration(total), f"{callable_time / total:.0%}")

    def letters(a, b):
        return len(set(a) & set(b))

    def block(A, B):
        return pairwise.rbf_kernel(A, B, 0.2)

    header("job", "calls", "time", "fraction in the callable")
    words, X, text = dataset("sgb_words")["X"], uniform(20_000, 40), make_documents(5000)
    for name, function, wrap, samples in [
        ("words", letters, lambda f: f, words),
        ("`Batched`, dense", block, kernels.Batched, X),
        ("`Batched`, sparse", block, kernels.Batched, text),
    ]:
        y = np.ones(np.shape(samples)[0])
        for job, work in [
            ("`add_many`", lambda k, S=samples: DictionaryFinder(k, 20).add_many(S)),
            (
                "`fit_transform`",
                lambda k, S=samples: EmpiricalKernelMap(kernel=k, max_size=20).fit_transform(S),
            ),
            (
                "`KernelRLS.fit`",
                lambda k, S=samples, y=y: KernelRLS(kernel=k, max_size=20).fit(S, y),
            ),
        ]:
            report_overhead(f"{job}, {name}", function, wrap, work)


if __name__ == "__main__":
    for table in sys.argv[1:] or ["grams", "sparse_grams", "streams", "models", "callables"]:
        globals()[table]()
        print()
