"""The `suspects` and `features` tables, which every model of a run or a night reads."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.graph import builds, code_version
from cyclecast.assets.hashing import digest
from cyclecast.assets.overlap import one_ahead
from cyclecast.assets.storage import results
from cyclecast.assets.storage.cleaned import EVER
from cyclecast.assets.storage.features import Decomposed, checksum, load_suspects
from cyclecast.assets.storage.store import Event
from cyclecast.models.data import screening
from cyclecast.models.data.caveats import name_suspects
from cyclecast.models.features.trend import settled_rows

CELLS_PER_PASS = 1_250_000  # bounds the memory
FEWEST_SERIES = 100  # in a pass, which costs a step of the filter for each row


@builds("suspects", "features")
def store_features(dataset: Dataset) -> str:
    """Bring both tables up to date. If the earlier clean rows are as they were, only add rows."""
    store, rows, settings = dataset.store, dataset.rows, dataset.settings
    profile, before = rows.profile, store.state(Decomposed)
    hp_lambda, window = (
        rows.target.hp_lambda(profile.timeline, settings),
        settings.volatility_window,
    )
    now = Decomposed(
        method=digest(
            code_version("features"), profile.timeline, hp_lambda, window, settings.screen
        ),
        hp_lambda=hp_lambda,
        window=window,
        screen=settings.screen,
        cleaned=rows.cleaned,
        rewritten=profile.rewritten,
        through=profile.last,
    )
    if (before.method, before.cleaned) != (now.method, now.cleaned):
        done = before.through if _still_holds(dataset, before, now) else EVER
        now.checksum = checksum(store, done, now.through) ^ (0 if done == EVER else before.checksum)
        _add_rows(dataset, now, done)
        rows.reread()
    return digest(now.method, now.cleaned)


def _still_holds(dataset: Dataset, before: Decomposed, now: Decomposed) -> bool:
    return before.method == now.method and (
        before.rewritten == now.rewritten
        or before.checksum == checksum(dataset.store, EVER, before.through)
    )


def _add_rows(dataset: Dataset, now: Decomposed, done: datetime) -> None:
    """Those after `done`, in place of any that are there."""
    rows, start = dataset.rows, EVER
    if done != EVER:
        remembered = 40 * screening.believed_after(rows.profile.timeline)
        start = rows.history_start(done, max(settled_rows(now.hp_lambda), now.window, remembered))
    panel = rows.clean(start, bars=False)
    first = int(panel.times.searchsorted(done, "right"))
    reasons = np.zeros(panel.values.shape, np.int8)
    known = load_suspects(dataset.store, panel)
    if now.screen:
        reasons = rows.target.suspects(panel, None)
        reasons[:first] = known[:first]  # those were judged on their whole history
    suspects = screening.suspects(reasons, panel.values, panel.times, panel.series)
    suspects["reason_code"], is_new = reasons[reasons != 0], known[reasons != 0] == 0
    new = suspects[is_new]
    new = new.assign(ts=panel.timeline.local(pd.DatetimeIndex(new["ts"])))
    detail = f"{name_suspects(new)} The `suspects` table lists them all."
    events = [Event(rows.today, "data_fault", detail)] if is_new.any() else []
    panel = panel.without(reasons)
    extent = results.data_extent(dataset.store).set_index("series_id")
    anchor, target = np.log(extent["last_factor"][list(panel.series)].to_numpy()), rows.target

    def rows_of(part: slice) -> pa.Table:
        features = target.decompose(panel.values[:, part], now.hp_lambda, now.window)
        column, row = np.nonzero(np.isfinite(features.trend[first:].T))
        row += first
        columns = {
            "series_id": pa.array(panel.series[part]).take(column),
            "ts": panel.times.to_numpy()[row],
            "trend": features.trend[row, column] + anchor[part][column],
            "slope": features.slope[row, column],
            "cycle": features.cycle[row, column],
            "sigma": pa.array(features.sigma[row, column], from_pandas=True),
        }
        return pa.table(columns)

    size = max(CELLS_PER_PASS // len(panel.times), FEWEST_SERIES)
    parts = (slice(at, at + size) for at in range(0, len(panel.series), size))
    with dataset.recording(*events) as transaction:
        transaction.delete(["anchored_features", "suspect_readings"], "ts > $done", done=done)
        for part in one_ahead(rows_of, parts):
            transaction.insert("anchored_features", part)
        transaction.insert(
            "suspect_readings", suspects[suspects["ts"] > done].drop(columns="value")
        )
        transaction.save(now)
