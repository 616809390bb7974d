"""What a load writes to `raw_covariates`."""

from datetime import datetime

import pandas as pd

from cyclecast.assets.storage.database import insert
from cyclecast.assets.storage.raw import Load

SAME_ROW = """old.file = new.file AND old.part = new.part AND old.series_id = new.series_id
    AND old.ts = new.ts AND old.issued_at IS NOT DISTINCT FROM new.issued_at"""


class CovariateLoad:
    """A new file's rows are added. Those of a file that is read again wait for `finish`."""

    def __init__(self, load: Load) -> None:
        self.load, self.connection, self.dataset = load, load.connection, load.dataset
        self._again: dict[str, datetime | None] = {}
        self._staged = False

    def _run(self, sql: str, new: pd.DataFrame | None = None) -> int:
        """Returns the number of rows changed. DuckDB finds the frame `new` by its name."""
        return self.connection.execute(sql, {"dataset": self.dataset}).fetchall()[0][0]

    def read_again(self, file: str, misread_from: datetime | None) -> None:
        """Under new settings, any of a file's rows from that time on may have been misread."""
        self._again[file] = misread_from

    def add(self, rows: pd.DataFrame) -> None:
        rows = rows.assign(load_id=self.load.id)
        if (constant := rows["ts"].isna()).any():
            self._replace_constants(rows[constant])
            rows = rows[~constant]
        if self._again and (again := rows["file"].isin(list(self._again))).any():
            self._stage()
            insert(self.connection, "reread", rows[again], self.dataset)
            rows = rows[~again]
        if len(rows):
            insert(self.connection, "raw_covariates", rows, self.dataset)
            self.load.added += len(rows)

    def _stage(self) -> None:
        if not self._staged:
            self.connection.execute(
                "CREATE OR REPLACE TEMP TABLE reread AS FROM raw_covariates LIMIT 0"
            )
            self._staged = True

    def _replace_constants(self, rows: pd.DataFrame) -> None:
        """A value that every file repeats is kept once, as of the last."""
        rows = rows.drop_duplicates(["series_id", "value", "label"], keep="last")
        self._run(
            """DELETE FROM raw_covariates old USING new
            WHERE dataset = $dataset AND old.ts IS NULL AND old.series_id = new.series_id
                AND old.value IS NOT DISTINCT FROM new.value
                AND old.label IS NOT DISTINCT FROM new.label::VARCHAR""",
            rows,
        )
        insert(self.connection, "raw_covariates", rows, self.dataset)

    def finish(self) -> None:
        stored = "SELECT count(*) FROM (FROM raw_covariates WHERE dataset = $dataset LIMIT 1)"
        if not self._again or not (self._staged or self._run(stored)):
            return
        self._stage()
        files = pd.DataFrame(
            {"file": list(self._again), "misread_from": pd.to_datetime(list(self._again.values()))}
        )
        self.connection.register("files_again", files)
        self._run(
            f"""CREATE OR REPLACE TEMP TABLE changed AS SELECT new.* FROM reread new LEFT JOIN (
                SELECT file, part, series_id, ts, issued_at,
                    arg_max(hash(value, label, utc_offset), load_id) AS cells
                FROM raw_covariates WHERE dataset = $dataset
                    AND file IN (SELECT file FROM reread) AND ts >= (SELECT min(ts) FROM reread)
                GROUP BY ALL
            ) old ON {SAME_ROW}
            WHERE cells IS DISTINCT FROM hash(new.value, new.label, new.utc_offset)"""
        )
        # What new settings read differently was misread, and was no earlier forecast.
        self.load.revised += self._withdraw() + self._run(
            f"""DELETE FROM raw_covariates old USING changed new
            WHERE old.dataset = $dataset AND {SAME_ROW}
                AND old.file IN (SELECT file FROM files_again WHERE misread_from IS NOT NULL)"""
        )
        self.load.added += self._run(
            "INSERT INTO raw_covariates FROM changed WHERE dataset = $dataset"
        )

    def _withdraw(self) -> int:
        """What a file no longer has goes, but for the rows and runs that it has rolled past."""
        return self._run(
            f"""DELETE FROM raw_covariates old USING (
                SELECT file, misread_from, min(ts) AS first_ts, min(issued_at) AS first_issue
                FROM files_again LEFT JOIN reread USING (file) GROUP BY ALL
            ) now WHERE dataset = $dataset AND old.file = now.file AND if(
                old.ts IS NULL,
                old.load_id < {self.load.id:d},
                old.ts >= least(first_ts, misread_from)
                    AND coalesce(old.issued_at >= first_issue, true)
            ) AND NOT EXISTS (FROM reread new WHERE {SAME_ROW})"""
        )
