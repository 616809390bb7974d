"""How large each series' next errors will be, up to a constant that calibration supplies."""

from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cyclecast.models.data.bars import Bars
from cyclecast.models.data.design import Design
from cyclecast.models.features.decomposition import PRICE_SIGMA_FLOOR

LONGEST_MEMORY = 250  # changes
SPEEDS = {4: 0.2, 16: 0.45, 80: 0.35}  # half-life in rows: weight of that mean absolute change
TREND_HALF_LIFE = 10
RISE, FALL = 0.25, 0.4  # a price that has run is about to move more, above all if it fell
# Below 1, because a calm or a wild spell partly gives way to the usual.
PRICE_POWER, SERIES_POWER = 0.9, 0.7
SURGE_POWER = 0.4  # a stir in the whole market lasts longer than a stir in one stock
RANGE_OVER_CHANGE = 2.0  # stands in for a bar that is unknown
SERIES_FLOOR = 0.01  # of the training deviation; rain is flat for days


class Volatility:
    """Reads only changes and bars within the declared history, and no price level."""

    def __init__(self, design: Design, values: np.ndarray, bars: Bars) -> None:
        """`values` is [T, N], NaN where nothing was observed."""
        self.prices = design.kind == "prices"
        self._bars = bars if "high" in design.bars else {}
        self._memory = memory = min(design.history - 1, LONGEST_MEMORY)
        # The tape holds each series' rows end to end. A suspension takes no time; a gap does.
        if self.prices:
            self._on_tape, levels = np.isfinite(values), np.log(values)
        else:
            self._on_tape, levels = np.ones(values.shape, bool), values / design.series.std
        counts = self._on_tape.sum(axis=0)
        changes = np.diff(np.concatenate([np.full(memory + 1, np.nan), levels.T[self._on_tape.T]]))
        self._changes = changes.astype(np.float32)
        self._windows = sliding_window_view(self._changes, memory)
        self._window_of = (counts.cumsum() - counts + self._on_tape.cumsum(axis=0)).astype(np.int32)
        self._speeds = np.stack([_decay(half_life, memory) for half_life in SPEEDS], axis=1)
        self._size = self._speeds @ list(SPEEDS.values())
        self._trend = _decay(TREND_HALF_LIFE, memory)

    def at(self, row: int, market: np.ndarray | None = None) -> np.ndarray:
        """[N], meaningful for the series that can be forecast from this row.

        `market` [N] marks the stocks of a model that reads bars and the whole cross-section
        anyway. Without it, a series' own closes are all that count.
        """
        changes = self._windows[self._window_of[row]]
        if not self.prices:
            seen = np.maximum(np.isfinite(changes) @ self._size, 1e-12)
            size = np.nan_to_num(np.abs(changes)) @ self._size / seen
            return (size + SERIES_FLOOR) ** SERIES_POWER
        trend = changes @ self._trend
        size = np.abs(changes) @ self._size + np.maximum(RISE * trend, -FALL * trend)
        size += PRICE_SIGMA_FLOOR
        if market is None:
            return size**PRICE_POWER
        ranges = self._ranges[self._window_of[row]] @ self._speeds + PRICE_SIGMA_FLOOR  # [N, 3]
        surge = np.median(ranges[market, 0] / ranges[market, -1])
        return (size * (ranges @ list(SPEEDS.values()))) ** (PRICE_POWER / 2) * surge**SURGE_POWER

    @cached_property
    def _ranges(self) -> np.ndarray:
        """Windows of each day's log range, like those of the changes."""
        ranges = RANGE_OVER_CHANGE * np.abs(self._changes)
        if {"high", "low"} <= self._bars.keys():
            known = np.log(self._bars["high"] / self._bars["low"]).T[self._on_tape.T]
            np.copyto(ranges[self._memory :], known, where=np.isfinite(known))
        return sliding_window_view(ranges, self._memory)


@cache
def _decay(half_life: float, length: int) -> np.ndarray:
    """Exponential weights that sum to 1, oldest first."""
    weights = 0.5 ** (np.arange(length)[::-1] / half_life)
    return weights / weights.sum()
