"""A recipe with every blank filled in from the training rows. All candidates share one."""

from datetime import datetime
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from cyclecast.models.data import bars
from cyclecast.models.data.panel import Kind, Panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.data.split import Split, boundaries
from cyclecast.models.data.timeline import Timeline
from cyclecast.models.errors import UserError
from cyclecast.models.features.trend import default_lambda, warmup_rows

MIN_ORIGINS = {"training": 20, "validation": 3, "test": 3}


class Scaler(BaseModel):
    """Mean and population standard deviation of some named columns."""

    model_config = ConfigDict(frozen=True)

    names: tuple[str, ...] = ()
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()


class Design(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Kind
    timeline: Timeline
    lookback: int
    horizon: int
    warmup: int  # rows that the filter and σ need before a window starts
    trend: Literal["hp", "none"]
    hp_lambda: float
    scale: Literal["training", "rolling"]
    volatility_window: int
    period: int
    events: tuple[datetime, ...]
    series: Scaler  # on prices only the names: the stocks that had a training window
    past: Scaler
    known: Scaler
    universe: int  # series with a window on a typical training date
    origins: int  # that it was first trained on
    bars: tuple[str, ...] = ()  # the columns besides the close that the factors read

    @property
    def history(self) -> int:
        """Rows that a series needs before it can be forecast."""
        return self.lookback + self.warmup


def plan(panel: Panel, recipe: Recipe, split: Split | None = None) -> tuple[Design, Split]:
    """Settle the design and the split, or say why the data is too short for them."""
    prices = panel.kind == "prices"
    if prices and (recipe.trend == "none" or recipe.scale == "training"):
        raise UserError("Prices are always detrended and scaled by σ: unset `trend` and `scale`.")
    horizon = recipe.horizon or _default_horizon(panel)
    if split is None:
        split = Split.at(*boundaries(panel.times, recipe.test_start), len(panel.times), horizon)
    # On short data the defaults shrink, so that at least half the training rows give windows.
    room = max(split.train_rows // 4, 2)
    lookback = recipe.lookback or min(_default_lookback(panel), room)
    trend = recipe.trend or ("hp" if prices else "none")
    scale = recipe.scale or ("rolling" if prices else "training")
    hp_lambda = resolve_lambda(panel.kind, panel.timeline, recipe)
    warmup = max(
        min(warmup_rows(hp_lambda), room) if trend == "hp" else 0,
        recipe.volatility_window if scale == "rolling" else 0,
    )
    ready = forecastable(panel, lookback, lookback + warmup)
    _require_windows(panel, ready, split, lookback, warmup, horizon)
    training = ready[: split.train.stop]
    last_row = panel.times[split.train_rows - 1]
    if prices:
        series = Scaler(names=tuple(np.array(panel.series)[training.any(axis=0)].tolist()))
    else:
        series = _scaler(pd.DataFrame(panel.values, panel.times, panel.series), last_row, lookback)
    design = Design(
        kind=panel.kind,
        timeline=panel.timeline,
        lookback=lookback,
        horizon=horizon,
        warmup=warmup,
        trend=trend,
        hp_lambda=hp_lambda,
        scale=scale,
        volatility_window=recipe.volatility_window,
        period=recipe.period or _pick_period(panel, split, horizon),
        events=tuple(recipe.events),
        series=series,
        past=_covariate_scaler(panel.past, last_row),
        known=_covariate_scaler(panel.known, last_row),
        universe=int(np.median(training[training.any(axis=1)].sum(axis=1))),
        origins=int(training.any(axis=1).sum()),
        bars=bars.usable(panel.bars, training),
    )
    return design, split


def resolve_lambda(kind: Kind, timeline: Timeline, recipe: Recipe) -> float:
    return recipe.hp_lambda or default_lambda(timeline.step, seasonal=kind == "series")


def forecastable(panel: Panel, lookback: int, history: int) -> np.ndarray:
    """[T, N] bool: the series can be forecast from this origin."""
    observed = np.isfinite(panel.values)
    if panel.kind == "prices":
        ready = observed & (observed.cumsum(axis=0) >= history)
    else:  # a gap counts as history, and a reading may be up to a quarter of a window old
        row = np.arange(len(observed))[:, None]
        latest = np.maximum.accumulate(np.where(observed, row, -len(observed) - lookback))
        ready = (row - latest <= lookback // 4) & (row - observed.argmax(axis=0) >= history - 1)
    return ready if panel.members is None else ready & panel.members


def _default_horizon(panel: Panel) -> int:
    """A trading week for prices. For series a day, a week of days, or eight slower steps."""
    days = panel.timeline.step / pd.Timedelta(days=1)
    if panel.kind == "prices":
        return 5
    wanted = min(panel.timeline.periods[0], 288) if days <= 1 else 8
    return max(1, min(wanted, len(panel.times) // 20))


def _default_lookback(panel: Panel) -> int:
    """96 rows, or for sub-daily series a week, up to 336 rows."""
    if panel.kind == "prices" or panel.timeline.step >= pd.Timedelta(days=1):
        return 96
    return int(np.clip(panel.timeline.periods[-1], 96, 336))


def _require_windows(
    panel: Panel, ready: np.ndarray, split: Split, lookback: int, warmup: int, horizon: int
) -> None:
    parts = zip(MIN_ORIGINS.items(), (split.train, split.valid, split.test), strict=True)
    for (part, needed), origins in parts:
        found = int(ready[np.asarray(origins, dtype=int)].any(axis=1).sum())
        if found < needed:
            longest = np.isfinite(panel.values).sum(axis=0).max()
            raise UserError(
                f"Too little history: the {part} split has {found} forecast origins and needs "
                f"{needed}. The longest series has {longest:,} rows, and a window takes "
                f"{lookback} of look-back, {warmup} of warm-up and {horizon} of horizon. "
                "Add rows, lower `lookback` or `horizon`, or move `test_start`."
            )


def _scaler(columns: pd.DataFrame, last_row: pd.Timestamp, lookback: int) -> Scaler:
    """From training rows. A column that starts too late uses the rows of its own first window."""
    if columns.empty:
        return Scaler()
    observed = columns.notna().to_numpy()
    row = np.arange(len(columns))[:, None]
    early = (columns.index <= last_row)[:, None] | (row < observed.argmax(axis=0) + lookback)
    seen = columns.where(early)
    mean, std = seen.mean().fillna(0.0), seen.std(ddof=0)
    std = std.where(std > 1e-9 * mean.abs(), 1.0)  # a constant column keeps its units
    return Scaler(names=tuple(columns.columns), mean=tuple(mean), std=tuple(std))


def _covariate_scaler(columns: pd.DataFrame, last_row: pd.Timestamp) -> Scaler:
    for name in columns:
        if columns[name][:last_row].isna().all():
            raise UserError(
                f"The covariate {name!r} has no value up to {last_row}, where the training rows "
                "end, so nothing can be learnt from it. Leave it out, or set a later `start`."
            )
    return _scaler(columns, last_row, 0)


def _pick_period(panel: Panel, split: Split, horizon: int) -> int:
    """The cycle whose training profile best fits the validation rows; the shorter on a near tie."""
    periods = panel.timeline.periods
    if panel.kind == "prices" or len(periods) == 1 or split.train_rows < 4 * periods[-1]:
        return periods[0]
    end = split.valid.stop + horizon
    rows = pd.DataFrame(panel.values[:end])
    # Less the trailing mean, so that a drifting level favours neither.
    swings = (rows - rows.rolling(periods[-1], min_periods=1).mean()) / rows[
        : split.train_rows
    ].std()
    ticks = panel.timeline.ticks(panel.times[:end])

    def validation_error(period: int) -> float:
        phase = ticks % period
        profile = swings[: split.train_rows].groupby(phase[: split.train_rows]).mean()
        errors = (swings.to_numpy() - profile.reindex(phase).to_numpy())[split.train_rows :]
        return float(np.square(errors[np.isfinite(errors)]).sum())

    short, long = periods[0], periods[-1]
    return long if validation_error(long) < 0.95 * validation_error(short) else short
