"""Intervals: the quantiles of held-out errors, scaled by volatility and stretched by outcomes."""

import warnings
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cyclecast.models.data.forecasts import LEVELS, Forecasts
from cyclecast.models.data.panel import Kind
from cyclecast.models.inputs import Inputs

MISS_RATES = np.array([0.5, 0.1])  # of the inner band, q25 to q75, and the outer, q05 to q95
BAND_OF_LEVEL = [1, 0, 0, 0, 1]
MOST_WATCHED = 8  # steps whose outcomes are followed; those between are interpolated
RATE = 0.01  # change in a band's log width, for each unit by which its miss rate is off
CROWD = 9  # outcomes of one date move together, so more than these say little more
SLOW_FROM = 5  # further steps overlap so much that each outcome says less
MOST_STRETCH = 4.0


@dataclass(frozen=True)
class Calibration:
    """Dated state. S is 1 for stocks, which share it, and N for series."""

    offsets: np.ndarray  # [S, H, 5] quantiles of the scaled error
    stretch: np.ndarray  # [S, watched steps, 2] the log of a factor on each band's width
    through: pd.Timestamp  # the last row whose outcomes it has seen

    @classmethod
    def from_errors(cls, errors: np.ndarray, kind: Kind, through: pd.Timestamp) -> Self:
        """From scaled errors [O, N, H]. A step with no outcome gets no interval.

        Series share a shape at each step, and each has a size of its own. Stocks share both, and
        theirs is symmetric: the market's drift over the held-out dates would not last.
        """
        horizon, size = errors.shape[-1], np.ones(1)
        if kind == "series":
            count = np.isfinite(errors).sum(axis=(0, 2))
            size = np.nansum(np.abs(errors), axis=(0, 2)) / np.maximum(count, 1)
            size = np.maximum(np.where(count > 0, size, size.max()), 1e-12)
        pooled = (errors / size[:, None]).reshape(-1, horizon)
        if kind == "prices":
            pooled = np.vstack([pooled, -pooled])
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            shape = np.nanquantile(pooled, list(LEVELS.values()), axis=0).T  # [H, 5]
        stretch = np.zeros((len(size), len(watched_steps(horizon)), len(MISS_RATES)))
        return cls(size[:, None, None] * shape, stretch, through)

    def tensors(self) -> dict[str, Tensor]:
        parts = self.offsets, self.stretch, np.array([self.through], "M8[us]").view(np.int64)
        return {
            f"calibration.{name}": torch.tensor(part).contiguous()
            for name, part in zip(("offsets", "stretch", "through"), parts, strict=True)
        }

    @classmethod
    def pop_from(cls, tensors: dict[str, Tensor]) -> Self | None:
        if "calibration.offsets" not in tensors:
            return None
        offsets, stretch, through = (
            tensors.pop(f"calibration.{name}").numpy() for name in ("offsets", "stretch", "through")
        )
        return cls(offsets, stretch, pd.Timestamp(through.view("M8[us]")[0]))

    def apply(self, block: Forecasts, inputs: Inputs) -> Forecasts:
        """The forecasts with intervals, all from this one state."""
        return _with_intervals(block, _unit(block, inputs), self.offsets, self.stretch[None])


class Tracker:
    """Carries a calibration forward. Each band widens when it is missed too often, and narrows
    when too seldom. An outcome waits until the tracker reaches the row on which it matures.
    """

    def __init__(self, start: Calibration, inputs: Inputs) -> None:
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
        unit, stretches = _unit(block, self._inputs), []
        errors = _scaled(block, unit)[..., self._steps - 1]
        for origin, own in zip(self._inputs.times.get_indexer(block.origins), errors, strict=True):
            self.advance(origin)
            stretches.append(self._stretch)
            unseen = np.flatnonzero(origin + self._steps > self.row)
            slots = (origin + self._steps[unseen]) % len(self._waiting)
            self._waiting[slots, :, unseen] = own.T[unseen]
        return _with_intervals(block, unit, self._start.offsets, np.stack(stretches))

    def advance(self, row: int) -> None:
        """Learn from the outcomes that have matured by this row."""
        for due in range(self.row + 1, min(row, self.row + len(self._waiting)) + 1):
            errors = self._waiting[due % len(self._waiting)]
            self._learn(errors.reshape(len(self._stretch), -1, len(self._steps)))
            errors[:] = np.nan
        self.row = max(self.row, row)

    def _learn(self, errors: np.ndarray) -> None:
        """`errors` is [S, the series that share a state, watched steps]."""
        bounds = _stretched(self._offsets, self._stretch)[:, None]
        missed = (errors[..., None] < bounds[..., [1, 0]]) | (errors[..., None] > bounds[..., 3:])
        count = np.isfinite(errors).sum(axis=1)[..., None]
        excess = missed.sum(axis=1) / np.maximum(count, 1) - MISS_RATES
        worth = np.minimum(count, CROWD) * np.minimum(SLOW_FROM / self._steps, 1)[:, None]
        stretch = self._stretch + RATE * np.sqrt(worth) * excess
        self._stretch = stretch.clip(-MOST_STRETCH, MOST_STRETCH)


def watched_steps(horizon: int) -> np.ndarray:
    return np.unique(np.geomspace(1, horizon, MOST_WATCHED).round().astype(int))


def scaled_errors(block: Forecasts, inputs: Inputs) -> np.ndarray:
    """[O, N, H] errors over the volatility forecast at their origin. Prices' are in logs."""
    return _scaled(block, _unit(block, inputs))


def _scaled(block: Forecasts, unit: np.ndarray) -> np.ndarray:
    if block.kind == "prices":
        return np.log(block.actual / block.forecast) / unit
    return (block.actual - block.forecast) / unit


def _unit(block: Forecasts, inputs: Inputs) -> np.ndarray:
    """[O, N, 1]"""
    rows = inputs.times.to_numpy().searchsorted(block.origins)
    unit = np.stack(
        [
            inputs.volatility.at(row, inputs.ready[row] if block.market_wide else None)
            for row in rows
        ]
    )
    return (unit if block.kind == "prices" else unit * inputs.design.series.std)[..., None]


def _stretched(offsets: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    median = offsets[..., 2:3]
    return np.sort(median + (offsets - median) * np.exp(stretch)[..., BAND_OF_LEVEL], axis=-1)


def _with_intervals(
    block: Forecasts, unit: np.ndarray, offsets: np.ndarray, stretch: np.ndarray
) -> Forecasts:
    """`stretch` is [O or 1, S, watched steps, 2]."""
    spread = _interpolation(offsets.shape[1])
    errors = _stretched(offsets, spread @ stretch) * unit[..., None]  # [O, N, H, 5]
    if block.kind == "series":
        return replace(block, quantiles=block.forecast[..., None] + errors)
    expected = np.log(block.forecast / block.last[..., None])
    quantiles = block.forecast[..., None] * np.exp(errors)
    return replace(block, quantiles=quantiles, p_rise=_chance_of_rise(expected, errors))


@cache
def _interpolation(horizon: int) -> np.ndarray:
    """[H, watched steps]"""
    steps, watched = np.arange(1, horizon + 1), watched_steps(horizon)
    return np.stack([np.interp(steps, watched, one) for one in np.eye(len(watched))], axis=1)


def _chance_of_rise(expected: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """From a normal curve with the inner band's width: forecasts seldom reach beyond that band."""
    from_median = torch.from_numpy(expected / np.maximum(errors[..., 3], 1e-12))
    return torch.special.ndtr(from_median * torch.special.ndtri(torch.tensor(0.75))).numpy()
