"""A panel as tensors, from which any window is a slice."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor
from torch.nn import functional

from cyclecast.models.data.design import Design
from cyclecast.models.data.panel import Panel
from cyclecast.models.errors import UserError
from cyclecast.models.features.covariates import calendar_features, known_features
from cyclecast.models.windows.batch import Batch

SOLVED_FITS = 16


def pick_device(setting: str) -> str:
    if setting == "cuda" and not torch.cuda.is_available():
        raise UserError("device=cuda, but PyTorch finds no GPU. Unset it to use the CPU.")
    return "cuda" if setting != "cpu" and torch.cuda.is_available() else "cpu"


@dataclass(frozen=True)
class Encoded:
    """What a kind of target makes of a panel. Arrays are [T, N] unless they say otherwise."""

    series: tuple[str, ...]
    values: np.ndarray
    ready: np.ndarray  # bool: the series can be forecast from this origin
    last: np.ndarray
    base: np.ndarray  # a model's output y at step h stands for base + y * unit * growth[h]
    unit: np.ndarray
    growth: np.ndarray  # [H]
    read: np.ndarray  # [cells] what models read: each series' rows, end to end
    ends: np.ndarray  # how many of those cells there are up to and including this one
    slope: np.ndarray


class Inputs:
    """Row t holds nothing from after t, apart from the calendar and known-future covariates."""

    outcome_limit = np.inf  # scaled outcomes are clamped to it in every fit
    ragged = False  # series come and go, so a sample of an origin holds only those that are there

    def __init__(self, design: Design, panel: Panel, encoded: Encoded, device: str) -> None:
        self.design, self.panel, self.device = design, panel, torch.device(device)
        self.series, self.ready, self.last = encoded.series, encoded.ready, encoded.last
        self.base, self.unit, self.growth = encoded.base, encoded.unit, encoded.growth
        timeline, horizon = design.timeline, design.horizon
        self.times = timeline.extended(panel.times, horizon)
        unknown = np.full((horizon, len(self.series)), np.nan)
        self.values = np.vstack([encoded.values, unknown])  # [T + H, N]
        padded = np.concatenate([np.zeros(design.lookback), np.nan_to_num(encoded.read)])
        self._windows = self._tensor(padded).unfold(0, design.lookback, 1)
        self._window_of = self._tensor(encoded.ends, torch.int32)
        self._slope = self._tensor(np.nan_to_num(encoded.slope))
        self._ready = self._tensor(self.ready, torch.bool)
        self._channel = self._tensor(positions(self.series, design.series.names), torch.int64)
        self._targets = self._tensor(self.values[1:].T, torch.float64).unfold(1, horizon, 1)
        self._base, self._unit, self._growth = (
            self._tensor(part, torch.float64) for part in (self.base, self.unit, self.growth)
        )
        known = known_features(panel.known, design, self.times)
        self._marks = self._tensor(
            np.hstack([calendar_features(timeline.local(self.times)), known])
        )
        self._known = self._tensor(known)
        self._ticks = self._tensor(timeline.ticks(self.times), torch.int64)
        self._offsets = torch.arange(1 - design.lookback, horizon + 1, device=self.device)
        # A fit that `auto` and a candidate both make on these rows is made once.
        self.solved: LRUCache[Hashable, Any] = LRUCache(SOLVED_FITS)

    def batch(self, rows: Tensor, columns: Tensor) -> Batch:
        """The windows that end at `rows` [B], for the series in `columns` [B, C]."""
        at = (rows[:, None], columns)
        span = (rows[:, None] + self._offsets).clamp(min=0)  # [B, L + H]
        parts = {
            "past": self._windows[self._window_of[at]],
            "channel": self._channel[columns],
            "present": self._ready[at],
            "ticks": self._ticks.take(span),
            "marks": functional.embedding(span, self._marks),
            "slope": self._slope[at],
        }
        return Batch(**parts | self._own_parts(rows, columns, span, parts["past"]))

    def targets(self, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Scaled outcomes [B, C, H], zero where missing, and the mask of those that are not."""
        at = (rows[:, None], columns)
        change = self._targets[columns, rows[:, None]] - self._base[at][..., None]
        return self._masked((change / (self._unit[at][..., None] * self._growth)).float(), at)

    def decode(self, rows: np.ndarray, output: np.ndarray) -> np.ndarray:
        """Scaled outputs [O, N, H] in the data's own units."""
        return self.base[rows][..., None] + output * (self.unit[rows][..., None] * self.growth)

    def _own_parts(
        self, rows: Tensor, columns: Tensor, span: Tensor, past: Tensor
    ) -> dict[str, Tensor]:
        """What this kind of target adds to a batch, or changes in it."""
        raise NotImplementedError

    def _masked(self, outcomes: Tensor, at: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        mask = outcomes.isfinite() & self._ready[at][..., None]
        return torch.where(mask, outcomes, 0.0), mask

    def _tensor(self, array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        if not (array.flags.c_contiguous and array.flags.writeable):
            array = array.copy()
        return torch.from_numpy(array).to(self.device, dtype)


def positions(names: tuple[str, ...], among: tuple[str, ...]) -> np.ndarray:
    """-1 for a name that is not among them."""
    place = {name: index for index, name in enumerate(among)}
    return np.array([place.get(name, -1) for name in names])
