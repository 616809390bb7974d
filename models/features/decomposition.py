"""Trend, cycle, volatility and z of every series, each on its own observed rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cyclecast.models.data.panel import Kind
from cyclecast.models.features import rolling
from cyclecast.models.features import trend as hp

PRICE_SIGMA_FLOOR = 1e-4  # of log returns; a flat stretch must not divide by zero
SERIES_SIGMA_FLOOR = 0.1  # of the mean absolute step so far; rain is flat for days


@dataclass(frozen=True)
class Features:
    """Each is [T, N], and NaN where the series was not observed. Prices are in logs."""

    trend: np.ndarray
    slope: np.ndarray
    cycle: np.ndarray
    sigma: np.ndarray  # NaN until a full window of steps has been seen

    @property
    def z(self) -> np.ndarray:
        return self.cycle / self.sigma


def compute_features(values: np.ndarray, kind: Kind, hp_lambda: float, window: int) -> Features:
    observed = np.isfinite(values)
    levels = np.log(values) if kind == "prices" else values
    # Closing each column's gaps lets all series share one pass; a suspension takes no time.
    count = values.shape[1]
    cell = (observed.cumsum(axis=0) - 1) * count + np.arange(count)
    packed = np.full(values.shape, np.nan)
    packed.put(cell[observed], levels[observed])

    def unpack(rows: np.ndarray) -> np.ndarray:
        return np.where(observed, rows.take(cell), np.nan)

    trend, slope = map(unpack, hp.one_sided_hp(packed, hp_lambda))
    return Features(trend, slope, levels - trend, unpack(trailing_sigma(packed, kind, window)))


def trailing_sigma(levels: np.ndarray, kind: Kind, window: int) -> np.ndarray:
    """The sample standard deviation of the last `window` steps up to each row, floored."""
    if kind == "prices":  # returns are all of one size, so running sums lose no digits
        sigma = rolling.std(levels - rolling.lag(levels), window) * np.sqrt(window / (window - 1))
        sigma[:window] = np.nan
        return np.where(np.isnan(levels), np.nan, np.maximum(sigma, PRICE_SIGMA_FLOOR))
    steps = pd.DataFrame(levels).diff()
    sigma = steps.rolling(window).std().to_numpy()
    usual = steps.abs().expanding().mean().to_numpy()
    return np.maximum(sigma, np.where(usual > 0, SERIES_SIGMA_FLOOR * usual, 1.0))
