"""Cleans regular series. A gap stays a gap: nothing is interpolated."""

from collections.abc import Iterator
from itertools import chain

import pandas as pd

from cyclecast.assets.cleaning.grid import finish, on_grid, summarise
from cyclecast.assets.cleaning.regular import roles
from cyclecast.assets.cleaning.regular.aggregate import aggregate, finished_steps
from cyclecast.assets.cleaning.regular.covariates import write_covariates
from cyclecast.assets.cleaning.regular.far_dates import LASTS, credible_span
from cyclecast.assets.cleaning.regular.owners import Owners, target_owners
from cyclecast.assets.cleaning.regular.roles import FEWEST_ROWS, KNOWN, PAST, STATIC, TARGET
from cyclecast.assets.cleaning.regular.spacing import choose_grid, hint_at_meters
from cyclecast.assets.cleaning.timing import Timing
from cyclecast.assets.ingestion.names import is_listed
from cyclecast.assets.ingestion.reading import COUNTER, parse_layouts
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.profile import Layout, Profile
from cyclecast.assets.storage.cleaning import Cleaning
from cyclecast.assets.storage.database import insert
from cyclecast.assets.storage.regular import RegularRows

STRAY = "dated far from the other rows"


def clean_regular(store: Cleaning, settings: SourceSettings, before: Profile | None) -> Profile:
    rows = RegularRows(store)
    layouts = parse_layouts(rows.layouts())
    spans = _sorted_by_role(rows, settings)
    series = _all_series(rows, spans, layouts, settings)
    # Roles that a few days' rows gave are no precedent.
    earlier = before.roles if before and before.rows >= FEWEST_ROWS * before.series_count else {}
    series["role"] = roles.assign_roles(series, layouts, settings, earlier, store.format1)
    timed = series[series["role"].isin([KNOWN, PAST])]
    targets = series[series["role"] == TARGET].set_index("series_id", drop=False)
    targets["owner"] = target_owners(targets, timed, layouts)

    times = rows.target_times(targets["series_id"])
    first, last = credible_span(times)
    strays = times["ts"][~times["ts"].between(first, last)]
    times = times.drop(strays.index)
    groups = _credible_rows(store, targets, first, last)
    sample = next(groups)
    settings, timing = choose_grid(times, sample, targets, settings, store.format1)
    times["step"] = timing.place(times["ts"], times["utc_offset"])
    summary = pd.concat(
        _write_targets(store, chain([sample], groups), targets, times, timing, settings)
    )
    summary["owner"] = store.series["series_id"][summary.index].map(targets["owner"])

    owners = Owners(targets, layouts)
    statics = _write_statics(store, series[series["role"] == STATIC], owners, settings, before)
    unmatched = (series["role"] == STATIC) & ~series["column"].isin(statics)
    series.loc[unmatched, "role"] = "its ids name no series"
    uses = owners.match(timed).assign(known=lambda own: own["role"] == KNOWN)
    issued = None
    if len(uses):
        issued = write_covariates(rows, uses, spans, owners, times, timing, settings)
    profile = finish(
        store,
        summary,
        "series",
        timing,
        roles=_column_roles(series, layouts),
        past_covariates=uses.loc[~uses["known"], "name"].unique().tolist(),
        known_covariates=uses.loc[uses["known"], "name"].unique().tolist(),
        static_covariates=statics,
        layouts=layouts,
        issued=issued,
        aggregate=_aggregate_in_words(settings, targets),
    )
    grid = timing.timeline.grid(pd.Timestamp(profile.first), pd.Timestamp(profile.last))
    steps = grid.searchsorted(summary["last_ts"], "right") - grid.searchsorted(summary["first_ts"])
    profile.gaps = int((steps - summary["row_count"]).clip(lower=0).sum())
    profile.warnings += _warnings(series, strays, last, sorted(owners.strangers), settings)
    return profile


def _sorted_by_role(rows: RegularRows, settings: SourceSettings) -> pd.DataFrame:
    """Have the covariates in their table and the other series in `raw`. Returns their spans."""
    spans, listed = rows.spans(), settings.timed_covariates
    plain = spans.loc[spans["first_label"].isna() & ~spans["has_issues"], "series_id"].unique()
    to_covariates = [name for name in rows.store.series["series_id"] if is_listed(name, listed)]
    to_raw = [name for name in plain if not is_listed(name, listed)]
    if not (to_covariates or to_raw):
        return spans
    rows.move(to_covariates, to_raw)
    return rows.spans()


def _all_series(
    rows: RegularRows, spans: pd.DataFrame, layouts: list[Layout], settings: SourceSettings
) -> pd.DataFrame:
    """One row for each name, with the figures of its rows or the constant that it is."""
    timed = [
        name for name in spans["series_id"].unique() if is_listed(name, settings.timed_covariates)
    ]
    figures, constants = (own.set_index("series_id") for own in (rows.figures(), rows.constants()))
    series = figures.join(constants.rename(columns={"value": "value_before"}), how="outer")
    series = series.reindex(series.index.union(timed)).rename_axis("series_id").reset_index()
    differs = series["value"].notna() & series["value_before"].notna()
    differs &= series["value"] != series["value_before"]
    series["changes"] = series["changes"].eq(True) | differs
    series["value"] = series["value"].fillna(series.pop("value_before"))
    series = series.astype({"series_id": "str", "label": "str"})
    series["whole"] = series["whole"].ne(False)
    return series.join(roles.split_names(series["series_id"], layouts, settings))


