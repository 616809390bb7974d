"""What a design of regular series learns from the training rows."""

import numpy as np
import pandas as pd

from cyclecast.models.data.design import Scaler
from cyclecast.models.data.panel import Panel
from cyclecast.models.data.split import Split
from cyclecast.models.errors import UserError


def fit_scaler(columns: pd.DataFrame, last_row: pd.Timestamp, lookback: int) -> Scaler:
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


def covariate_scaler(columns: pd.DataFrame, last_row: pd.Timestamp) -> Scaler:
    for name in columns:
        if columns[name][:last_row].isna().all():
            raise UserError(
                f"The covariate {name!r} has no value up to {last_row}, where the training rows "
                "end, so nothing can be learnt from it. Leave it out, or set a later `start`."
            )
    return fit_scaler(columns, last_row, 0)


def pick_period(panel: Panel, split: Split, horizon: int) -> int:
    """The cycle whose training profile best fits the validation rows; the shorter on a near tie."""
    periods = panel.timeline.periods
    if len(periods) == 1 or split.train_rows < 4 * periods[-1]:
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
