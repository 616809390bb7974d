"""The one-sided Hodrick–Prescott filter.

trend[t] is the last value of the HP fit to rows 0..t. That fit is the Kalman filter of a local
linear trend whose second difference has 1/λ times the noise's variance (Harvey and Jaeger, 1993),
so one pass gives every t.
"""

import math
from functools import lru_cache

import numpy as np
import pandas as pd

DAILY_LAMBDA = 129_600.0
DAILY_WARMUP = 250  # rows after which the filter has forgotten its start, to 1e-4


def one_sided_hp(values: np.ndarray, hp_lambda: float) -> tuple[np.ndarray, np.ndarray]:
    """The trend and its last step, each [T, N]. A column may end in NaN but has no gaps."""
    trend = np.array(values, dtype=float, order="C")
    slope = np.zeros_like(trend)
    if len(trend) > 1:
        slope[1] = trend[1] - trend[0]  # two points are their own trend
    for row, (level_gain, slope_gain) in enumerate(_gains(hp_lambda, len(trend)), start=2):
        expected = trend[row - 1] + slope[row - 1]
        surprise = trend[row] - expected
        trend[row] = expected + level_gain * surprise
        slope[row] = slope[row - 1] + slope_gain * surprise
    return trend, slope


def default_lambda(step: pd.Timedelta, seasonal: bool) -> float:
    """λ by frequency. The filter passes waves longer than about 2π·λ^¼ rows to the trend."""
    days = step / pd.Timedelta(days=1)
    if days < 1 and seasonal:  # five days, which leaves the daily pattern in the cycle
        return max(DAILY_LAMBDA, round((5 / days / (2 * math.pi)) ** 4))
    if days < 5:
        return DAILY_LAMBDA
    return 14_400.0 if days < 28 else 1_600.0 if days < 360 else 100.0


def warmup_rows(hp_lambda: float) -> int:
    return math.ceil(DAILY_WARMUP * (hp_lambda / DAILY_LAMBDA) ** 0.25)


def settled_rows(hp_lambda: float) -> int:
    """After which the filter's start shows only in the twelfth digit."""
    return 3 * warmup_rows(hp_lambda)


@lru_cache(maxsize=4)
def _gains(hp_lambda: float, rows: int) -> list[tuple[float, float]]:
    """Kalman gains from the third row on. They do not depend on the data, so series share them."""
    level, cross, slope = 1.0, 1.0, 2.0  # covariance of (level, slope) after two rows
    shock = 1 / hp_lambda
    gains = []
    for _ in range(rows - 2):
        level, cross, slope = (
            level + 2 * cross + slope + shock,
            cross + slope + shock,
            slope + shock,
        )
        level_gain, slope_gain = level / (level + 1), cross / (level + 1)
        level, cross, slope = level_gain, slope_gain, slope - slope_gain * cross
        gains.append((level_gain, slope_gain))
    return gains
