"""Puts the covariates that change with time on the grid, each version with its time of issue."""

import numpy as np
import pandas as pd

from cyclecast.assets.cleaning.regular.issues import NEVER, dated_parts, first_overlaps
from cyclecast.assets.cleaning.regular.owners import Owners
from cyclecast.assets.cleaning.timing import Timing
from cyclecast.assets.ingestion.limits import CLASH_ROWS
from cyclecast.assets.ingestion.reading import SPARSE_CATEGORY
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.profile import Layout
from cyclecast.assets.storage.regular import NO_OFFSET, RegularRows
from cyclecast.models.data.calendars import exchange
from cyclecast.models.data.timeline import DAY
from cyclecast.models.errors import UserError

LONGEST_HORIZON = 5000  # steps


def write_covariates(
    rows: RegularRows,
    uses: pd.DataFrame,
    spans: pd.DataFrame,
    owners: Owners,
    times: pd.DataFrame,
    timing: Timing,
    settings: SourceSettings,
) -> str | None:
    """Returns what says when they were issued, if anything does.

    `uses` has a `name`, `owner` and `known` for each `series_id`. `times` are the targets'.
    """
    timeline = timing.timeline
    listed = uses.groupby("series_id")[["known"]].first()
    spans = spans[spans["series_id"].isin(listed.index)]
    # A known covariate with one row a day, such as a holiday flag, holds for the whole day.
    at_midnight = spans.groupby("series_id")["at_midnight"].all()
    listed["daily"] = listed["known"] & at_midnight & (timeline.step < DAY)
    listed["since"] = first_overlaps(spans)
    rows.give(listed=listed.reset_index())
    steps = times["step"].dropna()
    places = _places(rows, timing, steps.max())
    events = _event_lists(rows, uses, spans, timeline.step, owners.layouts)
    methods = {name: settings.aggregate_of(name, True) or "last" for name in uses["name"].unique()}
    uses = uses.assign(is_event=uses["name"].isin(events), method=uses["name"].map(methods))
    uses.loc[uses["is_event"], "method"] = "last"
    rows.give(
        places=places, uses=uses[["series_id", "name", "owner", "known", "is_event", "method"]]
    )

    clocks = steps.groupby(times["load_id"]).max().cummax()
    parts = dated_parts(spans, clocks, timing, settings.issue_time)
    overlap, by_date = (listed["since"] < NEVER).any(), timeline.step >= DAY
    rows.give(parts=parts)
    if not (overlap and rows.named_files_disagree()):
        parts["named_at"] = parts["named_at"].where(parts["is_sure"])
        rows.give(parts=parts)
    by_name = bool(parts["named_at"].notna().any() and listed["known"].any())
    rows.write_settled(by_date, by_name, places.dropna().duplicated(["step", "daily"]).any())
    if overlap:
        _refuse_undated_runs(rows, settings)
        rows.write_versions(by_date, newest_only=settings.issue_time == "none")
    if places["step"].isna().any():
        rows.set_aside_unplaced("between two grid times")
    if events:
        last = places["step"][
            places["ts"] <= spans["last_ts"][spans["series_id"].map(listed["known"])].max()
        ].max()
        grid = timeline.grid(steps.min(), max(steps.max(), last)).as_unit("us")
        rows.write_zeros(_with_every_owner(uses[uses["is_event"]], owners.names), grid)
    if not (overlap or by_name or spans["has_issues"].any()):
        return None
    return _issued(rows, spans["has_issues"].any(), by_name, settings)


