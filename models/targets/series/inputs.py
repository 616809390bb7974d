"""Regular series as a model reads them: in training deviations, beside their covariates."""

from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cyclecast.models.data.design import Design
from cyclecast.models.data.panel import Features, Panel
from cyclecast.models.features.covariates import scaled_covariates
from cyclecast.models.features.rolling import carried_forward
from cyclecast.models.features.volatility import SeriesVolatility
from cyclecast.models.windows.inputs import Encoded, Inputs, positions


class SeriesInputs(Inputs):
    def __init__(
        self,
        design: Design,
        panel: Panel,
        ready: np.ndarray,
        features: Features | None,
        device: str,
    ) -> None:
        names, std = design.series.names, np.array(design.series.std)
        column = positions(names, panel.series)

        def ordered(cells: np.ndarray, absent: float = np.nan) -> np.ndarray:
            if names == panel.series:
                return cells
            return np.where(column >= 0, cells[:, column], absent).astype(cells.dtype)

        values = ordered(panel.values)
        last = carried_forward(values)
        base, unit = (np.broadcast_to(part, values.shape) for part in (design.series.mean, std))
        slope = np.zeros_like(values)
        if features and design.scale == "rolling":
            # The stored floor depends on where the history starts; this one does not.
            unit = np.fmax(carried_forward(ordered(features.sigma)), 0.05 * std)
        if features and design.trend == "hp":
            base = carried_forward(ordered(features.trend))
            slope = carried_forward(ordered(features.slope)) / unit
        length, count = values.shape
        # A late series' scaler comes from its first window, so it is blank until that has passed.
        first_full = np.isfinite(values).argmax(axis=0) + design.lookback - 1
        begun = np.arange(length)[:, None] >= first_full
        encoded = Encoded(
            series=names,
            values=values,
            ready=ordered(ready, False),
            last=last,
            base=base,
            unit=unit,
            growth=np.ones(design.horizon),
            read=((last - base) / std).T.ravel(),
            ends=np.arange(1, length + 1)[:, None] + length * np.arange(count),
            slope=np.where(begun, slope, 0.0),
        )
        super().__init__(design, panel, encoded, device)
        self._gain = self._tensor(np.where(begun, std / unit, 0.0))
        self._past = self._tensor(scaled_covariates(panel.past, design.past, panel.times))

    @cached_property
    def volatility(self) -> SeriesVolatility:
        values = self.values[: len(self.panel.times)]
        return SeriesVolatility(values / self.design.series.std, self.design.history)

    def seasonal_error(self, train_rows: int) -> np.ndarray:
        """[N]: the mean absolute change over a period in the training rows, which scales MASE."""
        training = pd.DataFrame(self.values[:train_rows])
        error = training.diff(min(self.design.period_rows, train_rows // 2)).abs().mean()
        return error.where(error > 0).to_numpy()

    def _own_parts(
        self, rows: Tensor, columns: Tensor, span: Tensor, past: Tensor
    ) -> dict[str, Tensor]:
        gain = self._gain[rows[:, None], columns][..., None]
        return {"past": past * gain, "covariates": self._covariates(span)}

    def _covariates(self, span: Tensor) -> Tensor:
        """[B, H, F]: what a regression needs to learn how a covariate's change moves the target."""
        lookback, horizon = self.design.lookback, self.design.horizon
        if not self._known.shape[1] + self._past.shape[1]:
            return self._known.new_zeros(len(span), horizon, 0)
        known = self._known[span]  # [B, L + H, K]
        period = min(self.design.period_rows, lookback)
        same_phase = lookback - period + torch.arange(horizon, device=self.device) % period
        seen = torch.cat([known[:, :lookback], self._past[span[:, :lookback]]], dim=-1)
        summary = torch.cat([seen[:, -1], seen.mean(dim=1)], dim=-1)[:, None]
        parts = [known[:, lookback:], known[:, same_phase], summary.expand(-1, horizon, -1)]
        return torch.cat(parts, dim=-1)
