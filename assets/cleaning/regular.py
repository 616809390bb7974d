"""Cleans regular series. A gap stays a gap: nothing is interpolated."""

import numpy as np
import pandas as pd

from cyclecast.assets.cleaning.grid import finish, on_grid, summarise
from cyclecast.assets.cleaning.profile import Profile
from cyclecast.assets.cleaning.timing import Timing, infer_timing
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.storage.cleaning import Cleaning
from cyclecast.models.data.timeline import DAY
from cyclecast.models.errors import UserError

MOST_OFF_GRID = 0.2


def clean_regular(store: Cleaning, settings: SourceSettings) -> Profile:
    names = store.series["series_id"]
    past, known = (
        _choose(names, settings, "past_covariates"),
        _choose(names, settings, "known_covariates"),
    )
    targets = (
        (_choose(names, settings, "targets") if settings.targets else names.notna())
        & ~past
        & ~known
    )
    if not targets.any():
        raise UserError("Every series is listed as a covariate, so there is nothing to forecast.")
    times = store.distinct_times(names.index[targets].tolist())
    timing = infer_timing(times, "series", names[targets].tolist(), settings)
    if (
        not settings.frequency
        and timing.place(times["ts"], times["utc_offset"]).isna().mean() > MOST_OFF_GRID
    ):
        raise UserError(
            "The rows are not evenly spaced: many fall between steps of "
            f"{timing.timeline.frequency}. Resample them, or set frequency to choose a grid."
        )
    summaries = []
    for rows in store.groups():
        rows = rows[rows["stock"].map(targets | past | known)]
        rows = on_grid(_spread_days(rows, known, timing), timing, store) if len(rows) else rows
        is_target = rows["stock"].map(targets).to_numpy(bool)
        covariates, rows = (
            rows.loc[~is_target, ["stock", "ts", "value"]],
            rows[is_target].assign(factor=1.0),
        )
        store.write("covariates", covariates.assign(known=covariates["stock"].map(known)))
        store.write("observations", rows[["stock", "ts", "factor"]].assign(raw_value=rows["value"]))
        summaries.append(summarise(rows))
    series = pd.concat(summaries)
    covariate_names = {
        "past_covariates": names[past].tolist(),
        "known_covariates": names[known].tolist(),
    }
    profile = finish(store, series, "series", timing, **covariate_names)
    grid = timing.timeline.grid(pd.Timestamp(profile.first), pd.Timestamp(profile.last))
    expected = grid.searchsorted(series["last_ts"], side="right") - grid.searchsorted(
        series["first_ts"]
    )
    profile.gaps = int((expected - series["row_count"]).clip(lower=0).sum())
    return profile


def _choose(names: pd.Series, settings: SourceSettings, setting: str) -> pd.Series:
    """The series that a setting lists, by their whole name or by their column's."""
    wanted, columns = getattr(settings, setting), names.str.replace("^[^/]*/", "", regex=True)
    for name in set(wanted) - {*names, *columns}:
        raise UserError(
            f"{setting} lists {name!r}, which is no series. There are: {', '.join(names[:30])}."
        )
    return names.isin(wanted) | columns.isin(wanted)


def _spread_days(rows: pd.DataFrame, known: pd.Series, timing: Timing) -> pd.DataFrame:
    """A known covariate with one row a day, such as a holiday flag, holds for the whole day."""
    timeline = timing.timeline
    if timeline.step >= DAY or not known.any():
        return rows
    wall = rows["ts"] + pd.to_timedelta(rows["utc_offset"].fillna(0), unit="min")
    is_daily = rows["stock"].map(known) & (wall == wall.dt.normalize()).groupby(
        rows["stock"]
    ).transform("all")
    if not is_daily.any():
        return rows
    days = rows[is_daily].drop(columns="ts").assign(day=wall[is_daily])
    first = (
        timing.anchor
        + np.floor((days["day"].min() - DAY - timing.anchor) / timeline.step) * timeline.step
    )
    grid = timeline.grid(first, days["day"].max() + 2 * DAY).as_unit("us")
    spread = days.merge(pd.DataFrame({"ts": grid, "day": timeline.local(grid).normalize()}))
    return pd.concat([rows[~is_daily], spread.drop(columns="day")]).sort_values(["stock", "ts"])
