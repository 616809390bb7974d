"""When each file of covariates became known, where no column says so."""

from typing import Any

import numpy as np
import pandas as pd

from cyclecast.assets.cleaning.timing import Timing
from cyclecast.assets.ingestion.file_times import NamedIssue, issue_in_name
from cyclecast.models.data.timeline import DAY

NEVER = pd.Timestamp("9000-01-01")


def first_overlaps(spans: pd.DataFrame) -> pd.Series:
    """By series: the first time that more than one file, or load of a file, may have."""
    spans = spans.sort_values(["series_id", "first_ts"])
    reach = spans.groupby("series_id")["last_ts"].cummax().groupby(spans["series_id"]).shift()
    since = spans["first_ts"].where(spans["first_ts"] <= reach, NEVER)
    return since.groupby(spans["series_id"]).min()


def dated_parts(
    spans: pd.DataFrame, clocks: pd.Series, timing: Timing, issue_time: str | None
) -> pd.DataFrame:
    """For each `file, part, load_id`: the time in its name, and how far the targets had come.

    `clocks` has the last target row after each load that brought a later one.
    """
    files = spans.sort_values("first_ts").groupby(["file", "part"], as_index=False)
    files = files.agg(
        first=("first_ts", "min"), last=("last_ts", "max"), ahead=("utc_offset", "first")
    )
    named = [_named_at(row, timing, issue_time) for row in files.itertuples()]
    files["named_at"] = pd.DatetimeIndex([time for time, _ in named]).as_unit("us")
    files["is_sure"] = [is_sure for _, is_sure in named]
    parts = spans[["file", "part", "load_id"]].drop_duplicates()
    parts = parts.merge(files[["file", "part", "named_at", "is_sure"]])

    def clock(side: str) -> np.ndarray:
        return clocks.to_numpy()[(clocks.index.searchsorted(parts["load_id"], side) - 1).clip(0)]

    return parts.assign(clock=clock("right"), history_until=clock("left"))


def _named_at(file: Any, timing: Timing, issue_time: str | None) -> tuple[pd.Timestamp, bool]:
    """On the clock of the grid, and whether the name can mean nothing else."""
    timeline = timing.timeline
    ahead = pd.Timedelta(minutes=np.nan_to_num(file.ahead))
    first = file.first + ahead
    named = issue_in_name(f"{file.file}/{file.part}".rstrip("/"), first, file.last + ahead)
    if issue_time == "first_row":
        wall, is_sure = first, True
    elif named is None or issue_time == "none":
        return pd.NaT, False
    else:
        wall = _wall_time(named, first, ahead, issue_time, min(timeline.step, DAY))
        is_sure = named.is_sure or bool(issue_time)
    if timeline.timezone and np.isnan(file.ahead):  # plain dates beside times that have a zone
        return wall.tz_localize(timeline.timezone, True, "shift_forward").tz_convert(None), is_sure
    return (wall - ahead if timeline.timezone else wall), is_sure


def _wall_time(
    named: NamedIssue,
    first: pd.Timestamp,
    ahead: pd.Timedelta,
    hour: str | None,
    step: pd.Timedelta,
) -> pd.Timestamp:
    day = named.time.normalize()
    if named.has_hour:
        return named.time + ahead if named.in_utc else named.time
    if hour:
        return day + pd.Timedelta(f"{hour}:00")
    # The latest time on that day at which its first row still lay ahead.
    return min(max(first - step, day), day + DAY - step)
