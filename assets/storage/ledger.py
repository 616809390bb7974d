"""The append-only ledger of issued forecasts, and what is read from it."""

from datetime import datetime
from typing import TYPE_CHECKING

import pandas as pd

from cyclecast.assets.storage.database import Connection, Database, insert

if TYPE_CHECKING:
    from cyclecast.models.intervals.calibration import Calibration

# Of several issues for one origin, the last counts: each was made before the outcome was known.
LAST_ISSUE = """QUALIFY issued_at = max(issued_at) OVER (
    PARTITION BY role, CASE WHEN role = 'challenger' THEN model END, series_id, origin)"""
COLUMNS = 'series_id, origin, step, ts, "last", forecast, actual'


def last_origin(database: Database, dataset: str, today: datetime) -> pd.Timestamp | None:
    """Up to `today`: rows that were later withdrawn leave their forecasts behind."""
    sql = (
        "SELECT max(origin) origin FROM ledger WHERE dataset = ? AND role = 'live' AND origin <= ?"
    )
    origin = database.query(sql, dataset, today).origin[0]
    return None if pd.isna(origin) else origin


def issued(database: Database, dataset: str, origin: datetime) -> pd.DataFrame:
    """The standing forecasts of every role from one origin."""
    return database.query(
        f"""SELECT * EXCLUDE (dataset, is_price) FROM ledger WHERE dataset = ? AND origin = ?
        {LAST_ISSUE} ORDER BY series_id, step""",
        dataset,
        origin,
    )


def latest_of_each(database: Database, dataset: str, today: datetime) -> pd.DataFrame:
    """Each series' last live forecast, however old."""
    return database.query(
        f"""WITH live AS NOT MATERIALIZED (
            FROM ledger WHERE dataset = $1 AND role = 'live' AND origin <= $2)
        SELECT *, origin < max(origin) OVER () AS stale FROM live
        SEMI JOIN (SELECT series_id, max(origin) origin FROM live GROUP BY 1)
        USING (series_id, origin) {LAST_ISSUE} ORDER BY series_id, step""",
        dataset,
        today,
    )


def live_versions(database: Database, dataset: str) -> set[int]:
    sql = "SELECT DISTINCT version FROM ledger WHERE dataset = ? AND role = 'live'"
    return set(database.query(sql, dataset).version)


def unscored(database: Database, dataset: str, today: datetime) -> pd.DataFrame:
    """Rows of the origins whose whole horizon has passed, and that `live_losses` still lacks."""
    return database.query(
        f"""WITH standing AS (
            FROM outcomes WHERE dataset = $1 AND origin > (
                SELECT coalesce(max(origin), '-infinity') FROM live_losses WHERE dataset = $1)
            {LAST_ISSUE})
        SELECT CASE WHEN role = 'challenger' THEN model ELSE role END AS contender, {COLUMNS}
        FROM standing QUALIFY max(ts) OVER (PARTITION BY origin) <= $2""",
        dataset,
        today,
    )


def live_outcomes(database: Database, dataset: str, today: datetime) -> pd.DataFrame:
    sql = f"""SELECT {COLUMNS} FROM outcomes WHERE dataset = ? AND role = 'live' AND ts <= ?
        {LAST_ISSUE}"""
    return database.query(sql, dataset, today)


def live_sums(
    database: Database, dataset: str, today: datetime, units: dict[str, float], origins: int
) -> pd.DataFrame:
    """By origin and step, of the latest origins. Errors are in `units`, or for prices returns."""
    sql = f"""WITH standing AS (
            FROM outcomes WHERE dataset = $1 AND role = 'live' AND ts <= $2 AND origin >= (
                SELECT min(origin) FROM (
                    SELECT DISTINCT origin FROM ledger WHERE dataset = $1 AND origin < $2
                    ORDER BY origin DESC LIMIT {origins:d}))
            {LAST_ISSUE})
        SELECT origin, step, count(*) AS outcomes,
            sum(((actual - forecast) / coalesce(unit, "last")) ** 2) AS error,
            sum(((actual - "last") / coalesce(unit, "last")) ** 2) AS no_change,
            count_if(actual BETWEEN q05 AND q95)::BIGINT AS within_90,
            count_if(actual BETWEEN q25 AND q75)::BIGINT AS within_50
        FROM standing LEFT JOIN (SELECT unnest($3::TEXT[]) series_id, unnest($4::DOUBLE[]) unit)
            USING (series_id)
        WHERE actual IS NOT NULL AND (unit IS NOT NULL OR len($3::TEXT[]) = 0)
        GROUP BY ALL ORDER BY ALL"""
    return database.query(sql, dataset, today, list(units), list(units.values()))


