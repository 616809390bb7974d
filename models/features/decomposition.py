"""Trend, cycle, volatility and z of every series, each on its own observed rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cyclecast.models.data.panel import Features
from cyclecast.models.features import rolling
from cyclecast.models.features import trend as hp

PRICE_SIGMA_FLOOR = 1e-4  # of log returns; a flat stretch must not divide by zero
SERIES_SIGMA_FLOOR = 0.1  # of the mean absolute step so far; rain is flat for days


def decompose(
    levels: np.ndarray, hp_lambda: float, sigma: Callable[[np.ndarray], np.ndarray]
) -> Features:
    """`sigma` gives the trailing σ of levels that have no gaps."""
    observed = np.isfinite(levels)
    # Closing each column's gaps lets all series share one pass; a suspension takes no time.
    count = levels.shape[1]
    cell = (observed.cumsum(axis=0) - 1) * count + np.arange(count)
    packed = np.full(levels.shape, np.nan)
    packed.put(cell[observed], levels[observed])

    def unpack(rows: np.ndarray) -> np.ndarray:
        return np.where(observed, rows.take(cell), np.nan)

    trend, slope = map(unpack, hp.one_sided_hp(packed, hp_lambda))
    return Features(trend, slope, levels - trend, unpack(sigma(packed)))


def price_sigma(levels: np.ndarray, window: int) -> np.ndarray:
    """The sample standard deviation of the last `window` log returns up to each row, floored."""
    sigma = rolling.std(levels - rolling.lag(levels), window) * np.sqrt(window / (window - 1))
    sigma[:window] = np.nan
    return np.where(np.isnan(levels), np.nan, np.maximum(sigma, PRICE_SIGMA_FLOOR))


def series_sigma(levels: np.ndarray, window: int) -> np.ndarray:
    """The same of steps of any size, in which running sums would lose digits."""
    steps = pd.DataFrame(levels).diff()
    sigma = steps.rolling(window).std().to_numpy()
    usual = steps.abs().expanding().mean().to_numpy()
    return np.maximum(sigma, np.where(usual > 0, SERIES_SIGMA_FLOOR * usual, 1.0))
