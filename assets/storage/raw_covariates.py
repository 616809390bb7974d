"""What a load writes to `raw_covariates`."""

from datetime import datetime

import pandas as pd

from cyclecast.assets.storage.database import Connection, insert
from cyclecast.assets.storage.raw import FileRecord, Load

SERIES = ["file", "part", "series_id"]
SAME_ROW = """old.file = new.file AND old.part = new.part AND old.series_id = new.series_id
    AND old.ts = new.ts AND old.issued_at IS NOT DISTINCT FROM new.issued_at"""
CELLS = "hash({0}.value, {0}.label, {0}.utc_offset)"


class CovariateLoad:
    """A file that is read again adds only what changed, and withdraws what it no longer has.

    It keeps the rows and the runs that it has rolled past.
    """

    def __init__(self, load: Load) -> None:
        self.load, self.connection, self.dataset = load, load.connection, load.dataset
        # By file: the time from which it answers for its rows, and whether settings have changed.
        self._again: dict[str, tuple[datetime | None, bool]] = {}
        self._seen: list[pd.DataFrame] = []  # the SERIES that those files still have

    def _run(self, sql: str, given: pd.DataFrame | None = None, **values: object) -> Connection:
        """DuckDB finds the frame `given` by its name."""
        return self.connection.execute(sql, {"dataset": self.dataset, **values})

    def _change(self, sql: str, given: pd.DataFrame | None = None) -> int:
        return self._run(sql, given).fetchall()[0][0]

    def read_again(self, old: FileRecord, new: FileRecord) -> None:
        misread = old.settings != new.settings
        rolled = not misread and old.last_ts and new.last_ts and new.last_ts > old.last_ts
        firsts = [new.first_ts, None if rolled else old.first_ts]
        self._again[new.file] = min(filter(None, firsts), default=None), misread

    def add(self, rows: pd.DataFrame) -> None:
        """`rows` holds whole series of whole files."""
        rows = rows.assign(load_id=self.load.id)
        if (constant := rows["ts"].isna()).any():
            self._replace_constants(rows[constant])
            rows = rows[~constant]
        if self._again and (again := rows["file"].isin(list(self._again))).any():
            self._merge(rows[again])
            rows = rows[~again]
        if len(rows):
            insert(self.connection, "raw_covariates", rows, self.dataset)
            self.load.added += len(rows)

    def _replace_constants(self, rows: pd.DataFrame) -> None:
        """A value that every file repeats is kept once, as of the last."""
        rows = rows.drop_duplicates(["series_id", "value", "label"], keep="last")
        self._run(
            """DELETE FROM raw_covariates old USING given new
            WHERE dataset = $dataset AND old.ts IS NULL AND old.series_id = new.series_id
                AND old.value IS NOT DISTINCT FROM new.value
                AND old.label IS NOT DISTINCT FROM new.label::VARCHAR""",
            rows,
        )
        insert(self.connection, "raw_covariates", rows, self.dataset)

    def _files(self) -> pd.DataFrame:
        files = pd.DataFrame(self._again.values(), list(self._again), ["since", "misread"])
        return files.astype({"since": "M8[us]"}).reset_index(names="file")

    def _merge(self, rows: pd.DataFrame) -> None:
        issues = rows.get("issued_at", pd.Series(pd.NaT, rows.index, "M8[us]"))
        series = issues.groupby([rows[name] for name in SERIES]).min().rename("first_issue")
        series = series.reset_index().merge(self._files())
        self._seen.append(series[SERIES])
        self.connection.execute(
            "CREATE OR REPLACE TEMP TABLE reread AS FROM raw_covariates LIMIT 0"
        )
        insert(self.connection, "reread", rows, self.dataset)
        self._run(
            """CREATE OR REPLACE TEMP TABLE stored AS SELECT old.*, old.rowid AS row, misread
            FROM raw_covariates old JOIN given USING (file, part, series_id)
            WHERE dataset = $dataset AND old.series_id BETWEEN $low AND $high AND ts >= since
                AND coalesce(issued_at >= first_issue, true)""",
            series,
            low=series["series_id"].min(),
            high=series["series_id"].max(),
        )
        self._run(
            f"""CREATE OR REPLACE TEMP TABLE changed AS SELECT new.* FROM reread new LEFT JOIN (
                SELECT file, part, series_id, ts, issued_at,
                    arg_max({CELLS.format("stored")}, load_id) AS cells FROM stored GROUP BY ALL
            ) old ON {SAME_ROW}
            WHERE dataset = $dataset AND cells IS DISTINCT FROM {CELLS.format("new")}"""
        )
        # What new settings read differently was no earlier forecast.
        self.load.revised += self._change(
            f"""DELETE FROM raw_covariates WHERE dataset = $dataset AND rowid IN (
                SELECT row FROM stored old ANTI JOIN reread new ON {SAME_ROW}
                UNION SELECT row FROM stored old SEMI JOIN changed new ON {SAME_ROW}
                WHERE misread)"""
        )
        self.load.added += self._change(
            "INSERT INTO raw_covariates FROM changed WHERE dataset = $dataset"
        )

    def finish(self) -> None:
        """Withdraw the series and constants that a file has lost. A whole run that left stays."""
        if not self._again:
            return
        seen = pd.concat(self._seen or [pd.DataFrame(columns=SERIES, dtype="str")])
        self.connection.register("seen", seen)
        self.load.revised += self._change(
            f"""DELETE FROM raw_covariates old USING given
            WHERE dataset = $dataset AND old.file = given.file AND load_id < {self.load.id:d}
                AND (ts IS NULL OR ts >= since AND (misread OR part = '' AND issued_at IS NULL)
                    AND NOT EXISTS (FROM seen WHERE seen.file = old.file AND seen.part = old.part
                        AND seen.series_id = old.series_id))""",
            self._files(),
        )
