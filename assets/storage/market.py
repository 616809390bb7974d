"""What the cleaning of prices reads and writes, beyond what all cleaning does."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cyclecast.assets.storage.cleaning import GROUP_ROWS, IN_RANGE, WALL_TIME, Cleaning
from cyclecast.assets.storage.database import insert
from cyclecast.assets.storage.raw import ANCHORED, FIGURES
from cyclecast.models.data.timeline import DAY

BASES = ["", "raw", "forward", "backward"]
SAME_BARS = 20  # that two codes must share to be one stock
DATE = f"date_trunc('day', {WALL_TIME})::TIMESTAMP"


class MarketCleaning(Cleaning):
    def bars(self, whole: bool = False) -> Iterator[dict[str, np.ndarray]]:
        """The raw rows of whole stocks as columns, sorted by stock and time.

        A column that is blank throughout is left out.
        """
        scales = [f"nullif({name}_scale, 1) AS {name}_scale" for name in ANCHORED]
        numbers = ", ".join([*FIGURES, "change", "utc_offset::DOUBLE AS utc_offset", *scales])
        cases = " ".join(f"WHEN '{basis}' THEN {at}" for at, basis in enumerate(BASES))
        sizes = self.series["total"].cumsum() // (np.inf if whole else GROUP_ROWS)
        names = pa.array(self.series["series_id"].tolist())
        for _, group in self.series.groupby(sizes):
            low, high = group["series_id"].iloc[[0, -1]]
            # Without a join or a sort, rows come as they are stored, which is often in order.
            rows = self.connection.sql(
                f"""SELECT series_id, ts, rowid AS row, (CASE basis {cases} END)::TINYINT AS basis,
                    (hash(file, load_id) >> 40)::INTEGER AS part, {numbers}
                FROM {self.source}
                WHERE dataset = $dataset AND {IN_RANGE} AND series_id BETWEEN $low AND $high""",
                params={"dataset": self.dataset, "low": low, "high": high, **self.range},
            ).to_arrow_table()
            stock = pc.index_in(rows["series_id"], names)
            columns = _sorted(rows.drop_columns("series_id").append_column("stock", stock))
            yield self._on_one_basis(columns) if (group["bases"] > 1).any() else columns

    def _on_one_basis(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Rows on another basis than the chosen one are used only beyond its ends, and only if
        both may be raw or a previous close joins them.
        """
        stock, ts, basis = columns["stock"], columns["ts"], columns["basis"]
        chosen = self.series["basis"].map(BASES.index).to_numpy()[stock]
        early = ts < self.series["first_ts"].to_numpy()[stock]
        late = ts > self.series["last_ts"].to_numpy()[stock]
        may_be_raw = np.maximum(basis, chosen) <= BASES.index("raw")
        joined = ~np.isnan(columns.get("prev_close", np.nan))
        kept = (basis == chosen) | (early | late) & may_be_raw | late & joined
        return {name: cells[kept] for name, cells in columns.items()}

    def write_columns(self, table: str, columns: dict[str, np.ndarray]) -> None:
        """Like `write`, and sooner for many rows."""
        arrays = {name: pa.array(cells, from_pandas=True) for name, cells in columns.items()}
        names = pa.array(self.series["series_id"].tolist())
        arrays["series_id"] = pa.DictionaryArray.from_arrays(arrays.pop("stock"), names)
        insert(self.connection, table, pa.table(arrays), self.dataset)

    def edge_counts(self, times: pd.DataFrame, count: int) -> pd.Series:
        """How many stocks have a row on each of the first and last dates of these `times`."""
        wall = times["ts"] + pd.to_timedelta(times["utc_offset"].fillna(0), unit="min")
        dates = np.unique(wall.dt.normalize())
        early, late = pd.DatetimeIndex([dates[:count][-1], dates[-count:][0]])
        query = f"""SELECT {DATE} AS date, count(DISTINCT series_id) AS series FROM {self.source}
            WHERE dataset = $dataset AND {IN_RANGE} AND ts NOT BETWEEN $early AND $late
            GROUP BY date ORDER BY date"""
        found = self._run(query, early=early + 2 * DAY, late=late - 2 * DAY, **self.range)
        counts = found.fetchdf().set_index("date")["series"]
        return counts[(counts.index <= early) | (counts.index >= late)]

    def leave_out(self, dates: pd.Index) -> None:
        """Clean only the rows between these dates, which lie at either end."""
        query = f"""SELECT min({DATE}), max({DATE}) FROM {self.source}
            WHERE dataset = $dataset AND {IN_RANGE} AND {DATE} NOT IN (SELECT unnest($dates))"""
        first, last = self._run(query, dates=dates.tolist(), **self.range).fetchall()[0]
        self.choose_bases(pd.Timestamp(first), pd.Timestamp(last) + DAY)

    def set_aside_dates(self, reasons: pd.Series) -> None:
        """Quarantine the rows of each date in the index, for its reason."""
        query = f"""SELECT rowid AS row FROM {self.source}
            WHERE dataset = $dataset AND {DATE} = $date"""
        for date, reason in reasons.items():
            self.set_aside(self._run(query, date=date).fetchdf().assign(reason=reason))

    def dates_set_aside(self, reasons: list[str]) -> pd.DataFrame:
        """For each of these reasons: its first time, how many `series` have it, and one's place."""
        return self._run(
            """SELECT reason, ts, file, line, count(*) OVER (PARTITION BY reason, ts) AS series
            FROM quarantine WHERE dataset = $dataset AND reason IN (SELECT unnest($reasons))
            QUALIFY 1 = row_number() OVER (PARTITION BY reason ORDER BY ts, series_id)
            ORDER BY ts""",
            reasons=reasons,
        ).fetchdf()

    def renames(self) -> list[dict[str, Any]]:
        """The `old` codes whose bars `since` some time are those of a `new` one that goes on."""
        if self.series["last_ts"].nunique() == 1:
            return []
        traded = f"(FROM {self.source} WHERE dataset = $dataset AND volume > 0 AND {IN_RANGE})"
        pairs = self._run(
            f"""WITH ended AS (
                SELECT series_id AS old, last_ts AS ends, max(ts) AS ts,
                    arg_max(value, ts) AS value, arg_max(volume, ts) AS volume
                FROM {traded} JOIN stocks USING (series_id)
                WHERE last_ts < (SELECT max(last_ts) FROM stocks) GROUP BY ALL
            )
            SELECT DISTINCT old, series_id AS new, first_ts AS since
            FROM ended JOIN {traded} USING (ts, value, volume) JOIN stocks USING (series_id)
            WHERE last_ts > ends""",
            **self.range,
        ).fetchdf()
        if pairs.empty:
            return []
        self.connection.register("pairs", pairs)
        same = self._run(
            f"""SELECT old, new, since FROM pairs
            JOIN {traded} a ON a.series_id = old AND a.ts >= since
            LEFT JOIN (FROM {traded} WHERE series_id IN (SELECT new FROM pairs)) b
                ON b.series_id = new AND b.ts = a.ts AND b.value = a.value AND b.volume = a.volume
            GROUP BY ALL
            HAVING count(DISTINCT b.volume) >= {SAME_BARS} AND count(b.ts) >= 0.9 * count(*)
            ORDER BY old, new""",
            **self.range,
        ).fetchdf()
        return same.drop_duplicates("old").to_dict("records")

    def factors(self) -> pd.DataFrame:
        """Where files overlap, the one read last is right."""
        return self._run(
            f"""SELECT stock, ts, arg_max(factor, number) AS factor
            FROM ({self._factor_rows()}) GROUP BY ALL ORDER BY stock, ts"""
        ).fetchdf()

    def _factor_rows(self) -> str:
        return """SELECT stock, ts, factor, factors.rowid AS number, first_ts
            FROM factors JOIN stocks USING (series_id) WHERE dataset = $dataset"""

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

    def latest(self, table: str) -> Iterator[tuple[int, pd.Series]]:
        """How many days of single stocks a clean table lists, and its last row, if it has any."""
        own = f"FROM {table} WHERE dataset = $dataset"
        rows = self._run(
            f"""SELECT (SELECT count(DISTINCT (series_id, ts)) {own}) AS days, ts AS moment, *
            {own} ORDER BY ALL DESC LIMIT 1"""
        ).fetchdf()
        return ((row["days"], row) for _, row in rows.iterrows())

    def membership_span(self) -> tuple[pd.Timestamp | None, int]:
        """When the index membership begins, and how many of the series were ever members."""
        return self._run(
            """SELECT min(ts), count(DISTINCT series.series_id)
            FROM membership LEFT JOIN series USING (dataset, series_id) WHERE dataset = $dataset"""
        ).fetchall()[0]

    def findings(self) -> str | None:
        rows = self._run("SELECT findings FROM findings WHERE dataset = $dataset").fetchall()
        return rows[0][0] if rows else None

    def save_findings(self, findings: str, evidence: dict[str, np.ndarray]) -> None:
        for table in ("findings", "evidence"):
            self._run(f"DELETE FROM {table} WHERE dataset = $dataset")
        self._run("INSERT INTO findings VALUES ($dataset, $findings)", findings=findings)
        totals = pd.DataFrame(evidence).rename_axis(index="stock", columns="name").stack()
        self.write("evidence", totals[totals != 0].reset_index(name="total"))

    def keep_tails(self, since: pd.Series) -> None:
        """Copy each stock's raw rows from its time in `since` on, or all if it has none."""
        self.connection.register("cuts", self._cuts(since))
        self._run(
            """INSERT INTO tails SELECT raw.* FROM raw JOIN cuts USING (series_id)
            WHERE dataset = $dataset AND ts >= since"""
        )

    def _cuts(self, since: pd.Series) -> pd.DataFrame:
        return self.series[["series_id"]].assign(since=since).fillna({"since": self.range["start"]})


def _sorted(rows: pa.Table) -> dict[str, np.ndarray]:
    columns = {
        name: (cells.fill_null(1.0) if name.endswith("_scale") else cells).to_numpy()
        for name, cells in zip(rows.column_names, rows.columns, strict=True)
        if cells.null_count < len(rows) or name == "value"
    }
    key = columns["stock"].astype(np.int64) * 2**40 + columns["ts"].astype("M8[s]").astype(np.int64)
    if (np.diff(key) > 0).all():
        return columns
    order = np.argsort(4 * key + columns["basis"], kind="stable")
    return {name: cells[order] for name, cells in columns.items()}
