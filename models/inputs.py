"""A panel as tensors, from which any window is a slice."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor
from torch.nn import functional

from cyclecast.models.data.design import Design, forecastable
from cyclecast.models.data.panel import Panel
from cyclecast.models.errors import UserError
from cyclecast.models.features.covariates import (
    calendar_features,
    known_features,
    scaled_covariates,
)
from cyclecast.models.features.decomposition import compute_features
from cyclecast.models.features.factor_table import FactorTable
from cyclecast.models.features.rolling import carried_forward
from cyclecast.models.model import Batch
from cyclecast.models.volatility import Volatility

SOLVED_FITS = 16
Z_LIMIT = 25.0  # z after a flat stretch can be in the thousands


def pick_device(setting: str) -> str:
    if setting == "cuda" and not torch.cuda.is_available():
        raise UserError("device=cuda, but PyTorch finds no GPU. Unset it to use the CPU.")
    return "cuda" if setting != "cpu" and torch.cuda.is_available() else "cpu"


class Inputs:
    """Row t holds nothing from after t, apart from the calendar and known-future covariates.

    A model sees `past`, and its output y at step h stands for `base + y * unit * growth[h]`.
    """

    def __init__(self, design: Design, panel: Panel, device: str = "cpu") -> None:
        if panel.kind != design.kind:
            raise UserError(f"The model forecasts {design.kind}, but the data is {panel.kind}.")
        self.design, self.panel, self.device = design, panel, torch.device(device)
        horizon, prices = design.horizon, design.kind == "prices"
        self.times = design.timeline.extended(panel.times, horizon)
        self.series = panel.series if prices else design.series.names
        values = self._in_model_order(panel.values, np.nan)
        self.ready = self._in_model_order(forecastable(panel, design.lookback, design.history), 0)
        self.values = np.vstack([values, np.full((horizon, values.shape[1]), np.nan)])  # [T + H, N]
        self.growth = np.sqrt(np.arange(1, horizon + 1)) if prices else np.ones(horizon)
        # Windows are slices of `tape`, which holds each series' rows end to end.
        tape, ends, gain, slope = self._prices(values) if prices else self._series(values)
        padded = np.concatenate([np.zeros(design.lookback), np.nan_to_num(tape)])
        self._windows = self._tensor(padded).unfold(0, design.lookback, 1)
        self._window_of = self._tensor(ends, torch.int32)  # [T, N]
        self._gain = None if gain is None else self._tensor(np.nan_to_num(gain))
        self._slope = self._tensor(np.nan_to_num(slope))
        self._ready = self._tensor(self.ready, torch.bool)
        self._channel = self._tensor(_positions(self.series, design.series.names), torch.int64)
        self._targets = self._tensor(self.values[1:].T, torch.float64).unfold(1, horizon, 1)
        self._base, self._unit, self._growth = (
            self._tensor(part, torch.float64) for part in (self.base, self.unit, self.growth)
        )
        self._lay_out_calendar()
        self.table = FactorTable(design, panel)
        # A fit that `auto` and a candidate both make on these rows is made once.
        self.solved: LRUCache[Hashable, Any] = LRUCache(SOLVED_FITS)

    @cached_property
    def volatility(self) -> Volatility:
        return Volatility(self.design, self.values[: len(self.panel.times)], self.panel.bars)

    def batch(self, rows: Tensor, columns: Tensor) -> Batch:
        """The windows that end at `rows` [B], for the series in `columns` [B, C]."""
        at = (rows[:, None], columns)
        past = self._windows[self._window_of[at]]
        if self._gain is not None:
            past = past * self._gain[at][..., None]
        span = rows[:, None] + self._offsets  # [B, L + H]; clamped for rows with no full window
        span = span.clamp(min=0)
        return Batch(
            past=past,
            channel=self._channel[columns],
            present=self._ready[at],
            ticks=self._ticks.take(span),
            marks=functional.embedding(span, self._marks),
            slope=self._slope[at],
            covariates=self._covariates(span),
            **(self._factors(rows, columns) if self.design.kind == "prices" else {}),
        )

    def targets(self, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Scaled outcomes [B, C, H], zero where missing, and the mask of those that are not."""
        at = (rows[:, None], columns)
        change = self._targets[columns, rows[:, None]] - self._base[at][..., None]
        scaled = (change / (self._unit[at][..., None] * self._growth)).float()
        mask = scaled.isfinite() & self._ready[at][..., None]
        return torch.where(mask, scaled, 0.0), mask

    def labels(self, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Like `targets`, for a model that scores each day ahead."""
        labels = self._tensor(self.table.labels(*_cells(rows, columns)))
        mask = labels.isfinite() & self._ready[rows[:, None], columns][..., None]
        return torch.where(mask, labels, 0.0), mask

    def _factors(self, rows: Tensor, columns: Tensor) -> dict[str, Tensor]:
        at = _cells(rows, columns)
        size = np.nan_to_num(self.table.sigma(*at) * self.base[at] / self.unit[at])
        return {"factors": self._tensor(self.table.factors(*at)), "score_size": self._tensor(size)}

    def _prices(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, None, np.ndarray]:
        design = self.design
        features = compute_features(values, "prices", design.hp_lambda, design.volatility_window)
        self.last, self.base, self.unit = values, values, values * features.sigma
        observed = np.isfinite(values)
        counts = observed.sum(axis=0)
        ends = counts.cumsum() - counts + observed.cumsum(axis=0)
        tape = features.z.T[observed.T].clip(-Z_LIMIT, Z_LIMIT)
        return tape, ends, None, (features.slope / features.sigma).clip(-2, 2)

    def _series(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        design = self.design
        std = np.array(design.series.std)
        self.last = carried_forward(values)
        self.base = np.broadcast_to(design.series.mean, values.shape)
        self.unit = np.broadcast_to(std, values.shape)
        slope, gain = np.zeros_like(values), np.ones_like(values)
        if design.warmup:
            features = compute_features(
                values, "series", design.hp_lambda, design.volatility_window
            )
            if design.scale == "rolling":
                # The stored floor depends on where the history starts; this one does not.
                self.unit = np.fmax(carried_forward(features.sigma), 0.05 * std)
                gain = std / self.unit
            if design.trend == "hp":
                self.base = carried_forward(features.trend)
                slope = carried_forward(features.slope) / self.unit
        length, count = values.shape
        # A late series' scaler comes from its first window, so it is blank until that has passed.
        first_full = np.isfinite(values).argmax(axis=0) + design.lookback - 1
        begun = np.arange(length)[:, None] >= first_full
        gain, slope = gain * begun, slope * begun
        ends = np.arange(1, length + 1)[:, None] + length * np.arange(count)
        return ((self.last - self.base) / std).T.ravel(), ends, gain, slope

    def _lay_out_calendar(self) -> None:
        design, timeline = self.design, self.design.timeline
        known = known_features(self.panel.known, design, self.times)
        calendar = calendar_features(timeline.local(self.times))
        self._offsets = torch.arange(1 - design.lookback, design.horizon + 1, device=self.device)
        self._ticks = self._tensor(timeline.ticks(self.times), torch.int64)
        self._marks = self._tensor(np.hstack([calendar, known]))
        self._known = self._tensor(known)
        self._past = self._tensor(scaled_covariates(self.panel.past, design.past, self.panel.times))

    def _covariates(self, span: Tensor) -> Tensor:
        """[B, H, F]: what a regression needs to learn how a covariate's change moves the target."""
        lookback, horizon = self.design.lookback, self.design.horizon
        if not self._known.shape[1] + self._past.shape[1]:
            return self._known.new_zeros(len(span), horizon, 0)
        known = self._known[span]  # [B, L + H, K]
        period = min(self.design.period, lookback)
        same_phase = lookback - period + torch.arange(horizon, device=self.device) % period
        seen = torch.cat([known[:, :lookback], self._past[span[:, :lookback]]], dim=-1)
        summary = torch.cat([seen[:, -1], seen.mean(dim=1)], dim=-1)[:, None]
        parts = [known[:, lookback:], known[:, same_phase], summary.expand(-1, horizon, -1)]
        return torch.cat(parts, dim=-1)

    def _in_model_order(self, cells: np.ndarray, absent: float) -> np.ndarray:
        if self.series == self.panel.series:
            return cells
        column = _positions(self.series, self.panel.series)
        return np.where(column >= 0, cells[:, column], absent).astype(cells.dtype)

    def _tensor(self, array: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        if not (array.flags.c_contiguous and array.flags.writeable):
            array = array.copy()
        return torch.from_numpy(array).to(self.device, dtype)


def _cells(rows: Tensor, columns: Tensor) -> tuple[np.ndarray, np.ndarray]:
    return rows.cpu().numpy()[:, None], columns.cpu().numpy()


def _positions(names: tuple[str, ...], among: tuple[str, ...]) -> np.ndarray:
    """-1 for a name that is not among them."""
    place = {name: index for index, name in enumerate(among)}
    return np.array([place.get(name, -1) for name in names])
