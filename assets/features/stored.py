"""The `features` table: the same causal transforms that a model applies, kept for reading."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from cyclecast.assets.dataset import Dataset, digest
from cyclecast.assets.storage import journal, results
from cyclecast.assets.storage.database import insert, replace
from cyclecast.assets.storage.raw import spill_early
from cyclecast.models.design import resolve_lambda
from cyclecast.models.transforms.features import compute_features
from cyclecast.models.transforms.trend import warmup_rows

SERIES_PER_PASS = 500  # bounds the memory
FORGETTING = 3  # warm-ups, after which the filter's start shows only in the twelfth digit
TESTED_SERIES, TESTED_ROWS = 50, 2_000


def store_features(dataset: Dataset) -> float:
    """Bring the table up to date, only adding rows if cleaning only added some. Returns λ."""
    profile, window = dataset.profile, dataset.settings.volatility_window
    hp_lambda = resolve_lambda(profile.kind, profile.timeline, dataset.settings)
    source = {"of": digest(profile.rewritten, hp_lambda, window), "last": str(profile.last)}
    stored = dataset.state("features") or {}
    if stored == source:
        return hp_lambda
    panel, appends = dataset.panel, stored.get("of") == source["of"]
    first = int(panel.times.searchsorted(stored["last"], "right")) if appends else 0
    extent = results.data_extent(dataset.database, dataset.name).set_index("series_id")
    anchor, names = (
        np.log(extent["last_factor"][list(panel.series)].to_numpy()),
        pa.array(panel.series),
    )
    with dataset.database.write() as connection:
        spill_early(connection)
        if not appends:
            replace(connection, "anchored_features", pd.DataFrame(), dataset.name)
        for start, part in _passes(
            panel.values, first, FORGETTING * warmup_rows(hp_lambda) + window
        ):
            features = compute_features(panel.values[start:, part], panel.kind, hp_lambda, window)
            column, row = np.nonzero(np.isfinite(features.trend[first - start :].T))
            row += first - start
            rows = {
                "series_id": names.take(part[column]),
                "ts": panel.times.to_numpy()[start + row],
                "trend": features.trend[row, column] + anchor[part[column]],
                "cycle": features.cycle[row, column],
                "sigma": pa.array(features.sigma[row, column], from_pandas=True),
            }
            insert(connection, "anchored_features", pa.table(rows), dataset.name)
        journal.set_state(connection, dataset.name, "features", source)
    return hp_lambda


def _passes(values: np.ndarray, first: int, needed: int) -> Iterator[tuple[int, np.ndarray]]:
    """Some columns at a time, and a row from which they have `needed` values before `first`."""
    start = max(first - needed - needed // 8, 0)
    dense = np.isfinite(values[start:first]).sum(axis=0) >= needed
    wanted = np.isfinite(values[first:]).any(axis=0)
    for begin, columns in (
        (start, np.flatnonzero(wanted & dense)),
        (0, np.flatnonzero(wanted & ~dense)),
    ):
        for at in range(0, len(columns), SERIES_PER_PASS):
            yield begin, columns[at : at + SERIES_PER_PASS]


def unit_root_p_values(dataset: Dataset) -> pd.Series:
    """Augmented Dickey–Fuller p-values of recent z, for up to 50 evenly chosen series."""
    from statsmodels.tsa.stattools import adfuller

    panel, settings = dataset.panel, dataset.settings
    every = -(-len(panel.series) // TESTED_SERIES)
    hp_lambda = resolve_lambda(panel.kind, panel.timeline, settings)
    z = compute_features(
        panel.values[:, ::every], panel.kind, hp_lambda, settings.volatility_window
    ).z
    found = {}
    for name, column in zip(panel.series[::every], z.T, strict=True):
        recent = column[np.isfinite(column)][-TESTED_ROWS:]
        if len(recent) >= 100 and np.ptp(recent) > 0:
            with warnings.catch_warnings(action="ignore"):
                found[name] = adfuller(recent, maxlag=5, autolag=None)[1]
    return pd.Series(found, dtype=float)
