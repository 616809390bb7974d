"""Finds dates that must not become the first or the latest, from which every forecast is made."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

from cyclecast.models.data.timeline import DAY

AHEAD, FUTURE = "dated long after the other rows", "dated in the future"
BEHIND, INCOMPLETE = "dated long before the other rows", "its day is incomplete"
_STRAY = "The date {date} in {place} "
ADVICE = {
    AHEAD: _STRAY + "is long after the others. It is set aside until more days follow it.",
    FUTURE: _STRAY + "is in the future, and is set aside.",
    BEHIND: _STRAY + "is long before the others, and is set aside.",
    INCOMPLETE: "{date} is incomplete: only {count} series have a row. It is set aside until the "
    "rest arrive or a whole day follows, and forecasts start from the day before.",
}
STRAY_GAP, EARLY_GAP = 14 * DAY, 180 * DAY  # the first is longer than any holiday
EDGE = 10  # dates at either end, which may be strays
FEWEST_MISSING, LONGEST_WAIT = 3, 3  # stocks, and dates


def stray_dates(counts: pd.Series) -> pd.Series:
    """The reason for each date that lies apart from the rest, by date.

    `counts` has how many series have a row on each date, in order. Beyond a long gap, a date is
    a stray if it is the only one there, or if hardly any series has it.
    """
    reasons = pd.Series(None, counts.index, object)
    tomorrow = datetime.now(UTC).replace(tzinfo=None) + DAY
    if (future := counts.index > tomorrow).sum() <= min(EDGE, len(counts) / 2):  # else a simulation
        reasons[future] = FUTURE
    reasons[_beyond_a_gap(counts[reasons.isna()], STRAY_GAP)] = AHEAD
    reasons[_beyond_a_gap(counts[reasons.isna()][::-1], EARLY_GAP)] = BEHIND
    return reasons.dropna()


def incomplete_dates(counts: pd.Series) -> pd.Series:
    """The last dates, if a third of the stocks have yet to arrive. After a few, they never will."""
    for waiting in range(min(LONGEST_WAIT, len(counts) - 1), 0, -1):
        whole, most = counts.iloc[-waiting - 1], counts.iloc[-waiting:].max()
        if whole - most >= max(FEWEST_MISSING, whole / 3):
            return pd.Series(INCOMPLETE, counts.index[-waiting:], object)
    return pd.Series(None, counts.index[:0], object)


def _beyond_a_gap(counts: pd.Series, least: pd.Timedelta) -> pd.Index:
    """The last of these dates, which may run either way, that lie past a gap."""
    counts = counts.iloc[-2 * EDGE :]
    gaps = np.abs(np.diff(counts.index))  # after each date
    if len(gaps) < 3:
        return counts.index[:0]
    long = gaps > max(least.to_timedelta64(), 3 * np.quantile(gaps, 0.5, method="lower"))
    for at in np.flatnonzero(long[-EDGE:]) + max(len(gaps) - EDGE, 0):
        lone = long[at:].all() and 2 * (at + 1) > len(counts)
        if lone or 5 * counts.iloc[at + 1 :].max() <= counts.iloc[: at + 1].iloc[-3:].max():
            return counts.index[at + 1 :]
    return counts.index[:0]
