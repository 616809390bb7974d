"""What cleaning reads from the raw tables and writes to the clean ones."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from cyclecast.assets.storage.database import Connection, insert
from cyclecast.assets.storage.raw import is_format1

CLEANED = [
    "observations",
    "series",
    "suspensions",
    "covariates",
    "jumps",
    "disagreements",
    "adjustments",
    "repairs",
    "findings",
    "evidence",
    "tails",
    "profiles",
]
GROUP_ROWS = 1_000_000
WALL_TIME = "ts + to_minutes(coalesce(utc_offset, 0))"
IN_RANGE = f"{WALL_TIME} BETWEEN $start AND $end - INTERVAL 1 MICROSECOND"


class Cleaning:
    """One rewrite of a dataset's clean tables, inside the caller's transaction.

    Rows name a series by `stock`, its position in `self.series`, which is cheaper than text.
    """

    source = "raw"

    def __init__(self, connection: Connection, dataset: str) -> None:
        self.connection, self.dataset = connection, dataset
        self.series = pd.DataFrame()
        self.range: dict[str, pd.Timestamp] = {}  # the `start` and `end` of the rows to clean

    def _run(self, sql: str, **values: object) -> Connection:
        return self.connection.execute(sql, {"dataset": self.dataset, **values})

    @cached_property
    def format1(self) -> bool:
        return is_format1(self.connection, self.dataset)

    def stored_profile(self) -> tuple[str, str] | None:
        """What was last cleaned, and its profile."""
        query = "SELECT inputs, profile FROM profiles WHERE dataset = $dataset"
        return next(iter(self._run(query).fetchall()), None)

    def stored(self, table: str) -> pd.DataFrame:
        return self._run(
            f"SELECT * EXCLUDE dataset FROM {table} WHERE dataset = $dataset"
        ).fetchdf()

    def count(self, table: str) -> int:
        return self._run(f"SELECT count(*) FROM {table} WHERE dataset = $dataset").fetchall()[0][0]

    def begin(self, start: pd.Timestamp, end: pd.Timestamp) -> None:
        self.empty()
        self.choose_bases(start, end)

    def empty(self) -> None:
        for table in CLEANED:
            self._run(f"DELETE FROM {table} WHERE dataset = $dataset")
        self._run("DELETE FROM quarantine WHERE dataset = $dataset AND stage = 'cleaning'")

    def choose_bases(self, start: pd.Timestamp, end: pd.Timestamp) -> None:
        """One for each series.

        Raw prices that cannot be adjusted come last. Otherwise the basis with the most rows
        wins, and among equals raw prices, then backward-adjusted ones, whose anchor never moves.
        """
        self.range = {"start": start, "end": end}
        self.series = self._run(
            f"""WITH sided AS (
                SELECT series_id FROM factors WHERE dataset = $dataset
                UNION SELECT series_id FROM actions WHERE dataset = $dataset
            ), bases AS (
                SELECT series_id, basis, count(*) AS row_count, min(ts) AS first_ts,
                    max(ts) AS last_ts, arg_max(nullif(name, ''), ts) AS name,
                    count(coalesce(prev_close, adj_close, factor, dividend, split)) AS sourced
                FROM {self.source} WHERE dataset = $dataset AND {IN_RANGE} GROUP BY ALL
            )
            SELECT series_id, basis, name, first_ts, last_ts, count(*) OVER own AS bases,
                (sum(row_count) OVER own)::BIGINT AS total
            FROM bases WINDOW own AS (PARTITION BY series_id)
            QUALIFY 1 = row_number() OVER (
                PARTITION BY series_id
                ORDER BY basis = 'raw' AND sourced = 0 AND series_id NOT IN (FROM sided),
                    row_count DESC, list_position(['raw', 'backward', 'forward', ''], basis)
            ) ORDER BY series_id""",
            **self.range,
        ).fetchdf()
        self.connection.register("stocks", self.series.rename_axis("stock").reset_index())

    def distinct_times(self, stocks: list[int]) -> pd.DataFrame:
        """Each `ts` and `utc_offset` in order, its count of `series`, and if any value is new."""
        return self._run(
            f"""WITH times AS (
                SELECT ts, utc_offset::DOUBLE AS utc_offset, count(*) AS series,
                    sum(hash(stock, value) >> 24) FILTER (value != 0) AS fingerprint
                FROM {self.source} JOIN stocks USING (series_id)
                WHERE dataset = $dataset AND {IN_RANGE}
                    AND stock IN (SELECT unnest($stocks))
                GROUP BY ALL
            )
            SELECT ts, utc_offset, series, fingerprint IS NOT NULL AND fingerprint IS DISTINCT FROM
                lag(fingerprint) OVER (ORDER BY ts, utc_offset) AS moved
            FROM times ORDER BY ALL""",
            stocks=stocks,
            **self.range,
        ).fetchdf()

    def groups(self) -> Iterator[pd.DataFrame]:
        """The raw rows of whole series, about a million at a time, sorted by series and time."""
        for _, group in self.series.groupby(self.series["total"].cumsum() // GROUP_ROWS):
            low, high = group["series_id"].iloc[[0, -1]]
            rows = self.connection.sql(
                f"""SELECT stock, ts, utc_offset::DOUBLE AS utc_offset, raw.rowid AS row, value,
                    volume
                FROM raw JOIN stocks USING (series_id)
                WHERE dataset = $dataset AND {IN_RANGE} AND series_id BETWEEN $low AND $high
                ORDER BY stock, ts""",
                params={"dataset": self.dataset, "low": low, "high": high, **self.range},
            )
            yield rows.to_arrow_table().to_pandas()  # sooner than `fetchdf`

    def write(self, table: str, rows: pd.DataFrame) -> None:
        if len(rows):
            names = self.series["series_id"].array.take(rows["stock"].to_numpy(np.int64))
            insert(
                self.connection,
                table,
                rows.drop(columns="stock").assign(series_id=names),
                self.dataset,
            )

    def set_aside(self, rows: pd.DataFrame) -> None:
        """Quarantine the raw rows with these `row` numbers, each for its `reason`."""
        if len(rows):
            self.connection.register("aside", rows[["row", "reason"]])
            self._run(
                f"""INSERT INTO quarantine
                SELECT $dataset, 'cleaning', file, line, series_id, ts, reason, value::VARCHAR
                FROM {self.source} raw JOIN aside ON raw.rowid = aside.row"""
            )

    def count_set_aside(self) -> dict[str, int]:
        query = """SELECT reason, count(*) FROM quarantine WHERE dataset = $dataset
            GROUP BY 1 ORDER BY 2 DESC, 1"""
        return dict(self._run(query).fetchall())

    def lost_series(self) -> pd.DataFrame:
        """Those of which every row was set aside, each with its most common `reason`."""
        return self._run(
            """WITH kept AS (
                SELECT series_id FROM series WHERE dataset = $dataset
                UNION SELECT series_id FROM raw_covariates WHERE dataset = $dataset
            ), read AS (SELECT series_id FROM raw WHERE dataset = $dataset)
            SELECT series_id, mode(reason) AS reason
            FROM quarantine JOIN files USING (dataset, file)
            WHERE dataset = $dataset AND series_id != '' AND ts IS NOT NULL
                AND holds IN ('prices', 'series') AND series_id NOT IN (FROM kept)
                AND (stage = 'cleaning' OR series_id NOT IN (FROM read))
            GROUP BY 1 ORDER BY 1"""
        ).fetchdf()

    def save_profile(self, inputs: str, profile: str) -> None:
        self._run("DELETE FROM profiles WHERE dataset = $dataset")
        self._run(
            "INSERT INTO profiles VALUES ($dataset, $inputs, $profile)",
            inputs=inputs,
            profile=profile,
        )
