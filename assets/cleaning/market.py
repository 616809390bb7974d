"""Cleans a dataset of prices, a group of stocks at a time, and says what it found."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from cyclecast.assets.cleaning.adjust import SOURCES
from cyclecast.assets.cleaning.grid import finish, on_grid, summarise
from cyclecast.assets.cleaning.jumps import find_jumps
from cyclecast.assets.cleaning.prices import (
    ADJUSTED,
    UNADJUSTED,
    UNKNOWN,
    Context,
    clean_stocks,
)
from cyclecast.assets.cleaning.profile import Profile
from cyclecast.assets.cleaning.timing import infer_timing
from cyclecast.assets.ingestion.codes import COIN
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.overlap import one_ahead
from cyclecast.assets.storage.cleaning import Cleaning
from cyclecast.models.data.calendars import exchange
from cyclecast.models.data.timeline import DAY, Timeline
from cyclecast.models.errors import UserError

AS_READ = ["open", "high", "low", "volume", "amount", "limit_up", "limit_down"]
DELISTED_AFTER = 60 * DAY  # without a row, not even one that says "suspended"
STRAY_GAP = 14 * DAY  # longer than any holiday
CROWD = 3  # this many stocks are not all suspended at once
COINS = "coin"
ADJUSTMENTS = {name: f"forward, from {source}" for name, source in SOURCES.items()} | {
    ADJUSTED: "already adjusted, left alone",
    UNADJUSTED: "NOT adjusted: raw prices with nothing to adjust them by",
    UNKNOWN: "unknown: the prices are used as they are",
    COINS: "none needed",
}


def clean_market(store: Cleaning, settings: SourceSettings) -> Profile:
    if settings.targets or settings.past_covariates or settings.known_covariates:
        raise UserError(
            "targets and covariates apply to regular series. Drop them, or set kind=series."
        )
    _set_aside_stray_dates(store)
    names = store.series["series_id"].tolist()
    times = store.distinct_times(store.series.index.tolist())
    timing = infer_timing(times, "prices", names, settings)
    seen = timing.place(times["ts"], times["utc_offset"]).dropna()
    context = context_of(store, settings, timing.timeline, seen)
    summaries, moves, unstepped = [], [], 0
    groups = (on_grid(rows, timing, store) for rows in store.groups(prices=True))
    for stocks in one_ahead(partial(clean_stocks, context=context), groups):
        write_rows(store, stocks.rows)
        store.write("suspensions", stocks.suspensions)
        store.write("disagreements", stocks.disagreements)
        store.set_aside(stocks.set_aside)
        summaries.append(summarise(stocks.rows).assign(adjustment=stocks.adjustment))
        narrow = {"stock": "int32", "position": "int32"}
        moves.append(stocks.rows[["ts", "returns", *narrow]].astype(narrow))
        unstepped += int(stocks.unstepped.sum())

    series = pd.concat(summaries)
    series["adjustment"] = adjustments(series, store.series["series_id"], settings)
    series["status"] = status_of(series, store.series["last_ts"][series.index])
    facts = {"unstepped": unstepped, "mixed_bases": int((store.series["bases"] > 1).sum())}
    profile = finish(store, series, "prices", timing, timing_warnings=timing.warnings, **facts)
    store.write("jumps", jumps_of(pd.concat(moves, ignore_index=True), names))
    return described(store, profile, context)


def write_rows(store: Cleaning, rows: pd.DataFrame) -> None:
    columns = rows[["stock", "ts", "factor", *AS_READ]]
    store.write("observations", columns.assign(raw_value=rows["value"]))


def described(store: Cleaning, profile: Profile, context: Context) -> Profile:
    """The profile, with the counts and warnings that the clean tables now give."""
    series = store.stored("series")
    counts = series["adjustment"].value_counts()
    profile.adjustment = "; ".join(
        ADJUSTMENTS[str(name)] + f" ({count:,} series)" * (len(counts) > 1)
        for name, count in counts.items()
    )
    profile.suspensions = store.count("suspensions")
    profile.delisted = int((series["status"] == "delisted").sum())
    profile.side_tables = store.side_tables_until(pd.Timestamp(profile.last))
    profile.warnings = [
        *profile.timing_warnings,
        *_adjustment_warnings(series, profile.unstepped),
        *_fault_warnings(store.stored("disagreements"), store.stored("jumps")),
        *_coverage_warnings(store, context, profile),
    ]
    return profile


def _set_aside_stray_dates(store: Cleaning) -> None:
    """A mistyped date must not become the latest day, from which every forecast is made."""
    last = store.last_times(10)
    gaps = last["ts"].diff().shift(-1)  # after each time
    most_later = last["series"][::-1].cummax()[::-1].shift(-1)
    stray = (gaps > max(STRAY_GAP, 3 * gaps.median())) & (5 * most_later <= last["series"])
    if stray.any():
        store.set_aside_after(last["ts"][stray].iloc[0], "dated long after all the other stocks")


def context_of(
    store: Cleaning, settings: SourceSettings, timeline: Timeline, seen: pd.DatetimeIndex
) -> Context:
    grid = timeline.grid(seen.min(), seen.max()).as_unit("us")
    # Without an exchange's calendar, a day on which nothing traded may be a holiday.
    certain = timeline.calendar and len(store.series) < CROWD
    vacant = np.zeros(len(grid), bool) if certain else ~grid.isin(seen)
    return Context(settings, grid, vacant, store.factors(), store.actions(), store.unread())


def adjustments(series: pd.DataFrame, names: pd.Series, settings: SourceSettings) -> pd.Series:
    labels = series["adjustment"].mask(names[series.index].str.fullmatch(COIN.pattern), COINS)
    if settings.adjusted is False:
        labels = labels.replace(UNKNOWN, UNADJUSTED)
    listed_today = series["row_count"] == 1  # with no step yet, it shows no source
    return (
        labels if listed_today.all() else labels.mask(listed_today, labels[~listed_today].mode()[0])
    )


def status_of(series: pd.DataFrame, last_row: pd.Series) -> np.ndarray:
    end = series["last_ts"].max()
    return np.select(
        [series["last_ts"] == end, end - last_row < DELISTED_AFTER],
        ["trading", "suspended"],
        "delisted",
    )


def jumps_of(moves: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    returns, stock, position = (moves[name].to_numpy() for name in ("returns", "stock", "position"))
    jumps = find_jumps(returns, stock, position, names)
    at = jumps.pop("at").to_numpy()
    return jumps.assign(stock=stock[at], ts=moves["ts"].to_numpy()[at])


def _adjustment_warnings(series: pd.DataFrame, unstepped: int) -> Iterator[str]:
    cure = "Add the previous close, an adjusted close, or a file under factors or actions"
    sources, span = set(series["adjustment"]), series["last_ts"].max() - series["first_ts"].min()
    if UNADJUSTED in sources:
        yield f"Dividends and splits will look like losses in unadjusted prices. {cure}."
    if UNKNOWN in sources:
        yield (
            "Nothing says whether these prices are adjusted. If they are not, dividends and "
            f"splits will look like losses. {cure}, or set adjusted=true."
        )
    if sources == {"prev_close"} and (series["last_factor"] == 1).all() and span > 400 * DAY:
        yield (
            "The previous close shows no action at all, so no price was changed. Either they are "
            "adjusted already, or the column only repeats the last close and adjusts nothing."
        )
    if unlisted := ((series["adjustment"] == "actions") & (series["last_factor"] == 1)).sum():
        yield f"The table of corporate actions has none for {unlisted:,} series. Is it complete?"
    if unstepped:
        yield f"For {unstepped:,} row(s), no source says whether an action took effect."


def _fault_warnings(disputes: pd.DataFrame, jumps: pd.DataFrame) -> Iterator[str]:
    if len(disputes):
        last = disputes.sort_values(["ts", "series_id"]).iloc[-1]
        yield (
            f"Sources of adjustment disagree on {len(disputes):,} day(s). For "
            f"{last['series_id']} on {last['ts']:%Y-%m-%d}, the step is {last['used_step']:.4f} "
            f"by {SOURCES[last['used']]}, which is used, and {last['other_step']:.4f} by "
            f"{SOURCES[last['other']]}. See the `disagreements` table."
        )
    if len(jumps):
        last = jumps.sort_values(["ts", "series_id"]).iloc[-1]
        yield (
            f"{len(jumps):,} jump(s) have no known action. The latest is {last['change']:+.0%} in "
            f"{last['series_id']} on {last['ts']:%Y-%m-%d}. See the `jumps` table."
        )


def _coverage_warnings(store: Cleaning, context: Context, profile: Profile) -> Iterator[str]:
    calendar = profile.timeline.calendar
    if mixed := profile.mixed_bases:
        yield (
            f"{mixed:,} series come on several bases (raw, qfq, hfq). Each is taken from one: the "
            "longest that is adjusted or can be, and among equals the raw prices."
        )
    if calendar and context.vacant.any():
        yield (
            f"No series has a row on {context.vacant.sum():,} session(s), the latest being "
            f"{context.grid[context.vacant][-1]:%Y-%m-%d}. Is a file missing?"
        )
    if calendar and exchange(calendar).last - profile.last < 60 * DAY:
        yield str(exchange(calendar).ran_out())
    begins, members = store.membership_span()
    if begins and not members:
        raise UserError("None of the index's members is among the prices. Check the codes in both.")
    if begins and begins > profile.first:
        yield f"Index membership begins on {begins:%Y-%m-%d}. Earlier rows serve only as history."
