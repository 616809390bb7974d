"""Trailing statistics of [T, N] arrays, and ranks across each row. NaN is skipped."""

from itertools import pairwise

import numpy as np

WIDE = 200  # columns from which adding whole rows beats NumPy's sums down each column


def lag(cells: np.ndarray, rows: int = 1) -> np.ndarray:
    lagged = np.full(cells.shape, np.nan, cells.dtype)
    lagged[rows:] = cells[:-rows]
    return lagged


def mean(cells: np.ndarray, window: int) -> np.ndarray:
    if window == 1:
        return cells
    seen = np.isfinite(cells)
    total = _trailing_sum(np.where(seen, cells, 0.0), window)
    count = _trailing_sum(seen.astype(np.int32), window)
    return np.divide(total, count, out=np.full(total.shape, np.nan), where=count > 0)


def _trailing_sum(cells: np.ndarray, window: int) -> np.ndarray:
    """Overwrites `cells`."""
    if cells.shape[1] < WIDE:
        cells.cumsum(axis=0, out=cells)
    else:
        for above, row in pairwise(cells):
            row += above
    cells[window:] -= cells[:-window]
    return cells


def std(cells: np.ndarray, window: int) -> np.ndarray:
    variance = mean(cells**2, window) - mean(cells, window) ** 2
    return np.sqrt(variance * (variance > 1e-10))  # less is what the running sums leave behind


def correlation(x: np.ndarray, y: np.ndarray, window: int) -> np.ndarray:
    x, y = x + 0 * y, y + 0 * x  # the rows that have both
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
    if not (missing := np.isnan(cells)).any():
        return cells
    latest = np.maximum.accumulate(np.where(missing, 0, np.arange(len(cells))[:, None]))
    return np.take_along_axis(cells, latest, axis=0)


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def rank(cells: np.ndarray) -> np.ndarray:
    """Each row's ranks, with mean 0 and a variance of about 1."""
    ranks = places(cells.round(9))  # rounding errors break no tie
    return np.sqrt(12) * (ratio(ranks - 0.5, np.isfinite(ranks).sum(axis=1, keepdims=True)) - 0.5)


def places(cells: np.ndarray) -> np.ndarray:
    """Each row's places from 1 up. Ties share their mean place, and NaN keeps none."""
    rows, count = np.arange(len(cells))[:, None], cells.shape[1]
    order = np.where(np.isnan(cells), np.inf, cells).argsort(axis=1)  # NaN sorts slowly
    ordered, place = cells[rows, order], np.arange(1.0, count + 1)
    starts = np.ones((len(cells), count + 1), bool)  # of a run of equal values
    starts[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
    if not starts.all():
        first = np.maximum.accumulate(np.where(starts[:, :-1], place, 0), axis=1)
        last = np.minimum.accumulate(np.where(starts[:, 1:], place, count)[:, ::-1], axis=1)
        place = (first + last[:, ::-1]) / 2
    result = np.empty(cells.shape)
    result[rows, order] = place
    result[np.isnan(cells)] = np.nan
    return result