def losses(database: Database, dataset: str, since: datetime) -> pd.DataFrame:
    """One row an origin from `since` on, one column a contender."""
    rows = database.query("FROM live_losses WHERE dataset = ? AND origin >= ?", dataset, since)
    return rows.pivot(index="origin", columns="contender", values="loss")


def matured(database: Database, dataset: str, after: datetime, today: datetime) -> pd.DataFrame:
    """Live forecasts that matured after `after`, each only up to the next origin: no overlap."""
    source = f"""FROM outcomes WHERE dataset = $1 AND role = 'live' AND ts > $2
        AND origin >= (SELECT coalesce(max(origin), '-infinity') FROM ledger
                       WHERE dataset = $1 AND role = 'live' AND origin <= $2)
        AND origin <= $3 {LAST_ISSUE}"""
    return database.query(_up_to_next_origin(source), dataset, after, today)


def held_out(database: Database, dataset: str, model: str, origins: list[datetime]) -> pd.DataFrame:
    """The same rows as `matured` gives, from a candidate's backtest at these origins."""
    source = "FROM backtest WHERE dataset = $1 AND model = $2 AND origin IN (SELECT unnest($3))"
    return database.query(_up_to_next_origin(source), dataset, model, origins)


def backtest_origins(database: Database, dataset: str, model: str) -> pd.DatetimeIndex:
    sql = "SELECT DISTINCT origin FROM backtest WHERE dataset = ? AND model = ? ORDER BY origin"
    return pd.DatetimeIndex(database.query(sql, dataset, model).origin)


def last_seen(database: Database, dataset: str, since: datetime, today: datetime) -> pd.Series:
    """The last time of each series that has a row in this span."""
    sql = """SELECT series_id, max(ts) ts FROM observations
        WHERE dataset = ? AND ts BETWEEN ? AND ? GROUP BY ALL ORDER BY series_id"""
    return database.query(sql, dataset, since, today).set_index("series_id")["ts"]


def calibration(database: Database, dataset: str, run_id: str, today: datetime) -> pd.DataFrame:
    """The stored state of one run's intervals, if it has one that is not from the future."""
    sql = "FROM calibrations WHERE dataset = ? AND run_id = ? AND through <= ?"
    return database.query(sql, dataset, run_id, today)


def put_calibration(
    connection: Connection, dataset: str, run_id: str, state: "Calibration"
) -> None:
    keys = [dataset, run_id]
    connection.execute("DELETE FROM calibrations WHERE dataset = ? AND run_id = ?", keys)
    row = pd.DataFrame([{"through": state.through, "stretch": state.stretch.ravel()}])
    insert(connection, "calibrations", row.assign(run_id=run_id), dataset)


def keep_calibrations(connection: Connection, dataset: str, run_ids: list[str]) -> None:
    """Of these runs and the candidates. Another can be worked out again from its saved state."""
    connection.execute(
        """DELETE FROM calibrations WHERE dataset = $1 AND NOT list_contains($2, run_id)
        AND run_id NOT IN (SELECT run_id FROM candidates WHERE dataset = $1)""",
        [dataset, run_ids],
    )


def _up_to_next_origin(source: str) -> str:
    return f"""WITH issued AS ({source}),
        spans AS (
            SELECT origin, lead(origin) OVER (ORDER BY origin) AS next_origin
            FROM (SELECT DISTINCT origin FROM issued))
        SELECT {COLUMNS} FROM issued JOIN spans USING (origin)
        WHERE ts <= next_origin AND actual IS NOT NULL ORDER BY origin, series_id, step"""
