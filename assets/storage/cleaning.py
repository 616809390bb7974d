"""What cleaning reads from the raw tables and writes to the clean ones."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cyclecast.assets.storage.database import Connection, insert
from cyclecast.assets.storage.raw import ANCHORED, FIGURES

CLEANED = [
    "observations",
    "series",
    "suspensions",
    "covariates",
    "jumps",
    "disagreements",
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
        self._range: dict[str, pd.Timestamp] = {}

    def _run(self, sql: str, **values: object) -> Connection:
        return self.connection.execute(sql, {"dataset": self.dataset, **values})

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

    def side_tables_until(self, last: pd.Timestamp) -> str:
        """A hash of all else that shapes the clean rows up to `last`."""
        parts = {
            "factors": "factor",
            "actions": "dividend, split, rights, rights_price",
            "(FROM quarantine WHERE stage = 'reading')": "reason",
        }
        sums = ", ".join(
            f"""(SELECT sum(hash(series_id, ts, {columns})) FROM {table}
            WHERE dataset = $dataset AND ts <= $last)"""
            for table, columns in parts.items()
        )
        return str(self._run(f"SELECT {sums}", last=last).fetchall()[0])

    def last_rows(self) -> pd.Series:
        """Each series' last raw time, traded or not."""
        query = f"""SELECT series_id, max(ts) AS ts FROM raw
            WHERE dataset = $dataset AND {IN_RANGE} GROUP BY series_id"""
        return self._run(query, **self._range).fetchdf().set_index("series_id")["ts"]

    def begin(self, start: pd.Timestamp, end: pd.Timestamp) -> None:
        """Empty the clean tables."""
        for table in CLEANED:
            self._run(f"DELETE FROM {table} WHERE dataset = $dataset")
        self._run("DELETE FROM quarantine WHERE dataset = $dataset AND stage = 'cleaning'")
        self.choose_bases(start, end)

    def choose_bases(self, start: pd.Timestamp, end: pd.Timestamp) -> None:
        """One for each series.

        Raw prices that cannot be adjusted come last. Otherwise the basis with the most rows
        wins, and among equals raw prices, then backward-adjusted ones, whose anchor never moves.
        """
        self._range = {"start": start, "end": end}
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
            **self._range,
        ).fetchdf()
        self.connection.register("stocks", self.series.rename_axis("stock").reset_index())

    def distinct_times(self, stocks: list[int]) -> pd.DataFrame:
        """Each `ts` and `utc_offset` in order, and whether any value is new at that time."""
        return self._run(
            f"""WITH times AS (
                SELECT ts, utc_offset::DOUBLE AS utc_offset,
                    sum(hash(stock, value) >> 24) FILTER (value != 0) AS fingerprint
                FROM raw JOIN stocks USING (series_id)
                WHERE dataset = $dataset AND {IN_RANGE}
                    AND stock IN (SELECT unnest($stocks))
                GROUP BY ALL
            )
            SELECT ts, utc_offset, fingerprint IS NOT NULL AND fingerprint IS DISTINCT FROM
                lag(fingerprint) OVER (ORDER BY ts, utc_offset) AS moved
            FROM times ORDER BY ALL""",
            stocks=stocks,
            **self._range,
        ).fetchdf()

    def groups(self, prices: bool) -> Iterator[pd.DataFrame]:
        """The raw rows of whole series, about a million at a time, sorted by series and time.

        Rows on another basis than the chosen one are used only beyond its ends, and only if
        both may be raw or a previous close joins them.
        """
        columns = [*FIGURES, *(f"{name}_scale" for name in ANCHORED)] if prices else ["value"]
        for _, group in self.series.groupby(self.series["total"].cumsum() // GROUP_ROWS):
            low, high = group["series_id"].iloc[[0, -1]]
            rows = self.connection.sql(
                f"""SELECT stock, ts, utc_offset::DOUBLE AS utc_offset, raw.rowid AS row,
                    raw.basis::ENUM('', 'raw', 'forward', 'backward') AS basis,
                    (hash(file, load_id) >> 40)::INTEGER AS part, {", ".join(columns)}
                FROM {self.source} raw JOIN stocks USING (series_id)
                WHERE dataset = $dataset AND {IN_RANGE}
                    AND series_id BETWEEN $low AND $high
                    AND (raw.basis = stocks.basis OR (ts < first_ts OR ts > last_ts) AND (
                        raw.basis IN ('', 'raw') AND stocks.basis IN ('', 'raw')
                        OR prev_close IS NOT NULL AND ts > last_ts))
                ORDER BY stock, ts, raw.basis""",
                params={"dataset": self.dataset, "low": low, "high": high, **self._range},
            )
            yield rows.to_arrow_table().to_pandas()  # sooner than `fetchdf`

    def factors(self) -> pd.DataFrame:
        """Where files overlap, the one read last is right."""
        return self._run(
            """SELECT stock, ts, arg_max(factor, factors.rowid) AS factor
            FROM factors JOIN stocks USING (series_id) WHERE dataset = $dataset GROUP BY ALL"""
        ).fetchdf()

    def actions(self) -> pd.DataFrame:
        """Each kind of action on a day comes from the last file that has one.

        A repeated figure counts once, and different ones in that file add up.
        """
        return self._run(
            """WITH ranked AS (
                SELECT *, file = arg_max(file, rowid) FILTER (dividend != 0) OVER day AS pays,
                    file = arg_max(file, rowid) FILTER (split != 1) OVER day AS splits,
                    rowid = max(rowid) FILTER (rights > 0) OVER day AS offers
                FROM actions WHERE dataset = $dataset WINDOW day AS (PARTITION BY series_id, ts)
            )
            SELECT stock, ts, coalesce(sum(DISTINCT dividend) FILTER (pays), 0) AS dividend,
                1 + coalesce(sum(DISTINCT split - 1) FILTER (splits), 0) AS split,
                coalesce(max(rights) FILTER (offers), 0) AS rights,
                coalesce(max(rights_price) FILTER (offers), 0) AS rights_price
            FROM ranked JOIN stocks USING (series_id) GROUP BY ALL"""
        ).fetchdf()

    def unread(self) -> pd.DataFrame:
        return self._run(
            """SELECT DISTINCT stock, ts FROM quarantine JOIN stocks USING (series_id)
            WHERE dataset = $dataset AND ts IS NOT NULL AND reason NOT IN (
                'no closing price', 'missing-value code', 'repeats another row'
            ) AND file IN (SELECT file FROM files WHERE dataset = $dataset AND holds = 'prices')"""
        ).fetchdf()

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

    def last_times(self, count: int) -> pd.DataFrame:
        """The last `ts` in order, and how many `series` have a row at each."""
        rows = f"FROM raw WHERE dataset = $dataset AND {IN_RANGE}"
        query = f"""SELECT ts, count(DISTINCT series_id) AS series {rows} AND ts >= (
            SELECT min(ts) FROM (SELECT DISTINCT ts {rows} ORDER BY ts DESC LIMIT {count:d}))
            GROUP BY ts ORDER BY ts DESC"""
        return self._run(query, **self._range).fetchdf()[::-1]

    def set_aside_after(self, last: pd.Timestamp, reason: str) -> None:
        """Quarantine the rows after `last`, and clean only the others."""
        query = f"""SELECT rowid AS row FROM raw
            WHERE dataset = $dataset AND {IN_RANGE} AND ts > $last"""
        rows = self._run(query, last=last, **self._range).fetchdf()
        self.begin(self._range["start"], last + pd.Timedelta(days=2))
        self.set_aside(rows.assign(reason=reason))

    def count_set_aside(self) -> dict[str, int]:
        query = """SELECT reason, count(*) FROM quarantine WHERE dataset = $dataset
            GROUP BY 1 ORDER BY 2 DESC, 1"""
        return dict(self._run(query).fetchall())

    def membership_span(self) -> tuple[pd.Timestamp | None, int]:
        """When the index membership begins, and how many of the series were ever members."""
        return self._run(
            """SELECT min(ts), count(DISTINCT series.series_id)
            FROM membership LEFT JOIN series USING (dataset, series_id) WHERE dataset = $dataset"""
        ).fetchall()[0]

    def save_profile(self, inputs: str, profile: str) -> None:
        self._run("DELETE FROM profiles WHERE dataset = $dataset")
        self._run(
            "INSERT INTO profiles VALUES ($dataset, $inputs, $profile)",
            inputs=inputs,
            profile=profile,
        )
