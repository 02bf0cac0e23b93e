"""The few statistics that decisions about a table rest on."""

import numpy as np

SIGNIFICANCE = 0.003


def mean_and_deviation(values: np.ndarray) -> tuple[float, float]:
    size = np.abs(values).max() or 1  # keeps the squares inside std from overflowing
    return float(size * np.mean(values / size)), float(size * np.std(values / size))


def ranks(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, so that no outlier decides a test. Ties share a rank, and NaN ranks last."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values))[inverse]


def indicators(codes: np.ndarray, most: int = 10) -> np.ndarray:
    """[rows, values]: whether each row holds each of the commonest values."""
    distinct, counts = np.unique(codes, return_counts=True)
    return (codes[:, None] == distinct[np.argsort(-counts, kind="stable")[:most]]).astype(float)


def groups_differ(groups: np.ndarray, measures: np.ndarray) -> bool:
    """Whether the mean of any column of `measures` differs between groups, by Fisher's F test."""
    from scipy.special import fdtrc  # slow to import, and seldom needed

    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    between_freedom, within_freedom = len(sizes) - 1, len(groups) - len(sizes)
    if min(between_freedom, within_freedom, measures.shape[1]) < 1:
        return False
    means = np.column_stack([np.bincount(group, column) / sizes for column in measures.T])
    between = sizes @ (means - measures.mean(axis=0)) ** 2 / between_freedom
    within = ((measures - means[group]) ** 2).sum(axis=0) / within_freedom
    chances = fdtrc(between_freedom, within_freedom, between / (within + 1e-12))
    return bool(chances.min() < SIGNIFICANCE / measures.shape[1])
