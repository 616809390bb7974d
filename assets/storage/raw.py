"""The tables that ingestion writes: `raw`, its revisions, the quarantine and the side tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import datetime

import pandas as pd

from cyclecast.assets.storage.database import Connection, insert
from cyclecast.assets.storage.store import utc_now

FIGURES = [
    *("value", "open", "high", "low", "volume", "amount", "limit_up", "limit_down", "trading"),
    *("prev_close", "adj_close", "factor", "dividend", "split"),
]
ANCHORED = ["value", "adj_close", "factor"]  # each has a `_scale` column
SAME_KEY = "raw.series_id = new.series_id AND raw.ts = new.ts AND raw.basis = new.basis"


@dataclass
class FileRecord:
    file: str
    size: int
    modified: int
    sha256: str
    settings: str
    load_id: int
    refusal: str | None = None
    holds: str | None = None
    layout: str | None = None
    columns: str | None = None
    notes: str | None = None
    first_ts: datetime | None = None
    last_ts: datetime | None = None
    layouts: str | None = None
    shares: bool = False


def file_records(connection: Connection, dataset: str) -> dict[str, FileRecord]:
    columns = ", ".join(field.name for field in fields(FileRecord))
    rows = connection.execute(
        f"SELECT {columns} FROM files WHERE dataset = ? ORDER BY file", [dataset]
    )
    return {row[0]: FileRecord(*row) for row in rows.fetchall()}


def last_load(connection: Connection, dataset: str) -> int:
    query = "SELECT coalesce(max(load_id), 0) FROM loads WHERE dataset = ?"
    return connection.execute(query, [dataset]).fetchall()[0][0]


def is_format1(connection: Connection, dataset: str) -> bool:
    """Whether release 0.1.0 stored the dataset."""
    query = "FROM format1_datasets WHERE dataset = ?"
    return bool(connection.execute(query, [dataset]).fetchall())


def count_rows(connection: Connection, dataset: str) -> int:
    query = "SELECT count(*) FROM raw WHERE dataset = ?"
    return connection.execute(query, [dataset]).fetchall()[0][0]


def _differs(column: str, present: bool) -> str:
    """SQL for a changed cell. One that another file merely lacks has not changed."""
    old, new = f"raw.{column}", f"new.{column}::DOUBLE" if present else "NULL::DOUBLE"
    return f"""CASE WHEN {new} IS NULL THEN {old} IS NOT NULL AND raw.file = new.file
        ELSE coalesce(abs({old} - {new}) > 1e-14 * abs({old}), true) END"""


class Load:
    """One load's changes to a dataset, inside the caller's transaction."""

    def __init__(self, connection: Connection, dataset: str) -> None:
        self.connection, self.dataset = connection, dataset
        self.id = last_load(connection, dataset) + 1
        self.added = self.revised = self.quarantined = 0
        self._series: set[str] = set()  # that this load has added
        self.unlisted: list[str] = []  # files whose rows pass to any file that has their keys
        self.parts: list[str] = []  # of one query's result, among which rows move as it is split

    def run(self, sql: str, new: pd.DataFrame | None = None, **values: object) -> Connection:
        """DuckDB finds the frame `new` by its name."""
        return self.connection.execute(sql, {"dataset": self.dataset, **values})

    @contextmanager
    def leaving_cores(self, count: int) -> Iterator[None]:
        """For other processes: DuckDB's threads waste time when they have to share."""
        with self.connection.cursor() as engine:  # the setting outlives this transaction
            [(threads,)] = engine.execute("SELECT current_setting('threads')").fetchall()
            engine.execute(f"SET threads = {max(threads - count, 1):d}")
            try:
                yield
            finally:
                engine.execute(f"SET threads = {threads:d}")

    def compare(self, rows: pd.DataFrame) -> pd.DataFrame:
        """For each of `rows` that is stored already: its position, and the stored figures."""
        if self.id == 1 and self._series.isdisjoint(rows["series_id"].unique()):
            rows = rows[:1]  # none can be stored yet, so only the columns are wanted
        new = rows.assign(position=range(len(rows)))
        span = {"first": rows["ts"].min(), "last": rows["ts"].max()}
        differs = " OR ".join(_differs(name, name in rows) for name in [*FIGURES, "utc_offset"])
        anchored = ", ".join(f"raw.{name}, raw.{name}_scale" for name in ANCHORED)
        if self.unlisted or (self.parts and self.id > 1):
            self.run(
                f"""UPDATE raw SET file = new.file, line = new.line FROM new WHERE {SAME_KEY}
                AND dataset = $dataset AND raw.file != new.file
                AND (list_contains($unlisted, raw.file)
                    OR list_contains($parts, raw.file) AND list_contains($parts, new.file))""",
                new,
                unlisted=self.unlisted,
                parts=self.parts,
            )
        return self.run(
            f"""SELECT position, {differs} AS differs, raw.file = new.file AS same_file,
                raw.file AS owner, archived, {anchored}
            FROM raw JOIN new ON {SAME_KEY}
            WHERE dataset = $dataset AND raw.ts BETWEEN $first AND $last ORDER BY position""",
            new,
            **span,
        ).fetchdf()

    def suspects_among(self, rows: pd.DataFrame) -> pd.Index:
        """The labels of those rows whose stored reading is kept from the models."""
        found = self.run(
            """SELECT label FROM new SEMI JOIN (FROM suspect_readings WHERE dataset = $dataset)
            USING (series_id, ts)""",
            rows[["series_id", "ts"]].assign(label=rows.index),
        )
        return pd.Index(found.fetchdf()["label"])

    def extents(self, series: list[str]) -> pd.DataFrame:
        """The first and last stored time of each of these series and bases."""
        return self.run(
            """SELECT series_id, basis, min(ts) AS first_ts, max(ts) AS last_ts FROM raw
            WHERE dataset = $dataset AND series_id IN (SELECT unnest($series)) GROUP BY ALL""",
            series=series,
        ).fetchdf()

    def latest_scales(self) -> pd.DataFrame:
        """The scales of the last row of each series that has been spliced."""
        scales = [f"{name}_scale" for name in ANCHORED]
        return self.run(
            f"""SELECT series_id, basis, {", ".join(f"arg_max({s}, ts) AS {s}" for s in scales)}
            FROM raw WHERE dataset = $dataset AND series_id IN (
                SELECT series_id FROM raw
                WHERE dataset = $dataset AND ({" OR ".join(f"{s} != 1" for s in scales)})
            ) GROUP BY ALL"""
        ).fetchdf()

    def add(self, rows: pd.DataFrame) -> None:
        insert(self.connection, "raw", rows.assign(load_id=self.id), self.dataset)
        self.added += len(rows)
        self._series.update(rows["series_id"].unique())

    def revise(self, rows: pd.DataFrame) -> None:
        """Put `rows` in place of the stored ones, which move to `revisions` with `rows.reason`."""
        self.retire(rows)
        rows = rows.drop(columns="reason").assign(load_id=self.id)
        insert(self.connection, "raw", rows, self.dataset)

    def retire(self, rows: pd.DataFrame) -> int:
        """Move the stored rows with these keys to `revisions`, each for its `reason`."""
        where = f"WHERE dataset = $dataset AND raw.ts >= $first AND {SAME_KEY}"
        kept = f"""INSERT INTO revisions BY NAME
            SELECT raw.*, $load AS revised_in_load, new.reason FROM raw, new {where}"""
        first = rows["ts"].min()
        count = self.run(kept, rows, first=first, load=self.id).fetchall()[0][0]
        self.run(f"DELETE FROM raw USING new {where}", rows, first=first)
        self.revised += count
        return count

    def mark_archived(self, rows: pd.DataFrame, archived: bool) -> None:
        self.run(
            f"""UPDATE raw SET archived = $archived FROM new
            WHERE dataset = $dataset AND raw.ts >= $first AND {SAME_KEY}""",
            rows,
            archived=archived,
            first=rows["ts"].min(),
        )

    def store_side_table(self, table: str, rows: pd.DataFrame) -> None:
        """Each file's rows replace what it held from its first date on."""
        if table == "actions":  # and the same action a little earlier, whose date was corrected
            self.run(
                """DELETE FROM actions old USING new
                WHERE dataset = $dataset AND old.file = new.file AND old.series_id = new.series_id
                    AND old.ts > new.ts - INTERVAL 20 DAY AND old.dividend = new.dividend
                    AND old.split = new.split AND old.rights = new.rights""",
                rows,
            )
        self.run(
            f"""DELETE FROM {table} old
            USING (SELECT file, min(ts) AS first_ts FROM new GROUP BY 1) new
            WHERE dataset = $dataset AND old.file = new.file AND old.ts >= first_ts""",
            rows,
        )
        insert(self.connection, table, rows, self.dataset)

    def drop_files(self, tables: list[str], files: list[str]) -> None:
        for table in tables if files else ():
            self.run(
                f"DELETE FROM {table} WHERE dataset = $dataset AND file IN (SELECT unnest($files))",
                files=files,
            )

    def quarantine(self, parts: list[pd.DataFrame]) -> None:
        if parts:
            rejected = pd.concat(parts, ignore_index=True)
            insert(
                self.connection,
                "quarantine",
                rejected.assign(stage="reading"),
                self.dataset,
            )
            self.quarantined += len(rejected)

    def save_records(self, records: list[FileRecord]) -> None:
        self.drop_files(["files"], [record.file for record in records])
        if records:
            insert(self.connection, "files", pd.DataFrame(map(vars, records)), self.dataset)

    def finish(self, files_read: int) -> None:
        now = utc_now()
        counts = [files_read, self.added, self.revised, self.quarantined]
        self.connection.execute(
            "INSERT INTO loads VALUES (?, ?, ?, ?, ?, ?, ?)", [self.dataset, self.id, now, *counts]
        )
