"""Finds spikes, drops to zero and stuck readings in regular series.

Sizes are logarithms of absolute values, so units do not matter. Each rule reads sums over the rows
just before a cell. Arrays are [series, rows] here, and [rows, series] outside.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cyclecast.models.data.screening.sums import ago, ahead, between, latest, streaks, totals_of
from cyclecast.models.data.screening.verdicts import Pace, Reason, pace_of
from cyclecast.models.data.timeline import Timeline

# The columns of a summary: the largest size, how many readings were trusted, and averages per row.
USUAL = (
    *("top", "trusted", "read", "sized", "size", "deviation"),
    *("dropped", "middling", "pairs", "sticking"),
)
CELLS_AT_ONCE = 50_000  # which fit the processor's cache
MOST_PASSES = 12

ENOUGH = 24  # readings, to know a series
HABIT = 0.05  # what a series does on more of its rows is no fault
STEADY = 0.2  # a mean deviation of the sizes from their level
FEWEST_REPEATS, FEWEST_LOWS = 4, 6
# Differences of sizes. None is the logarithm of a whole number, at which counts would tie.
TWICE, THRICE, FIVEFOLD, EIGHTFOLD, THIRTYFOLD, FIFTYFOLD = 0.7, 1.1, 1.6, 2.1, 3.4, 3.9


def screen_readings(
    values: np.ndarray, timeline: Timeline, usual: np.ndarray | None = None
) -> np.ndarray:
    """Each cell's `Reason`, as int8 [T, N]. `values` is NaN where nothing was read.

    `usual` [N, len(USUAL)] stands in for the rows before a short history. It comes from
    `usual_of`, and has a row of NaN for a series that was not there.
    """
    reasons = np.zeros(values.shape, np.int8)
    for columns, group in _groups(values):
        before = None if usual is None else np.asarray(usual, float)[columns]
        reasons[:, columns] = _settle(group, pace_of(timeline), before).reasons.T
    return reasons


def usual_of(values: np.ndarray, timeline: Timeline) -> np.ndarray:
    """What these rows [T, N] say is usual, as [N, len(USUAL)].

    It has seen all of them, so it serves only forecasts from their last row on.
    """
    usual, pace = np.full((values.shape[1], len(USUAL)), np.nan), pace_of(timeline)
    for columns, group in _groups(values):
        summary = _Judge(group, pace, None, _settle(group, pace, None)).summary
        usual[columns] = np.stack([summary[name] for name in USUAL], axis=1)
    return usual


@dataclass
class _Doubts:
    reasons: np.ndarray
    strange: np.ndarray  # the spikes, and those that would be spikes had they not lasted


def _groups(values: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    rows, series = values.shape
    width = max(CELLS_AT_ONCE // max(rows, 1), 1)
    for first in range(0, series if rows else 0, width):
        columns = slice(first, first + width)
        yield columns, np.ascontiguousarray(values[:, columns].T, dtype=float)


def _settle(values: np.ndarray, pace: Pace, usual: np.ndarray | None) -> _Doubts:
    """Judge again without what was masked, until no verdict changes.

    That gives what a walk from row to row would, since a verdict depends only on earlier ones.
    """
    first = _Judge(values, pace, usual, None)
    doubts = first.doubts()
    at = np.flatnonzero((doubts.strange | (doubts.reasons > 0) | first.unlearnt).any(axis=1))
    for _ in range(MOST_PASSES - 1):
        if not len(at):
            break
        old = _Doubts(doubts.reasons[at], doubts.strange[at])
        new = _Judge(values[at], pace, None if usual is None else usual[at], old).doubts()
        doubts.reasons[at], doubts.strange[at] = new.reasons, new.strange
        at = at[((new.reasons != old.reasons) | (new.strange != old.strange)).any(axis=1)]
    return doubts


class _Judge:
    """One pass over some series, given the doubts of the pass before."""

    def __init__(
        self, values: np.ndarray, pace: Pace, usual: np.ndarray | None, earlier: _Doubts | None
    ) -> None:
        self.pace, self.earlier = pace, earlier
        self.usual = {} if usual is None else dict(zip(USUAL, usual.T[..., None], strict=True))
        self.summary: dict[str, np.ndarray] = {}  # each figure of USUAL, after the last row
        self.read, self.zero = np.isfinite(values), values == 0
        self.sized = self.read & ~self.zero
        self.size = np.log(np.abs(np.where(self.sized, values, 1.0)))
        self.trusted = self.sized if earlier is None else self.sized & (earlier.reasons == 0)

        self.readings = self._lately("read", self.read)
        self.count = self._lately("sized", self.trusted)
        level = self._lately("size", self.size * self.trusted) / np.maximum(self.count, 1)
        self.height = (self.size - level) * (self.sized & (self.count >= 1))
        away = np.minimum(np.abs(self.height), 1) * self.trusted
        self.deviation = self._lately("deviation", away) / np.maximum(self.count, 1)
        self.known = self.readings >= max(ENOUGH, pace.cycle if pace.anniversaries else 0)

        before = ago(values if self.read.all() else latest(values, self.read), 1, np.nan)
        self.repeats = streaks(values == before, self.read)
        self.pairs = self._lately("pairs", self.repeats == 1) / np.maximum(self.readings, 1)
        self.sticks = self._habit("sticking", (self.repeats >= FEWEST_REPEATS - 1) & self.sized)
        self.dropped = self.zero | (self.height < -THIRTYFOLD)
        self.often_zero = self._habit("dropped", self.dropped)
        self.middling = self._lately("middling", (self.height < -FIVEFOLD) & ~self.dropped)

        # How far above the level a reading is high: less far in a series that varies little.
        self.bar = np.clip(15 * self.deviation, EIGHTFOLD, THIRTYFOLD)
        self.bar[self.often_zero | self.sticks | (self.count < ENOUGH)] = THIRTYFOLD
        self.high = (self.count < 3) | (self.height > self.bar)
        self._learn_top()

    def doubts(self) -> _Doubts:
        reasons = np.zeros(self.size.shape, np.int8)
        strange, drops = self._strange(), self._drops()
        stuck = self._stuck() & ~strange & ~drops
        if strange.any():
            believed = self._real(strange, self.sized) & self._alike(strange)
            reasons[strange & ~believed] = Reason.SPIKE
        if drops.any():
            holiday = np.any([ago(drops, rows) for rows in self.pace.anniversaries], axis=0)
            reasons[drops & ~self._real(drops, self.read) & ~holiday] = Reason.DROP
        if stuck.any():
            reasons[stuck & ~self._real(stuck, self.read)] = Reason.STUCK
        return _Doubts(reasons, strange)

    def _learn_top(self) -> None:
        """The largest size so far, learnt a day late, and not within a day of a strange reading.

        A faulty morning would otherwise prepare the way for its noon. The first pass does not
        know which are strange, and learns from no high reading.
        """
        day, totals = self.pace.day, totals_of(self.trusted)
        earlier = np.nan_to_num(self.usual.get("trusted", 0))
        experienced = ago(totals[:, 1:], day) + earlier >= ENOUGH
        teaches = self.trusted & ~self.high
        if self.earlier is not None:
            strange = totals_of(self.earlier.strange)
            near = between(strange, day, 0) + ahead(strange, day - 1) > 0
            teaches = (teaches | self.trusted & experienced) & ~near
        top = np.maximum.accumulate(np.where(teaches, self.size, -np.inf), axis=1)
        self.unlearnt = self.trusted & experienced & (self.size > top)
        self.top = np.fmax(ago(top, day, -np.inf), self.usual.get("top", -np.inf))
        self.mature = experienced & np.isfinite(self.top)
        self.summary["top"] = np.where(np.isfinite(top[:, -1]), top[:, -1], np.nan)
        self.summary["trusted"] = totals[:, -1]

    def _strange(self) -> np.ndarray:
        """Far above both the level and the top, or well above the top within a day of that."""
        above = self.size - self.top
        far = self.high & (above > self.bar - THRICE)
        # One real spike in its past must not blind us to a steady series' day of other units.
        far |= (self.height > FIFTYFOLD) & (self.deviation < 2 * STEADY) & (above > 0.01)
        if not self.mature.all():
            young = (self.count >= 3) & (self.height > FIFTYFOLD + 10 * self.deviation**2)
            far = np.where(self.mature, far, young)
        far &= self.sized
        if not far.any():
            return far
        shaken = between(totals_of(far), self.pace.day, 1) > 0
        return far | self.sized & self.mature & shaken & (above > TWICE) & (self.height > THRICE)

    def _drops(self) -> np.ndarray:
        """At or near zero: at once in a series that keeps far from it, else after some rows."""
        rare = self.dropped & self.known & ~self.often_zero & ~self.sticks
        if not rare.any():
            return rare
        # Real values glide to zero, and a fault falls there from an ordinary reading.
        sudden = latest(self.height > -0.5 - 2 * self.deviation, self.read & ~self.dropped)
        # Many rows may vary more. A small count often repeats, and zero is just one step lower.
        bound = STEADY + np.where(self.pairs < 0.03, self.readings / 800, 0)
        keeps_away = (200 * self.middling <= self.readings) & (self.deviation < bound)
        stays = streaks(self.dropped, self.read) >= max(FEWEST_LOWS, self.pace.day // 4)
        return rare & (keeps_away & (sudden | self.zero) | sudden & stays)

    def _stuck(self) -> np.ndarray:
        """The more often a series repeats itself by chance, the more repeats it takes."""
        long = self.repeats > max(FEWEST_REPEATS, self.pace.day // 12) - 0.5 + 100 * self.pairs
        full = self.size > self.top - 0.01  # a sensor or a plant may well stay at its limit
        return long & self.sized & self.known & ~self.sticks & ~full

    def _real(self, odd: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Where something `odd` has lasted, or came at the same time in the last two cycles."""
        patience, cycle, totals = self.pace.patience, self.pace.cycle, totals_of(odd)
        began_long_ago = between(totals, 2 * patience, patience) > 0
        goes_on = 3 * between(totals, patience - 1, 1) > between(totals_of(among), patience - 1, 1)
        return began_long_ago & goes_on | ago(odd, cycle) & ago(odd, 2 * cycle)

    def _alike(self, strange: np.ndarray) -> np.ndarray:
        """Where a reading is no spike among the strange ones before it."""
        memory = self.pace.memory
        count = between(totals_of(strange), memory, 1)
        level = between(totals_of(self.size * strange), memory, 1) / np.maximum(count, 1)
        return self.size - level < THIRTYFOLD

    def _habit(self, name: str, cells: np.ndarray) -> np.ndarray:
        """Where these cells were common, before any change that may be under way."""
        skip = self.pace.patience
        readings = ago(self.readings, skip, self.readings[:, :1])
        return self._lately(name, cells, skip) > HABIT * readings

    def _lately(self, name: str, cells: np.ndarray, skip: int = 0) -> np.ndarray:
        """The sum over a memory's length of rows, up to `skip` rows before the previous one."""
        memory, rows, totals = self.pace.memory, cells.shape[1], totals_of(cells)
        self.summary[name] = (totals[:, -1] - totals[:, max(rows - memory, 0)]) / memory
        sums = between(totals, memory + skip, 1 + skip)
        if not self.usual:
            return sums
        unseen = np.clip(memory + skip - np.arange(rows), 0, memory)
        return sums + np.nan_to_num(self.usual[name]) * unseen