def _credible_rows(
    store: Cleaning, targets: pd.DataFrame, first: pd.Timestamp, last: pd.Timestamp
) -> Iterator[pd.DataFrame]:
    is_target = store.series["series_id"].isin(targets.index).to_numpy()
    for rows in store.groups():
        wanted, credible = is_target[rows["stock"]], rows["ts"].between(first, last).to_numpy()
        store.set_aside(rows[wanted & ~credible].assign(reason=STRAY))
        if (kept := wanted & credible).any():
            yield rows if kept.all() else rows[kept].reset_index(drop=True)


def _write_targets(
    store: Cleaning,
    groups: Iterator[pd.DataFrame],
    targets: pd.DataFrame,
    times: pd.DataFrame,
    timing: Timing,
    settings: SourceSettings,
) -> Iterator[pd.DataFrame]:
    """Yields the summary of each group."""
    columns = store.series["series_id"].map(targets["column"])
    if settings.aggregate:
        methods = columns.map(
            {name: settings.aggregate_of(name) for name in targets["column"].unique()}
        )
        whole = timing.timeline.grid(*finished_steps(times, timing)).as_unit("us")
        every = timing.timeline.grid(times["step"].min(), times["step"].max()).as_unit("us")
    for rows in groups:
        if settings.aggregate:
            parts = [
                aggregate(own, str(method), timing, every if method == "last" else whole)
                for method, own in rows.groupby(rows["stock"].map(methods))
            ]
            rows = pd.concat(parts, ignore_index=True)
        else:
            rows = on_grid(rows, timing, store)
            hint_at_meters(rows, columns, timing.warnings)
        rows = rows[["stock", "ts"]].assign(raw_value=rows["value"], factor=1.0)
        store.write("observations", rows)
        yield summarise(rows)


def _aggregate_in_words(settings: SourceSettings, targets: pd.DataFrame) -> str | None:
    if not isinstance(settings.aggregate, dict):
        return settings.aggregate
    columns = targets["column"].unique()[:8]
    return ", ".join(f"{settings.aggregate_of(column)} of {column}" for column in columns)


def _write_statics(
    store: Cleaning,
    chosen: pd.DataFrame,
    owners: Owners,
    settings: SourceSettings,
    before: Profile | None,
) -> list[str]:
    if chosen.empty and len(owners.ids) < 2:
        return []
    statics = owners.match(chosen).dropna(subset="owner")[["name", "owner", "value", "label"]]
    parts = owners.id_parts(before.static_covariates if before else [])
    if settings.static_covariates is not None:
        parts = parts[parts["name"].isin(settings.static_covariates)]
    statics = pd.concat([parts, statics], ignore_index=True).drop_duplicates(["name", "owner"])
    owners.know_by(statics)
    if len(statics):
        rows = statics.rename(columns={"owner": "series_id"}).assign(known=True)
        insert(store.connection, "covariates", rows.astype({"label": "str"}), store.dataset)
    return statics["name"].unique().tolist()


def _column_roles(series: pd.DataFrame, layouts: list[Layout]) -> dict[str, str]:
    read = {header: role for layout in layouts for header, role in layout.roles.items()}
    read = {header: role for header, role in read.items() if role != COUNTER}
    ids = dict.fromkeys((header for layout in layouts for header in layout.ids), "id")
    # Of a column with several roles, that of its targets is the one shown.
    ordered = series.sort_values("role", key=lambda own: own == TARGET, kind="stable")
    return read | dict(zip(ordered["column"], ordered["role"], strict=True)) | ids


def _warnings(
    series: pd.DataFrame,
    strays: pd.Series,
    last: pd.Timestamp,
    strangers: list[str],
    settings: SourceSettings,
) -> Iterator[str]:
    if strangers:
        yield (
            f"{len(strangers):,} id(s) have covariates but no value to forecast from: "
            f"{', '.join(strangers[:10])}."
        )
    if len(later := strays[strays > last]):
        yield (
            f"Rows dated {later.iloc[-1]} lie long after the others, which end at {last}, and are "
            f"set aside. If the series really resumes there, it is used once it has {LASTS} times."
        )
    changed = series[
        (series["role"] == STATIC) & (series["changes"] | (series["high"] > series["low"]))
    ]
    if len(changed) and settings.static_covariates is None:
        column = changed["column"].iloc[0]
        yield (
            f"{column!r} is an attribute, but has changed for {changed['owner'].iloc[0]}. Its "
            f"newest value is used. To follow it through time, add it to known_covariates."
        )
