"""Sums and look-backs along the rows of [series, rows] arrays."""

import numpy as np


def totals_of(cells: np.ndarray) -> np.ndarray:
    """[n, T + 1]: the sum of all the rows before each."""
    kind = np.int32 if cells.dtype == bool else float
    totals = np.zeros((len(cells), cells.shape[1] + 1), kind)
    np.cumsum(cells, axis=1, dtype=kind, out=totals[:, 1:])
    return totals


def between(totals: np.ndarray, far: int, near: int) -> np.ndarray:
    """The sum over the rows from `far` to `near` rows back."""
    return ago(totals[:, 1:], near) - ago(totals[:, :-1], far)


def ahead(totals: np.ndarray, rows: int) -> np.ndarray:
    """The sum over so many of the following rows."""
    last = totals.shape[1] - 1
    return totals[:, np.minimum(np.arange(1, last + 1) + rows, last)] - totals[:, 1:]


def ago(cells: np.ndarray, rows: int, before: float | np.ndarray = 0) -> np.ndarray:
    """The cell so many rows back, or `before` where there is none."""
    shifted = np.empty_like(cells)
    shifted[:, :rows] = before
    shifted[:, rows:] = cells[:, : max(cells.shape[1] - rows, 0)]
    return shifted


def latest(cells: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The last cell `among` those up to each row, or else the first of all."""
    rows = np.maximum.accumulate(among * np.arange(cells.shape[1]), axis=1)
    return np.take_along_axis(cells, rows, axis=1)


def streaks(cells: np.ndarray, among: np.ndarray) -> np.ndarray:
    """How many cells in a row are true, `among` those that count. The others break no streak."""
    total = np.cumsum(cells, axis=1, dtype=np.int32)
    return (total - np.maximum.accumulate(total * (among & ~cells), axis=1)) * among
