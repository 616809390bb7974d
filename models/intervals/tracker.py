"""Keeps a calibration true as outcomes arrive."""

from dataclasses import replace

import numpy as np

from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.intervals.calibration import (
    MISS_RATES,
    Calibration,
    spread,
    stretched,
    watched_steps,
)
from cyclecast.models.targets.target import ErrorScale
from cyclecast.models.windows.inputs import Inputs

RATE = 0.01  # change in a band's log width, for each unit by which its miss rate is off
CROWD = 9  # outcomes of one date move together, so more than these say little more
SLOW_FROM = 5  # further steps overlap so much that each outcome says less
MOST_STRETCH = 4.0


class Tracker:
    """Carries a calibration forward. Each band widens when it is missed too often, and narrows
    when too seldom. An outcome waits until the tracker reaches the row on which it matures.
    """

    def __init__(self, start: Calibration, inputs: Inputs, scale: ErrorScale) -> None:
        self._scale = scale
        self._start, self._inputs, self._stretch = start, inputs, start.stretch
        self.row = self._first_row = int(inputs.times.searchsorted(start.through, "right")) - 1
        self._steps = watched_steps(inputs.design.horizon)
        self._offsets = start.offsets[:, self._steps - 1]
        # A ring of scaled errors, by the row on which they mature.
        shape = inputs.design.horizon, len(inputs.series), len(self._steps)
        self._waiting = np.full(shape, np.nan)

    @property
    def state(self) -> Calibration:
        if self.row == self._first_row:
            return self._start
        return replace(self._start, stretch=self._stretch, through=self._inputs.times[self.row])

    def follow(self, block: Forecasts) -> Forecasts:
        """The forecasts with intervals, each from the state at its own origin."""
        errors, stretches = self._scale.errors(block)[..., self._steps - 1], []
        for origin, own in zip(self._inputs.times.get_indexer(block.origins), errors, strict=True):
            self.advance(origin)
            stretches.append(self._stretch)
            unseen = np.flatnonzero(origin + self._steps > self.row)
            slots = (origin + self._steps[unseen]) % len(self._waiting)
            self._waiting[slots, :, unseen] = own.T[unseen]
        return self._scale.with_intervals(block, spread(self._start.offsets, np.stack(stretches)))

    def advance(self, row: int) -> None:
        """Learn from the outcomes that have matured by this row."""
        for due in range(self.row + 1, min(row, self.row + len(self._waiting)) + 1):
            errors = self._waiting[due % len(self._waiting)]
            self._learn(errors.reshape(len(self._stretch), -1, len(self._steps)))
            errors[:] = np.nan
        self.row = max(self.row, row)

    def _learn(self, errors: np.ndarray) -> None:
        """`errors` is [S, the series that share a state, watched steps]."""
        bounds = stretched(self._offsets, self._stretch)[:, None]
        missed = (errors[..., None] < bounds[..., [1, 0]]) | (errors[..., None] > bounds[..., 3:])
        count = np.isfinite(errors).sum(axis=1)[..., None]
        excess = missed.sum(axis=1) / np.maximum(count, 1) - MISS_RATES
        worth = np.minimum(count, CROWD) * np.minimum(SLOW_FROM / self._steps, 1)[:, None]
        stretch = self._stretch + RATE * np.sqrt(worth) * excess
        self._stretch = stretch.clip(-MOST_STRETCH, MOST_STRETCH)
