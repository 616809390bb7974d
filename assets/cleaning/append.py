"""Adds new days to a large market's clean tables, with the result of cleaning it all again.

Whatever could change an earlier row, or how the rows are understood, is left to a full cleaning.
"""

import numpy as np
import pandas as pd

from cyclecast.assets.cleaning import market
from cyclecast.assets.cleaning.grid import summarise
from cyclecast.assets.cleaning.jumps import RECENT_ROWS
from cyclecast.assets.cleaning.prices import Context, Stocks, clean_stocks
from cyclecast.assets.cleaning.profile import Profile
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.storage.appending import Appending
from cyclecast.models.data.timeline import DAY

FEWEST_ROWS = 200_000  # fewer are cleaned again in a second
OVERLAP = RECENT_ROWS + 2  # clean rows of each stock, which the test for a jump reads


def append_days(
    store: Appending, settings: SourceSettings, before: Profile, cleaned_load: int
) -> Profile | None:
    """None if a full cleaning is needed. Nothing has been written then."""
    last, timeline = pd.Timestamp(before.last), before.timeline
    if (
        before.kind != "prices"
        or before.rows < FEWEST_ROWS
        or timeline.step != DAY
        or settings.end
        or before.mixed_bases
        or not store.only_later_rows(cleaned_load, last)
        or store.side_tables_until(last) != before.side_tables
    ):
        return None
    store.begin_after(last, OVERLAP, pd.Timestamp(settings.start or "1000-01-01"))
    times = store.all_times()
    later = pd.DatetimeIndex(times["ts"][times["ts"] > last])
    if (
        (store.series["bases"] > 1).any()
        or 5 * len(store.series) <= before.series_count - before.delisted  # they may be strays
        or times["utc_offset"].notna().any()
        or (times["ts"] != times["ts"].dt.normalize()).any()
        or not later.equals(timeline.following(last, len(later)))
        or len(later) > OVERLAP
    ):
        return None
    context = market.context_of(store, settings, timeline, pd.DatetimeIndex(times["ts"]))
    stocks = clean_stocks(pd.concat(store.groups(prices=True), ignore_index=True), context)
    if (series := _updated_series(store, stocks, settings, last)) is None:
        return None
    _write(store, stocks, last)
    store.replace_series(series)
    return _updated_profile(store, before, series, context, stocks)


def _updated_series(
    store: Appending, stocks: Stocks, settings: SourceSettings, last: pd.Timestamp
) -> pd.DataFrame | None:
    """The whole `series` table, or None if the recent rows do not continue the stored ones."""
    rows, names, series = stocks.rows, store.series["series_id"], store.stored_series()
    known = summarise(rows[rows["ts"] <= last]).assign(adjustment=stocks.adjustment)
    known["adjustment"] = market.adjustments(known, names, settings)
    known = known.set_axis(names[known.index])
    stored = series.reindex(names[names.isin(series.index) | names.isin(known.index)])
    known = known.reindex(stored.index)
    whole = stored["row_count"] == known["row_count"]
    same_source = (known["adjustment"] == stored["adjustment"]) | whole
    if not (same_source & (known["last_ts"] == stored["last_ts"])).all():
        return None
    if not (known["row_count"] == stored["row_count"].clip(upper=OVERLAP)).all():
        return None
    # The recent rows' factors start at 1. Scaled, they go on from the stored ones.
    scale = (stored["last_factor"] / known["last_factor"]).reindex(names, fill_value=1.0)
    rows["factor"] *= scale.to_numpy()[rows["stock"]]
    recent = summarise(rows).assign(adjustment=stocks.adjustment)
    recent["adjustment"] = market.adjustments(recent, names, settings)
    recent = recent.join(store.series["name"]).set_axis(names[recent.index])
    earlier = series.reindex(recent.index)
    counted = (earlier["row_count"] - known["row_count"].reindex(recent.index)).fillna(0)
    if ((recent["adjustment"] != earlier["adjustment"]) & (counted > 0)).any():
        return None
    recent["row_count"] += counted.astype(int)
    recent["first_ts"] = earlier["first_ts"].fillna(recent["first_ts"])
    recent["name"] = recent["name"].fillna(earlier["name"])
    series = pd.concat([series.drop(recent.index, errors="ignore"), recent]).sort_index()
    if series["last_ts"].max() <= last:
        return None
    return series.assign(status=market.status_of(series, store.last_rows()[series.index]))


def _write(store: Appending, stocks: Stocks, last: pd.Timestamp) -> None:
    def later(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["ts"] > last]

    # A stock that comes back also shows which of the sessions without its rows were suspensions.
    halts = stocks.suspensions
    since = store.last_listed(last).reindex(halts["stock"]).fillna(last).to_numpy()
    market.write_rows(store, later(stocks.rows))
    store.write("suspensions", halts[halts["ts"].to_numpy() > since])
    store.write("disagreements", later(stocks.disagreements))
    store.set_aside(later(stocks.set_aside))
    names = store.series["series_id"].tolist()
    store.write("jumps", later(market.jumps_of(stocks.rows, names)))


def _updated_profile(
    store: Appending, before: Profile, series: pd.DataFrame, context: Context, stocks: Stocks
) -> Profile:
    new = stocks.rows["ts"] > before.last
    changes = {
        "series_count": len(series),
        "examples": series.index[:8].tolist(),
        "rows": int(series["row_count"].sum()),
        "last": series["last_ts"].max(),
        "unstepped": before.unstepped + int(np.sum(stocks.unstepped & new)),
    }
    return market.described(store, before.model_copy(update=changes), context)
