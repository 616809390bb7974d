"""Regular series as a target: scaled by their training rows, and scored in their own units."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cyclecast.models.data.design import Design, Scaler, Usual
from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.data.panel import Features, Panel
from cyclecast.models.data.screening import screen_readings, usual_of
from cyclecast.models.data.split import Split
from cyclecast.models.data.timeline import DAY
from cyclecast.models.errors import UserError
from cyclecast.models.features.decomposition import decompose, series_sigma
from cyclecast.models.targets.measures import error_cells, error_sums, interval_cells
from cyclecast.models.targets.series.scalers import covariate_scaler, fit_scaler, pick_period
from cyclecast.models.targets.target import Cells, ErrorScale, Scores, Target

if TYPE_CHECKING:
    from cyclecast.models.model import Model
    from cyclecast.models.targets.predictor import Predictor
    from cyclecast.models.targets.series.inputs import SeriesInputs

PROBED_SERIES = 3


class Series(Target):
    trends, scales, seasonal = ("none", "hp"), ("training", "rolling"), True
    near_tie = 0.03

    @classmethod
    def default_horizon(cls, panel: Panel) -> int:
        """A day, a week of days, or eight slower steps."""
        wanted = min(panel.timeline.periods[0], 288) if panel.timeline.step <= DAY else 8
        return max(1, min(wanted, len(panel.times) // 20))

    @classmethod
    def default_lookback(cls, panel: Panel) -> int:
        """96 rows, or for sub-daily series a week, up to 336 rows."""
        week = panel.timeline.periods[-1] if panel.timeline.step < DAY else 0
        return int(np.clip(week, 96, 336))

    @classmethod
    def suspects(cls, panel: Panel, design: Design | None) -> np.ndarray:
        usual, figures = design and design.usual, None
        if design and usual and usual.first < panel.times[0] and usual.last <= panel.times[-1]:
            stored = np.frombuffer(usual.figures, np.float32).reshape(len(design.series.names), -1)
            figures = pd.DataFrame(stored, design.series.names).reindex(panel.series).to_numpy()
        return screen_readings(panel.values, panel.timeline, figures)

    @classmethod
    def forecastable(cls, panel: Panel, lookback: int, history: int) -> np.ndarray:
        """A gap counts as history, and a reading may be up to a quarter of a window old."""
        observed = np.isfinite(panel.values)
        row = np.arange(len(observed))[:, None]
        latest = np.maximum.accumulate(np.where(observed, row, -len(observed) - lookback))
        return (row - latest <= lookback // 4) & (row - observed.argmax(axis=0) >= history - 1)

    @classmethod
    def settle(cls, draft: Design, panel: Panel, split: Split, ready: np.ndarray) -> dict[str, Any]:
        last_row = panel.times[split.train_rows - 1]
        values = pd.DataFrame(panel.values, panel.times, panel.series)
        figures = usual_of(panel.values, panel.timeline).astype(np.float32).tobytes()
        return {
            "usual": Usual(first=panel.times[0], last=panel.times[-1], figures=figures),
            "series": fit_scaler(values, last_row, draft.lookback),
            "past": covariate_scaler(panel.past, last_row),
            "known": covariate_scaler(panel.known, last_row),
            "period": pick_period(panel, split, draft.horizon),
        }

    @classmethod
    def decompose(cls, values: np.ndarray, hp_lambda: float, window: int) -> Features:
        return decompose(values, hp_lambda, partial(series_sigma, window=window))

    @property
    def channels(self) -> Sequence[str]:
        return self.design.series.names

    @property
    def reads(self) -> Sequence[str]:
        of_trend = ("trend", "slope") if self.design.trend == "hp" else ()
        return (*of_trend, "sigma") if self.design.scale == "rolling" else of_trend

    def encode(self, panel: Panel, device: str = "cpu") -> "SeriesInputs":
        from cyclecast.models.targets.series.inputs import SeriesInputs

        design = self.design
        ready = self.forecastable(panel, design.lookback, design.history)
        features = self.features(panel) if design.warmup else None
        return SeriesInputs(design, replace(panel, features=None), ready, features, device)

    def predictor(self, model: "Model") -> "Predictor":
        from cyclecast.models.targets.series.side_terms import with_side_terms

        return with_side_terms(model, self.design)

    def error_scale(self, inputs: "SeriesInputs", reads_market: bool) -> ErrorScale:
        from cyclecast.models.targets.series.error_scale import SeriesErrors

        return SeriesErrors(inputs)

    def require_inputs(self, panel: Panel, name: str, whole_origins: bool, factors: bool) -> None:
        absent = sorted(set(self.channels) - set(panel.series))
        if absent and (whole_origins or len(absent) == len(self.channels)):
            raise UserError(f"{name} needs rows of the series {', '.join(absent[:5])}.")

    def probe(self, times: pd.DatetimeIndex, whole_origins: bool) -> Panel:
        design, random = self.design, np.random.RandomState(0)  # NumPy never changes this stream

        def made_up(scaler: Scaler, most: int | None = None) -> pd.DataFrame:
            names, mean, std = list(scaler.names[:most]), scaler.mean[:most], scaler.std[:most]
            wave = np.sin(np.arange(len(times)) / 4)[:, None]
            noise = random.normal(0, 0.3, (len(times), len(names)))
            return pd.DataFrame((wave + noise) * std + mean, times, names)

        values = made_up(design.series, None if whole_origins else PROBED_SERIES)
        parts = tuple(values.columns), values.to_numpy(), None
        return Panel(
            "series", design.timeline, times, *parts, made_up(design.past), made_up(design.known)
        )

    def by_origin(self, block: Forecasts) -> pd.DataFrame:
        errors = block.actual - block.forecast, block.actual - block.last[..., None]
        sums = error_sums(*errors, 1 / np.array(self.design.series.std))
        return pd.DataFrame(sums, index=block.origins)

    def _totals(self, origins: pd.DataFrame) -> Scores:
        count = origins["count"].sum()
        return {name: origins[name].sum() / count for name in ("mse_scaled", "mae_scaled")}

    def cells(self, block: Forecasts, inputs: "SeriesInputs", train_rows: int) -> Cells:
        assert block.quantiles is not None
        std, error = np.array(self.design.series.std)[:, None], block.actual - block.forecast
        pair = [np.where(np.isnan(error), np.nan, part) for part in (block.actual, block.forecast)]
        peak = np.abs(np.subtract(*np.fmax.reduce(pair, axis=-1, keepdims=True)))
        mase = np.abs(error) / inputs.seasonal_error(train_rows)[:, None]
        return (
            error_cells(error)
            | {"mse_scaled": np.square(error / std), "mase": mase}
            | {"peak_error": peak, "peak_error_scaled": peak / std}
            | interval_cells(block.actual / std, block.quantiles / std[..., None])
        )
