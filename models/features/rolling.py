"""Trailing statistics of [T, N] arrays, and ranks across each row. NaN is skipped."""

import bottleneck
import numpy as np


def lag(cells: np.ndarray, rows: int = 1) -> np.ndarray:
    lagged = np.full(cells.shape, np.nan, cells.dtype)
    lagged[rows:] = cells[:-rows]
    return lagged


def mean(cells: np.ndarray, window: int) -> np.ndarray:
    if window == 1:
        return cells
    return bottleneck.move_mean(cells, min(window, len(cells)), min_count=1, axis=0)


def std(cells: np.ndarray, window: int) -> np.ndarray:
    """From sums, which on the factors' binary grid do not depend on where the rows start."""
    variance = mean(cells**2, window) - mean(cells, window) ** 2
    variance[variance <= 1e-10] = 0  # what the running sums leave behind
    return np.sqrt(variance)


def correlation(x: np.ndarray, y: np.ndarray, window: int) -> np.ndarray:
    both = np.isfinite(x) & np.isfinite(y)
    x, y = np.where(both, x, np.nan), np.where(both, y, np.nan)
    covariance = mean(x * y, window) - mean(x, window) * mean(y, window)
    return ratio(covariance, std(x, window) * std(y, window))


def highest(cells: np.ndarray, window: int) -> np.ndarray:
    """Each pass joins two spans that touch or overlap, so it takes log₂(window) passes."""
    best, span = cells.copy(), 1
    while span < window:
        shift = min(span, window - span)
        best[shift:] = np.fmax(best[shift:], best[:-shift])
        span += shift
    return best


def carried_forward(cells: np.ndarray) -> np.ndarray:
    return bottleneck.push(cells, axis=0)


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def rank(cells: np.ndarray) -> np.ndarray:
    """Each row's ranks, with mean 0 and a variance of about 1."""
    return np.sqrt(12) * (_percentiles(cells) - 0.5)


def normal_ranks(cells: np.ndarray) -> np.ndarray:
    """Each row in the same order, with the shape of a standard normal distribution."""
    from scipy.special import ndtri  # which commands that only read need not wait for

    return ndtri(_percentiles(cells))


def _percentiles(cells: np.ndarray) -> np.ndarray:
    ranks = places(cells.round(9))  # rounding errors break no tie
    return ratio(ranks - 0.5, np.isfinite(ranks).sum(axis=1, keepdims=True))


def places(cells: np.ndarray) -> np.ndarray:
    """Each row's places from 1 up. Ties share their mean place, and NaN keeps none."""
    # NumPy sorts three times as fast without any NaN, so each goes last as an infinity.
    missing, largest = np.isnan(cells), np.finfo(cells.dtype).max
    ranks = bottleneck.rankdata(np.where(missing, np.inf, np.minimum(cells, largest)), axis=1)
    ranks[missing] = np.nan
    return ranks
