"""Naive reference implementations for the dictionary tests."""

from itertools import pairwise

import numpy as np
from isospan import kernels

BUILTIN_KERNELS = [
    kernels.RBF(0.3),
    kernels.Laplacian(0.3),
    kernels.Linear(),
    kernels.Polynomial(0.5, 1, 3),
    kernels.Sigmoid(0.05, 0.2),
    kernels.HistogramIntersection(),
    kernels.Offset(kernels.RBF(0.3), 0.5),
    kernels.Matern(0.3, 2.5),
    2 * kernels.Laplacian(0.3) * kernels.Matern(0.2, 0.5) + kernels.Linear(),
]


def get_kernel_name(kernel):
    return type(kernel).__name__


def compute_gram(kernel, A, B):
    a, b = np.asarray(A, float)[:, None], np.asarray(B, float)[None]
    match kernel:
        case kernels.RBF(gamma):
            return np.exp(-(np.array(gamma) * (a - b) ** 2).sum(2))
        case kernels.Matern(gamma, nu):
            s = np.sqrt(2 * nu * (np.array(gamma) * (a - b) ** 2).sum(2))
            return {0.5: 1, 1.5: 1 + s, 2.5: 1 + s + s**2 / 3}[nu] * np.exp(-s)
        case kernels.Laplacian(gamma):
            return np.exp(-(np.array(gamma) * np.abs(a - b)).sum(2))
        case kernels.Linear():
            return (a * b).sum(2)
        case kernels.Polynomial(gamma, coef0, degree):
            return (gamma * (a * b).sum(2) + coef0) ** degree
        case kernels.Sigmoid(gamma, coef0):
            return np.tanh(gamma * (a * b).sum(2) + coef0)
        case kernels.HistogramIntersection():
            return np.minimum(a, b).sum(2)
        case kernels.Offset(inner, offset):
            return compute_gram(inner, A, B) + offset
        case kernels.Scaled(inner, factor):
            return factor * compute_gram(inner, A, B)
        case kernels.Sum(k1, k2):
            return compute_gram(k1, A, B) + compute_gram(k2, A, B)
        case kernels.Product(k1, k2):
            return compute_gram(k1, A, B) * compute_gram(k2, A, B)


def compute_errors(K, members):
    """Each row's projection error onto some of them, from the kernel matrix of all."""
    k = K[members]
    return np.maximum(np.diag(K) - np.sum(k * np.linalg.solve(k[:, members], k), axis=0), 0)


def simulate_finder(K, max_size, tolerance):
    """The admission rule, with a full inversion per row. Returns admissions and members."""
    admitted, members = [], []
    for row in range(len(K)):
        inverse, k = np.linalg.inv(K[np.ix_(members, members)]), K[row, members]
        error, strengths = K[row, row] - k @ inverse @ k, 1 / np.diag(inverse)
        full = len(members) == max_size
        tie = strengths.min() * (1 + 1e-12) if full else 0
        admitted.append(bool(error > max(tolerance, tie)))
        if admitted[-1]:
            if full:
                del members[np.argmax(strengths <= tie)]
            members.append(row)
    return admitted, members


def fit_least_squares(K, y, max_size, tolerance):
    """Engel's least-squares problem, solved in one step. Returns members and their weights."""
    members, A = [], np.zeros((len(K), len(K)))
    for row in range(len(K)):
        a = np.linalg.solve(K[np.ix_(members, members)], K[row, members])
        if len(members) < max_size and K[row, row] - K[row, members] @ a > tolerance:
            A[row, len(members)] = 1
            members.append(row)
        else:
            A[row, : len(members)] = a
    return members, np.linalg.lstsq(A[:, : len(members)] @ K[np.ix_(members, members)], y)[0]


def fit_gaussian_process(K, y, noises, alpha, intercept):
    """The exact mean and standard deviation at each row of K, given targets for the first few.

    The intercept has a flat prior, and the scale of the signal is its most probable value.
    """
    n = len(y)
    inverse, k = np.linalg.inv(K[:n, :n] + np.diag(noises)), K[:, :n]
    variance = np.diag(K) - np.sum(k @ inverse * k, axis=1) + alpha
    constant = 0
    if intercept:
        constant = inverse.sum(0) @ y / inverse.sum()
        variance += (1 - k @ inverse.sum(0)) ** 2 / inverse.sum()
    scale = (y - constant) @ inverse @ (y - constant) / (n - intercept)
    return constant + k @ inverse @ (y - constant), np.sqrt(scale * variance)


def simulate_tracker(K, y, noises, max_size, tolerance, forgetting, intercept):
    """The tracker as a normal distribution of the intercept and the values at the members.

    Returns the members and the predictions at every row.
    """
    members, mean, covariance = [], np.zeros(1), np.full((1, 1), 1e7 * intercept)
    for row in range(len(y)):
        prior = K[np.ix_(members, members)]
        decay = np.r_[1, np.full(len(members), forgetting**0.5)]
        mean, covariance = decay * mean, np.outer(decay, decay) * covariance
        covariance[1:, 1:] += (1 - forgetting) * prior
        covariance[0, 0] += (1 - forgetting) * intercept * K[row, row]

        q = np.linalg.solve(prior, K[row, members])
        error = K[row, row] - K[row, members] @ q
        extend = np.vstack([np.eye(len(mean)), np.r_[0, q]])
        members, mean, covariance = [*members, row], extend @ mean, extend @ covariance @ extend.T
        covariance[-1, -1] += error

        gain = covariance[0] + covariance[-1]
        variance = gain[0] + gain[-1] + noises[row]
        mean = mean + gain * (y[row] - mean[0] - mean[-1]) / variance
        covariance -= np.outer(gain, gain) / variance

        evicted = len(members) - 1
        if error > tolerance:
            if len(members) <= max_size:
                continue
            inverse = np.linalg.inv(K[np.ix_(members, members)])
            evicted = np.argmin(np.abs(inverse @ mean[1:]) / np.diag(inverse))
        del members[evicted]
        retained = np.delete(np.arange(len(mean)), evicted + 1)
        mean, covariance = mean[retained], covariance[np.ix_(retained, retained)]
    return members, mean[0] + K[:, members] @ np.linalg.solve(K[np.ix_(members, members)], mean[1:])


def predict_then_learn(model, X, y, start):
    """The errors and standard deviations of the predictions from row `start` on."""
    model.partial_fit(X[:start], y[:start])
    predictions = []
    for row in range(start, len(y)):
        predictions.append(model.predict(X[row : row + 1], return_std=True))
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    means, deviations = np.hstack(predictions)
    return means - y[start:], deviations


def compute_mse_decibels(errors):
    return 10 * np.log10(np.mean(np.square(errors)))


def uniform(rows, columns, seed=0):
    return np.random.default_rng(seed).random((rows, columns))


def rbf_pair(a, b):
    return np.exp(-2 * np.sum((a - b) ** 2))


def shared_letters(a, b):
    """A string kernel: the number of letters and of pairs of letters that two words share."""
    return len({*a, *pairwise(a)} & {*b, *pairwise(b)})


def compute_inverse_residual(finder):
    return np.abs(finder.kernel_matrix @ finder.inverse_kernel_matrix - np.eye(len(finder))).max()
