"""Candidates, their backtests and their metrics."""

from collections.abc import Mapping
from datetime import datetime

import pandas as pd

from cyclecast.assets.storage.database import Connection, Database, insert

# What is computed from a candidate's backtest, besides its metrics.
BACKTEST_TABLES = (
    "backtest",
    "backtest_losses",
    "step_metrics",
    "series_metrics",
    "year_metrics",
    "portfolio",
    "comparisons",
    "verdicts",
)
LIVE_TABLES = ("calibrations", "ledger", "live_losses", "events", "state")
RESULT_TABLES = ("candidates", "metrics", *BACKTEST_TABLES, *LIVE_TABLES)


def candidates(database: Database, dataset: str) -> pd.DataFrame:
    """Best on validation first, and the baselines first among equals. Failed ones come last."""
    return database.query(
        """SELECT * EXCLUDE (dataset) FROM candidates WHERE dataset = ?
        ORDER BY selection_loss NULLS LAST, model != 'naive', model != 'ridge', model""",
        dataset,
    )


def put_candidate(connection: Connection, dataset: str, row: Mapping[str, object]) -> None:
    """Store a candidate, and drop what was computed from the one that it replaces."""
    _drop_candidates(connection, dataset, "model = ?", row["model"])
    insert(connection, "candidates", pd.DataFrame([row]), dataset)


def keep_candidates(connection: Connection, dataset: str, models: list[str]) -> None:
    _drop_candidates(connection, dataset, "NOT list_contains(?, model)", models)


def clear_backtest(connection: Connection, dataset: str, model: str) -> None:
    keys = [dataset, model]
    for table in BACKTEST_TABLES:
        connection.execute(f"DELETE FROM {table} WHERE dataset = ? AND model = ?", keys)
    connection.execute(
        "DELETE FROM metrics WHERE dataset = ? AND model = ? AND split = 'test'", keys
    )


def add_metrics(
    connection: Connection,
    dataset: str,
    model: str,
    split: str,
    scores: Mapping[str, float],
    version: int | None = None,
) -> None:
    rows = pd.DataFrame({"metric": list(scores), "value": list(scores.values())})
    if scores:
        insert(
            connection, "metrics", rows.assign(model=model, split=split, version=version), dataset
        )


def scores(database: Database, dataset: str, split: str) -> pd.DataFrame:
    """One row a candidate, one column a metric."""
    rows = database.query("FROM metrics WHERE dataset = ? AND split = ?", dataset, split)
    return rows.pivot(index="model", columns="metric", values="value")


def leaderboard(database: Database, dataset: str) -> pd.DataFrame:
    """Test scores, in the order of the validation loss that picks the champion."""
    listed = candidates(database, dataset).set_index("model")
    test = scores(database, dataset, "test")
    sql = "SELECT model, among_best, verdict FROM verdicts WHERE dataset = ?"
    verdicts = database.query(sql, dataset).set_index("model")
    return listed[["selection_loss", "seconds", "error"]].join(verdicts).join(test).reset_index()


def upkeep_costs(database: Database, dataset: str) -> dict[str, float]:
    """What it took to fit every version after the first."""
    sql = "FROM metrics WHERE dataset = ? AND split = 'fit' AND version > 1"
    costs = database.query(sql, dataset)
    total = costs.groupby("metric")["value"].sum()
    fits = {"fits": costs["version"].nunique()}
    return fits | {f"fit_{name}": float(total.get(name, 0)) for name in ("steps", "seconds")}


def backtest_sample(database: Database, dataset: str, series_id: str) -> pd.DataFrame:
    """Every model's furthest step for one series."""
    return database.query(
        """FROM backtest WHERE dataset = $1 AND series_id = $2
        AND step = (SELECT max(step) FROM backtest WHERE dataset = $1) ORDER BY ts""",
        dataset,
        series_id,
    )


def extreme_bars(database: Database, dataset: str, since: datetime) -> pd.DataFrame:
    """The bars that may have closed at a price limit: all but those well inside their range."""
    return database.query(
        """SELECT series_id, ts, raw_value AS close, high, low, limit_up, limit_down
        FROM observations WHERE dataset = ? AND ts >= ?
        AND NOT coalesce(low > 0 AND raw_value BETWEEN 1.001 * low AND 0.999 * high, false)""",
        dataset,
        since,
    )


def data_extent(database: Database, dataset: str) -> pd.DataFrame:
    """One row a series: the freshest first, and among those the longest."""
    return database.query(
        "FROM series WHERE dataset = ? ORDER BY last_ts DESC, row_count DESC, series_id", dataset
    )


def recent_z(database: Database, dataset: str, series: list[str], rows: int) -> pd.Series:
    """For each of these series, an array of its last values of z."""
    sql = f"""SELECT series_id, list_reverse(arg_max(z, ts, {rows:d})) AS z FROM features
        WHERE dataset = ? AND series_id IN (SELECT unnest(?)) AND z IS NOT NULL
        GROUP BY series_id ORDER BY series_id"""
    return database.query(sql, dataset, series).set_index("series_id")["z"]


def rows_stamp(database: Database, dataset: str) -> str:
    """The last load, and the load and settings that were last cleaned."""
    sql = """SELECT concat_ws(' ', (SELECT coalesce(max(load_id), 0) FROM loads WHERE dataset = $1),
        (SELECT inputs FROM profiles WHERE dataset = $1)) AS stamp"""
    return database.query(sql, dataset)["stamp"][0]


def clear_results(connection: Connection, dataset: str) -> None:
    """Leave only the dataset's rows, as if no model had ever been trained on them."""
    for table in RESULT_TABLES:
        connection.execute(f"DELETE FROM {table} WHERE dataset = ?", [dataset])


def _drop_candidates(connection: Connection, dataset: str, condition: str, value: object) -> None:
    for table in ("candidates", "metrics", *BACKTEST_TABLES):
        of_candidate = "AND version IS NULL" if table == "metrics" else ""
        sql = f"DELETE FROM {table} WHERE dataset = ? AND {condition} {of_candidate}"
        connection.execute(sql, [dataset, value])
