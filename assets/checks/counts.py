"""The figures behind the asset checks."""

import warnings
from datetime import datetime

import numpy as np
import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.storage import features, results, tables
from cyclecast.assets.storage.store import State

TESTED_SERIES, TESTED_ROWS = 50, 2_000


class Checked(State):
    key = "unique_keys"
    rewritten: str = ""  # the last full cleaning
    through: datetime = datetime.min


class UnitRoots(State):
    key = "unit_roots"
    source: str = ""  # of the features that were tested
    rows: int = 0
    p_values: dict[str, float] = {}


def repeated_keys(dataset: Dataset) -> int:
    """How many pairs of series and time have more than one clean row.

    Rows that have passed are skipped, unless the table holds more or fewer than cleaning wrote.
    """
    store, profile, checked = dataset.store, dataset.rows.profile, dataset.store.state(Checked)
    if (checked.rewritten, tables.count_rows(store, "clean")) != (profile.rewritten, profile.rows):
        checked = Checked()
    sql = """SELECT count(*) FROM (
        SELECT 1 FROM observations WHERE dataset = $dataset AND ts > $after
        GROUP BY series_id, ts HAVING count(*) > 1)"""
    count = store.value(sql, after=checked.through)
    if not count and checked.through < profile.last:
        store.save(Checked(rewritten=profile.rewritten, through=profile.last))
    return count


def non_positive_prices(dataset: Dataset) -> int:
    """How many adjusted prices are not positive and finite. A regular series may be anything."""
    sql = """SELECT count(*) FROM clean
        WHERE dataset = $dataset AND NOT (value > 0 AND isfinite(value))"""
    return dataset.store.value(sql) if dataset.rows.target.relative else 0


def unit_root_p_values(dataset: Dataset) -> pd.Series:
    """Augmented Dickey–Fuller p-values of recent z. They stand until the rows grow by a percent."""
    store, rows = dataset.store, dataset.rows.profile.rows
    tested, decomposed = store.state(UnitRoots), store.state(features.Decomposed)
    source = f"{decomposed.method} {decomposed.rewritten}"
    if tested.source != source or abs(rows - tested.rows) > rows / 100:
        store.save(tested := UnitRoots(source=source, rows=rows, p_values=_test(dataset)))
    return pd.Series(tested.p_values, dtype=float)


def _test(dataset: Dataset) -> dict[str, float]:
    """Some evenly chosen series."""
    from statsmodels.tsa.stattools import adfuller

    names = sorted(results.data_extent(dataset.store)["series_id"])
    chosen = names[:: -(-len(names) // TESTED_SERIES)]
    found = {}
    for name, z in features.recent_z(dataset.store, chosen, TESTED_ROWS).items():
        if len(z) >= 100 and np.ptp(z) > 0:
            with warnings.catch_warnings(action="ignore"):
                found[name] = adfuller(z, maxlag=5, autolag=None)[1]
    return {name: p for name, p in found.items() if np.isfinite(p)}