def _places(rows: RegularRows, timing: Timing, last: pd.Timestamp) -> pd.DataFrame:
    """The `step` of the grid for each of their times: several for a whole day, or none."""
    times, timeline = rows.covariate_times(), timing.timeline
    # A mistyped year must not stretch the grid. A true one is reached in time.
    reach = last + min(max(400 * DAY, LONGEST_HORIZON * min(timeline.step, 7 * DAY)), 36500 * DAY)
    if timeline.calendar:
        reach = min(reach, exchange(timeline.calendar).last - 2 * DAY)
    times = times[times["ts"] <= reach]
    days, others = times[times["daily"]], times[~times["daily"]]
    _require_one_clock(others["utc_offset"], timing, rows.store.format1)
    places = others.assign(step=timing.place(others["ts"], others["utc_offset"]).to_numpy())
    if len(days):
        dates = days["ts"] + pd.to_timedelta(days["utc_offset"].fillna(0), unit="min")
        first = max(dates.min(), timing.first - 400 * DAY) - DAY
        start = timing.anchor + np.floor((first - timing.anchor) / timeline.step) * timeline.step
        grid = timeline.grid(start, max(dates.max(), start) + 2 * DAY).as_unit("us")
        steps = pd.DataFrame({"step": grid, "date": timeline.local(grid).normalize()})
        places = pd.concat([places, days.assign(date=dates).merge(steps).drop(columns="date")])
    return places.assign(utc_offset=places["utc_offset"].fillna(NO_OFFSET).astype(int))


def _require_one_clock(offsets: pd.Series, timing: Timing, format1: bool) -> None:
    zone = timing.timeline.timezone
    if timing.timeline.step >= DAY or format1:
        return
    lacking = zone not in (None, "UTC") and offsets.isna().any()
    if lacking or (zone is None and offsets.fillna(0).any()):
        raise UserError(
            f"The times of the {'targets' if zone else 'covariates'} carry a UTC offset, and those "
            f"of the {'covariates' if zone else 'targets'} do not. Set timezone for the latter, "
            f"such as timezone={zone or 'Europe/Berlin'}."
        )


def _event_lists(
    rows: RegularRows,
    uses: pd.DataFrame,
    spans: pd.DataFrame,
    step: pd.Timedelta,
    layouts: list[Layout],
) -> list[str]:
    """Known covariates that have rows only when something happens: ones, or the event's name."""
    names = uses[uses["known"]].drop_duplicates("series_id").set_index("series_id")["name"]
    events = []
    for name, own in spans.groupby(spans["series_id"].map(names)):
        labels = pd.concat([own["first_label"], own["last_label"]]).nunique()
        if labels > 1:
            series = own.groupby("series_id").agg({"first_ts": "min", "last_ts": "max"})
            gap = rows.shortest_gap(series.index.tolist())
            each = max(step, min(gap, DAY)) if pd.notna(gap) else step
            length = ((series["last_ts"] - series["first_ts"]) / each + 1).sum()
            # A column that is often blank, like a type of promotion, is a category all the same.
            in_a_table = any(layout.roles.get(str(name)) == SPARSE_CATEGORY for layout in layouts)
            if own["row_count"].sum() < (0.1 if in_a_table else 0.5) * length:
                events.append(str(name))
        elif labels or own["all_ones"].all():
            events.append(str(name))
    return events


def _with_every_owner(events: pd.DataFrame, owners: pd.Index) -> pd.DataFrame:
    """An id that a list of promotions never names has had none."""
    shared = events.loc[events["owner"].isna(), ["name", "owner"]]
    owned = events.loc[events["owner"].notna(), ["name"]].drop_duplicates()
    return pd.concat([shared, owned.merge(owners.to_frame(name="owner"), how="cross")])


def _refuse_undated_runs(rows: RegularRows, settings: SourceSettings) -> None:
    if settings.issue_time == "none" or settings.series_from_file is False or rows.store.format1:
        return
    disputes = rows.undated_disputes()
    if len(disputes) >= CLASH_ROWS:
        first = disputes.iloc[0]
        raise UserError(
            f"{first['one']} and {first['other']} give different values of {first['series_id']} "
            f"for the same times, such as {first['ts']}, and nothing says when each was issued. "
            "If they are forecasts, give each an issued_at column or its time in its name "
            "(run_2024-01-31T06.csv), or set issue_time=first_row if each starts at its issue. If "
            "they are of different places, set series_from_file=true. If the newer file only "
            "corrects the older, set issue_time=none."
        )


def _issued(
    rows: RegularRows, by_column: bool, by_name: bool, settings: SourceSettings
) -> str | None:
    issues, count = rows.issued()
    if by_column:
        source = "a column"
    elif by_name:
        source = (
            "each file's first row" if settings.issue_time == "first_row" else "the files' names"
        )
    else:
        source = "the last target row when each was loaded"
    return f"{count:,} values at {issues:,} times, by {source}" if count else None
