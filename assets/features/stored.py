"""The `features` table: the same causal transforms that a model applies, kept for reading."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.overlap import one_ahead
from cyclecast.assets.storage import cleaned, results
from cyclecast.assets.storage.database import insert, replace
from cyclecast.models.features.trend import settled_rows
from cyclecast.models.targets.kinds import TARGETS

CELLS_PER_PASS = 1_250_000  # bounds the memory
FEWEST_SERIES = 100  # in a pass, which costs a step of the filter for each row
TESTED_SERIES, TESTED_ROWS = 50, 2_000


def store_features(dataset: Dataset) -> float:
    """Bring the table up to date, only adding rows if cleaning only added some. Returns λ."""
    database, name, profile = dataset.database, dataset.name, dataset.profile
    window = dataset.settings.volatility_window
    target = TARGETS[profile.kind]
    hp_lambda = target.hp_lambda(profile.timeline, dataset.settings)
    done = dataset.done_through("features", hp_lambda, window)
    if done == profile.last:
        return hp_lambda
    start, appends = cleaned.EVER, done != cleaned.EVER
    if appends:
        needed = max(settled_rows(hp_lambda), window)
        start = cleaned.history_start(database, name, profile, done, needed)
    panel = cleaned.load_panel(database, name, start, bars=False)
    first = int(panel.times.searchsorted(done, "right"))
    extent = results.data_extent(database, name).set_index("series_id")
    anchor = np.log(extent["last_factor"][list(panel.series)].to_numpy())

    def rows_of(part: slice) -> pa.Table:
        features = target.decompose(panel.values[:, part], hp_lambda, window)
        column, row = np.nonzero(np.isfinite(features.trend[first:].T))
        row += first
        rows = {
            "series_id": pa.array(panel.series[part]).take(column),
            "ts": panel.times.to_numpy()[row],
            "trend": features.trend[row, column] + anchor[part][column],
            "cycle": features.cycle[row, column],
            "sigma": pa.array(features.sigma[row, column], from_pandas=True),
        }
        return pa.table(rows)

    size = max(CELLS_PER_PASS // len(panel.times), FEWEST_SERIES)
    parts = (slice(at, at + size) for at in range(0, len(panel.series), size))
    with database.write() as connection:
        if not appends:
            replace(connection, "anchored_features", pd.DataFrame(), name)
        for rows in one_ahead(rows_of, parts):
            insert(connection, "anchored_features", rows, name)
        dataset.mark_done(connection, "features", hp_lambda, window)
    return hp_lambda


def unit_root_p_values(dataset: Dataset) -> pd.Series:
    """Augmented Dickey–Fuller p-values of recent z, for up to 50 evenly chosen series."""
    from statsmodels.tsa.stattools import adfuller

    names = sorted(results.data_extent(dataset.database, dataset.name)["series_id"])
    chosen = names[:: -(-len(names) // TESTED_SERIES)]
    found = {}
    for name, z in results.recent_z(dataset.database, dataset.name, chosen, TESTED_ROWS).items():
        if len(z) >= 100 and np.ptp(z) > 0:
            with warnings.catch_warnings(action="ignore"):
                found[name] = adfuller(z, maxlag=5, autolag=None)[1]
    return pd.Series(found, dtype=float)
