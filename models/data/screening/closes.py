"""Finds closes that are too far from the one before to be a real move."""

import math
from collections.abc import Sequence

import numpy as np

from cyclecast.models.data.screening.verdicts import Pace, Reason, pace_of
from cyclecast.models.data.timeline import Timeline

SESSIONS = Timeline(frequency="B")
LIMITED = (".SH", ".SZ", ".BJ")  # exchanges with a daily price limit
# Log returns.
LIMIT = 0.4  # a session's, just past Beijing's fall of 30%
FAR = 1.8  # six times: short of a slipped decimal point, and past nearly every crash
FARTHEST = 3.9  # fifty times, for a price that is still being found
VIOLENT, AFTERSHOCK = 0.3, 4  # a move past the first may be followed by so many times itself
FIRST_ROWS, RECENT_MOVES = 5, 5
LONG_SUSPENSION = 10  # sessions
SERIES_AT_ONCE = 64


def screen_prices(
    values: np.ndarray, timeline: Timeline = SESSIONS, series: Sequence[str] = ()
) -> np.ndarray:
    """Each cell's `Reason`, as int8 [T, N]. `values` holds adjusted closes, and NaN without one.

    Given the names of the `series`, A-shares are held to their price limits.
    """
    reasons, pace = np.zeros(values.shape, np.int8), pace_of(timeline)
    limited = [name.endswith(LIMITED) for name in series] or [False] * values.shape[1]
    for column in _restless(values, np.where(limited, LIMIT, FAR)):
        rows = np.flatnonzero(values[:, column] > 0)
        masked = _walk(np.log(values[rows, column]), rows, pace, limited[column])
        reasons[rows[masked], column] = Reason.JUMP
    return reasons


def _restless(values: np.ndarray, least: np.ndarray) -> list[int]:
    """The series with a move beyond their `least` bound. Most have none."""
    found = []
    for first in range(0, values.shape[1], SERIES_AT_ONCE):
        group = np.ascontiguousarray(values[:, first : first + SERIES_AT_ONCE].T)
        column = np.nonzero(group > 0)[0]
        moves = np.abs(np.diff(np.log(group[group > 0])))
        far = (moves > least[first + column[1:]]) & (column[1:] == column[:-1])
        found += (first + np.unique(column[1:][far])).tolist()
    return found


def _walk(prices: np.ndarray, rows: np.ndarray, pace: Pace, limited: bool) -> list[int]:
    """The places of the suspect ones among one series' log `prices`, which lie at `rows`."""
    trusted = np.ones(len(prices), bool)
    former, changed_at = np.nan, 0  # the price before the last change that was believed
    at = 0
    for start in np.flatnonzero(np.abs(np.diff(prices)) > (LIMIT if limited else FAR)) + 1:
        if start <= at:
            continue
        recent = prices[changed_at:start][trusted[changed_at:start]][-RECENT_MOVES - 1 :]
        move = np.abs(np.diff(recent)).max(initial=0)
        least = AFTERSHOCK * move if move > VIOLENT else 0
        if start <= FIRST_ROWS or rows[start] - rows[start - 1] > LONG_SUSPENSION * pace.day:
            least = max(least, FARTHEST)
        for at in range(start, len(prices)):
            sessions = math.ceil((rows[at] - rows[start - 1]) / pace.day)
            bound = min(LIMIT * sessions, FAR) if limited else FAR
            if abs(prices[at] - recent[-1]) <= max(bound, least):
                break
            back = at - changed_at <= pace.memory and abs(prices[at] - former) <= LIMIT
            if back or at - start == pace.patience:
                former, changed_at = np.nan if back else recent[-1], at
                break
            trusted[at] = False
    return np.flatnonzero(~trusted).tolist()
