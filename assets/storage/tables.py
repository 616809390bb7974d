"""Reading and exporting the tables that users see."""

from pathlib import Path

import duckdb
import pandas as pd

from cyclecast.assets.storage.database import Connection, Database
from cyclecast.models.errors import UserError

# Each table, and the order of its rows.
TABLES = {
    "raw": "series_id, ts",
    "files": "file",
    "revisions": "series_id, ts, revised_in_load",
    "quarantine": "file, line",
    "loads": "load_id",
    "actions": "series_id, ts",
    "factors": "series_id, ts",
    "membership": "series_id, ts",
    "clean": "series_id, ts",
    "raw_covariates": "series_id, ts, issued_at, load_id",
    "covariates": "name, series_id, ts, issued_at",
    "adjustments": "series_id, ts",
    "repairs": "series_id, ts, field",
    "disagreements": "series_id, ts",
    "series": "series_id",
    "suspensions": "series_id, ts",
    "jumps": "series_id, ts",
    "features": "series_id, ts",
    "patches": "origin",
    "patch_geometry": "scale, patch",
    "candidates": "model",
    "backtest": "model, series_id, origin, step",
    "metrics": "model, version, split, metric",
    "step_metrics": "model, metric, step",
    "series_metrics": "model, metric, series_id",
    "year_metrics": "model, metric, year",
    "backtest_losses": "model, origin",
    "comparisons": "model, baseline, measure",
    "verdicts": "model",
    "portfolio": "model, ts",
    "scores": "model, datetime, instrument",
    "qlib": "datetime, instrument",
    "forecasts": "issued_at, series_id, origin, step",
    "shadow_forecasts": "issued_at, model, series_id, origin, step",
    "live_losses": "origin, contender",
    "events": "number",
    "replay_events": "number",
}
STORED_IN = {"raw": "raw", "clean": "observations", "features": "anchored_features"}
# A spreadsheet runs a cell that starts like a formula. A leading apostrophe keeps it text.
AS_TEXT = r"""CASE WHEN regexp_matches({0}, '^[=+\-@\t\r]') AND try_cast({0} AS DOUBLE) IS NULL
    THEN '''' || {0} ELSE {0} END AS {0}"""


def read_table(database: Database, dataset: str, table: str) -> pd.DataFrame:
    return database.query(_select(table), dataset)


def count_rows(database: Database, dataset: str, table: str) -> int:
    sql = f"SELECT count(*) n FROM {STORED_IN.get(table, _known(table))} WHERE dataset = ?"
    return int(database.query(sql, dataset).n[0])


def preview(database: Database, dataset: str, table: str, rows: int = 8) -> pd.DataFrame:
    """The latest rows of a table of series, or the first of any other."""
    latest = "ORDER BY ts DESC, series_id" if TABLES[_known(table)] == "series_id, ts" else ""
    if table in STORED_IN:  # spares the view's join on every other row
        last = f"SELECT max(ts, {rows:d})[-1] FROM {STORED_IN[table]} WHERE dataset = $1"
        latest = f"AND ts >= ({last}) {latest}"
    sql = f"SELECT * EXCLUDE (dataset) FROM {table} WHERE dataset = $1 {latest} LIMIT {rows:d}"
    return database.query(sql, dataset)


def series_rows(
    database: Database, dataset: str, table: str, series_id: str, last: int = 2**62
) -> pd.DataFrame:
    sql = (
        f"FROM {_known(table)} WHERE dataset = ? AND series_id = ? ORDER BY ts DESC LIMIT {last:d}"
    )
    return database.query(sql, dataset, series_id)[::-1].reset_index(drop=True)


def export_table(database: Database, dataset: str, table: str, out: Path) -> int:
    """Write a .csv or .parquet file, whole or not at all, and return its number of rows."""
    suffix = out.suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise UserError(f"--out must end in .csv or .parquet; got {out.name!r}.")
    select = _select(table)
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = out.with_name(f".{out.name}.new")
    try:
        with database.read() as connection:
            if suffix == ".csv":
                select = f"SELECT {_as_text(connection, table)} FROM ({select})"
            copy = f"COPY ({select}) TO $2 (FORMAT {suffix[1:]})"
            rows = connection.execute(copy, [dataset, str(draft.resolve())]).fetchall()[0][0]
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
    return rows


def write_csv(rows: pd.DataFrame, out: Path) -> None:
    """Any frame, as safely as a table is exported."""
    with duckdb.connect() as connection:
        connection.register("given", rows)
        copy = f"COPY (SELECT {_as_text(connection, 'given')} FROM given) TO ? (FORMAT csv)"
        connection.execute(copy, [str(out.resolve())])


def _as_text(connection: Connection, table: str) -> str:
    columns = connection.execute(f"DESCRIBE {table}").fetchall()
    texts = [AS_TEXT.format(f'"{name}"') for name, kind, *_ in columns if kind == "VARCHAR"]
    return f"* REPLACE ({', '.join(texts)})" if texts else "*"


def _select(table: str) -> str:
    return f"SELECT * FROM {_known(table)} WHERE dataset = $1 ORDER BY {TABLES[table]}"


def _known(table: str) -> str:
    if table not in TABLES:
        raise UserError(f"There is no table named {table!r}. Choose from {', '.join(TABLES)}.")
    return table
