"""Regular series as a target: scaled by their training rows, and scored in their own units."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cyclecast.models.data.covariates import SHARED, Covariate, parts_of
from cyclecast.models.data.design import Attributes, Design, Limit, Usual
from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.data.panel import Features, Panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.data.screening import screen_readings, usual_of
from cyclecast.models.data.split import Split
from cyclecast.models.data.timeline import DAY
from cyclecast.models.errors import UserError
from cyclecast.models.features.calendar import holiday_calendar
from cyclecast.models.features.covariates import fit_channels, static_figures
from cyclecast.models.features.decomposition import decompose, series_sigma
from cyclecast.models.targets.measures import error_cells, error_sums, interval_cells
from cyclecast.models.targets.series import readiness
from cyclecast.models.targets.series.scalers import fit_scaler, is_seasonal, pick_period
from cyclecast.models.targets.target import Cells, ErrorScale, Scores, Target

if TYPE_CHECKING:
    from cyclecast.models.model import Model
    from cyclecast.models.targets.predictor import Predictor
    from cyclecast.models.targets.series.inputs import SeriesInputs

PROBED_SERIES = 2
REACH = 2_048
MOST_DEVIATIONS = 8.0
MOST_OWN_TERMS = 300  # series that each get a regression of their own on the covariates
CHRONOS = "amazon/chronos-2"


class Series(Target):
    trends, scales, seasonal = ("none", "hp"), ("training", "rolling"), True
    near_tie, cuts_targets = 0.05, True
    baselines = ("naive", "seasonal_naive", "ridge")

    @classmethod
    def default_horizon(cls, panel: Panel) -> int:
        """A day, a week of days, or eight slower steps."""
        wanted = min(panel.timeline.periods[0], 288) if panel.timeline.step <= DAY else 8
        return max(1, min(wanted, len(panel.times) // 6))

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
        observed = np.isfinite(panel.values)
        return readiness.whole(observed, readiness.ages(observed), lookback, history)

    @classmethod
    def settle(cls, draft: Design, panel: Panel, split: Split, recipe: Recipe) -> dict[str, Any]:
        if recipe.origin_time is not None and panel.timeline.step >= DAY:
            raise UserError("origin_time is for rows that are less than a day apart. Unset it.")
        if recipe.holidays:
            holiday_calendar(recipe.holidays, range(0))
        training, grid = (
            panel.values[: split.train_rows],
            panel.times[: split.train_rows].to_numpy(),
        )
        static = fit_channels(panel.covariates, "static", grid)
        attributes = static_figures(static, panel.covariates, panel.series).tobytes()
        usual = usual_of(panel.values, panel.timeline).astype(np.float32).tobytes()
        return {
            "series": fit_scaler(training, panel.series),
            "past": fit_channels(panel.covariates, "past", grid),
            "known": fit_channels(panel.covariates, "known", grid),
            "static": Attributes(**dict(static), figures=attributes),
            "usual": Usual(first=panel.times[0], last=panel.times[-1], figures=usual),
            "period": pick_period(panel, split, draft),
            "seasonal": is_seasonal(training, draft.cycle_rows[0]),
            "last_phase": int(
                panel.timeline.ticks(panel.times[-1:])[0] % panel.timeline.periods[0]
            ),
            "pooled": len(panel.series) > MOST_OWN_TERMS,
            "most_deviations": MOST_DEVIATIONS,
            "reach": recipe.lookback or REACH,
            "origin_time": recipe.origin_time,
            "holidays": recipe.holidays,
            "pretrained": _pretrained(recipe.pretrained),
            "floors": _limits("floor", recipe.floor, panel.series),
            "capacities": _limits("capacity", recipe.capacity, panel.series),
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

    def encode(self, panel: Panel, device: str = "cpu") -> SeriesInputs:
        from cyclecast.models.targets.series.inputs import SeriesInputs

        features = self.features(panel) if self.reads else None
        return SeriesInputs(self.design, replace(panel, features=None), features, device)

    def predictor(self, model: Model) -> Predictor:
        from cyclecast.models.targets.series.side_terms import with_side_terms

        return with_side_terms(model, self.design)

    def error_scale(self, inputs: SeriesInputs, factors: bool, quantiles: bool) -> ErrorScale:
        from cyclecast.models.targets.series.error_scale import OwnQuantiles, SeriesErrors

        return (OwnQuantiles if quantiles else SeriesErrors)(inputs)

    def require_inputs(self, panel: Panel, name: str, whole_origins: bool, factors: bool) -> None:
        if whole_origins and (absent := sorted(set(self.channels) - set(panel.series))):
            raise UserError(f"{name} needs rows of the series {', '.join(absent[:5])}.")

    def probe(self, times: pd.DatetimeIndex, whole_origins: bool) -> Panel:
        design, random = self.design, np.random.RandomState(0)  # NumPy never changes this stream
        count, wave = None if whole_origins else PROBED_SERIES, np.sin(np.arange(len(times)) / 4)

        def made_up(mean: float, std: float) -> np.ndarray:
            return mean + std * (wave + random.normal(0, 0.3, len(times)))

        covariates = {}
        for role, channels in (("past", design.past), ("known", design.known)):
            for place, name in enumerate(channels.names):
                labels, values = (
                    channels.labels_of(place),
                    made_up(channels.mean[place], channels.std[place]),
                )
                values = random.choice(labels, len(times)) if labels else values
                covariates[name] = Covariate.from_cells(role, times, SHARED, values)  # type: ignore[arg-type]
        scaler = design.series
        values = np.column_stack(
            list(map(made_up, scaler.mean[:count], scaler.std[:count], strict=True))
        )
        return Panel(
            "series", design.timeline, times, scaler.names[:count], values, None, covariates
        )

    def by_origin(self, block: Forecasts) -> pd.DataFrame:
        error, no_change = block.actual - block.forecast, block.actual - block.last[..., None]
        return pd.DataFrame(error_sums(error, no_change, self._weights(block)), index=block.origins)

    def _totals(self, origins: pd.DataFrame) -> Scores:
        count = origins["count"].sum()
        return {name: origins[name].sum() / count for name in ("mse_scaled", "mae_scaled")}

    def cells(self, block: Forecasts, inputs: SeriesInputs, train_rows: int) -> Cells:
        assert block.quantiles is not None
        weight, error = self._weights(block)[..., None], block.actual - block.forecast
        weight = np.where(weight > 0, weight, np.nan)
        pair = [np.where(np.isnan(error), np.nan, part) for part in (block.actual, block.forecast)]
        peak = np.abs(np.subtract(*np.fmax.reduce(pair, axis=-1, keepdims=True)))
        mase = np.abs(error) / inputs.seasonal_error(train_rows)[:, None]
        return (
            error_cells(error)
            | {"mse_scaled": np.square(error * weight), "mase": mase}
            | {"peak_error": peak, "peak_error_scaled": peak * weight}
            | interval_cells(
                block.actual * weight, block.quantiles * weight[..., None], block.levels
            )
        )

    def _weights(self, block: Forecasts) -> np.ndarray:
        """[O, N]: one over the training deviation, or over more where a series broke far out of it.

        So no series decides for all. One whose deviation is unknown has no say.
        """
        std = np.pad(self._deviations, (0, len(block.series) - len(self._deviations)))
        if most := self.design.most_deviations:
            moved = np.fmax.reduce(np.abs(block.actual - block.last[..., None]), axis=-1)
            std = np.where(std > 0, np.fmax(std, moved / most), 0.0)
        return np.divide(1, std, out=np.zeros(block.last.shape), where=std > 0)

    @cached_property
    def _deviations(self) -> np.ndarray:
        std = np.array(self.design.series.std)
        return std if std.any() else np.ones(len(std))


def _pretrained(given: bool | str | None) -> str | None:
    if given is None:
        given = os.environ.get("CYCLECAST_PRETRAINED") or True
    return {"true": CHRONOS, "false": None}.get(str(given).lower(), str(given))


def _limits(
    setting: str, given: float | dict[str, float] | None, series: tuple[str, ...]
) -> tuple[Limit, ...]:
    named = given if isinstance(given, dict) else {} if given is None else {"": given}
    known = {"", *series, *(part for name in series for part in parts_of(name))}
    for name in named.keys() - known:
        raise UserError(f"{setting}.{name} names no series. One of them is {series[0]!r}.")
    return tuple(Limit(name=name, value=value) for name, value in named.items())
