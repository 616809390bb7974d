"""The rest of a price bar, in a form that no adjustment can change."""

from collections.abc import Mapping

import numpy as np

PRICES, ACTIVITY = ("open", "high", "low"), ("amount", "volume")
COLUMNS = (*PRICES, *ACTIVITY)
SLACK = 1.002  # vendors round adjusted prices
COVERAGE = 0.8  # of the training rows, for a column to be used

Bars = dict[str, np.ndarray]  # each [T, N] float32, NaN where unknown


def lay_out(
    columns: Mapping[str, np.ndarray],
    close: np.ndarray,
    at: tuple[np.ndarray, np.ndarray],
    shape: tuple[int, ...],
) -> Bars:
    """Put rows into their cells `at`. Open, high and low become multiples of the close.

    A bar that does not hold its own open and close is unknown: it may be adjusted otherwise than
    the close, and their ratio would then reveal later dividends.
    """
    rows = {name: columns[name] for name in ACTIVITY if name in columns}
    if all(name in columns for name in PRICES):
        close = np.where(close > 0, close, np.nan)
        opening, high, low = parts = [columns[name] / close for name in PRICES]
        broken = ~(
            (np.maximum(opening, 1) <= high * SLACK) & (np.minimum(opening, 1) * SLACK >= low)
        )
        for name, cells in zip(PRICES, parts, strict=True):
            cells[broken] = np.nan
            rows[name] = cells
    bars, places = {}, np.ravel_multi_index(at, shape)
    for name, cells in rows.items():
        cells = cells.astype(np.float32)
        cells[~(np.isfinite(cells) & (cells > 0))] = np.nan
        if not np.isnan(cells).all():
            bars[name] = np.full(shape, np.nan, np.float32)
            bars[name].put(places, cells)
    return bars


def usable(bars: Bars, training: np.ndarray) -> tuple[str, ...]:
    """The columns that cover the `training` cells [T', N]. Amount is preferred to volume."""
    covered = [
        name
        for name, cells in bars.items()
        if np.isfinite(cells[: len(training)][training]).mean() >= COVERAGE
    ]
    prices = PRICES if set(PRICES) <= set(covered) else ()
    return (*prices, *[name for name in ACTIVITY if name in covered][:1])
