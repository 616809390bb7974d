"""Intervals: the quantiles of held-out errors, scaled by volatility and stretched by outcomes."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.targets.target import ErrorScale

MISS_RATES = np.array([0.5, 0.1])  # of the inner band, q25 to q75, and the outer, q05 to q95
BAND_OF_LEVEL = [1, 0, 0, 0, 1]
MOST_WATCHED = 8  # steps whose outcomes are followed; those between are interpolated


@dataclass(frozen=True)
class Calibration:
    """Dated state. S is 1 for stocks, which share it, and N for series."""

    offsets: np.ndarray  # [S, H, 5] quantiles of the scaled error
    stretch: np.ndarray  # [S, watched steps, 2] the log of a factor on each band's width
    through: pd.Timestamp  # the last row whose outcomes it has seen

    @classmethod
    def start(cls, offsets: np.ndarray, through: pd.Timestamp) -> Self:
        shape = len(offsets), len(watched_steps(offsets.shape[1])), len(MISS_RATES)
        return cls(offsets, np.zeros(shape), through)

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

    def apply(self, block: Forecasts, scale: ErrorScale) -> Forecasts:
        """The forecasts with intervals, all from this one state."""
        return scale.with_intervals(block, spread(self.offsets, self.stretch[None]))


def watched_steps(horizon: int) -> np.ndarray:
    return np.unique(np.geomspace(1, horizon, MOST_WATCHED).round().astype(int))


def stretched(offsets: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    median = offsets[..., 2:3]
    return np.sort(median + (offsets - median) * np.exp(stretch)[..., BAND_OF_LEVEL], axis=-1)


def spread(offsets: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """[O, S, H, 5], from a `stretch` [O, S, watched steps, 2] at each origin."""
    return stretched(offsets, _interpolation(offsets.shape[1]) @ stretch)


@cache
def _interpolation(horizon: int) -> np.ndarray:
    """[H, watched steps]"""
    steps, watched = np.arange(1, horizon + 1), watched_steps(horizon)
    return np.stack([np.interp(steps, watched, one) for one in np.eye(len(watched))], axis=1)
