"""Which bars closed at a price limit: by the vendor's limit prices, or else by A-share rules."""

import numpy as np
import pandas as pd

from cyclecast.models.data.panel import Panel
from cyclecast.models.data.timeline import DAY
from cyclecast.models.evaluation.portfolio import Locks

LIMITS_BEGAN, CHINEXT_WIDENED = pd.Timestamp("1996-12-16"), pd.Timestamp("2020-08-24")
SPECIAL_TREATMENT = 0.05  # the limit of an ST stock, which a bar does not reveal
# A limit price is rounded to the cent: by up to 0.5% of a price of 1 yuan, and 0.25% of 2 yuan.
ROUNDING, SPECIAL_ROUNDING = 0.005, 0.0025
SAME_PRICE = 1e-5  # relative


def find_locks(panel: Panel, bars: pd.DataFrame) -> Locks:
    """`bars` has `series_id, ts, close, high, low, limit_up, limit_down`, NaN where not given.

    Without a limit price, a bar is locked if it closes at its extreme after a move of its board's
    limit, or of an ST stock's. That blocks a few trades that were possible, and so errs safely.
    """
    row = panel.times.get_indexer(bars["ts"])
    bars, row = bars[row >= 0], row[row >= 0]
    column = pd.Index(panel.series).get_indexer(bars["series_id"])
    bars, row, column = bars[column >= 0], row[column >= 0], column[column >= 0]
    days = panel.timeline.local(panel.times).normalize()
    eve = days.searchsorted(days)[row] - 1  # the last bar of the session before
    carried = pd.DataFrame(panel.values).ffill().to_numpy()
    move = np.where(eve >= 0, panel.values[row, column] / carried[eve, column] - 1, np.nan)
    limit = _board_limits(panel, column, days[row])
    close, locks = bars["close"].to_numpy(), []
    for sign, extreme, given in ((1, "high", "limit_up"), (-1, "low", "limit_down")):
        short_of_extreme, short_of_limit = (
            sign * (bars[name].where(bars[name] > 0).to_numpy() / close - 1)
            for name in (extreme, given)
        )
        special = (limit == 0.1) & (np.abs(sign * move - SPECIAL_TREATMENT) <= SPECIAL_ROUNDING)
        inferred = ((sign * move >= limit - ROUNDING) | special) & ~(short_of_extreme > SAME_PRICE)
        locked = np.zeros(panel.values.shape, bool)
        locked[row, column] = np.where(
            np.isnan(short_of_limit), inferred, short_of_limit <= SAME_PRICE
        )
        locks.append(locked)
    return Locks(*locks)


def _board_limits(panel: Panel, column: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """The largest move that each bar's session allowed; infinite where there is no such rule."""

    def listed(pattern: str) -> np.ndarray:
        return np.asarray(pd.Index(panel.series).str.fullmatch(pattern))[column]

    rules = [
        ((days < LIMITS_BEGAN) | (panel.timeline.step > DAY), np.inf),
        (listed(r"\d{6}\.BJ"), 0.3),
        (listed(r"68\d{4}\.SH") | (listed(r"30\d{4}\.SZ") & (days >= CHINEXT_WIDENED)), 0.2),
        (listed(r"\d{6}\.S[HZ]"), 0.1),
    ]
    return np.select([applies for applies, _ in rules], [limit for _, limit in rules], np.inf)
