"""What cleaning regular series asks of the raw rows, and how covariates reach their table.

Covariates may be tens of millions of rows, so they never leave DuckDB: pandas decides about
their series, files and distinct times, and these small frames are joined to the rows.
"""

import pandas as pd

from cyclecast.assets.storage.cleaning import IN_RANGE, WALL_TIME, Cleaning
from cyclecast.assets.storage.database import Connection

NO_OFFSET = 9999  # stands for a null `utc_offset` in a join
TIMED = f"FROM raw_covariates JOIN listed USING (series_id) WHERE dataset = $dataset AND {IN_RANGE}"
# The rows from `since` on, where a series has several versions of a time.
VERSIONS = f"""SELECT *, raw_covariates.rowid AS row, hash(value, label) AS cells,
        coalesce(issued_at, if(known, named_at, NULL)) AS dated
    FROM raw_covariates JOIN listed USING (series_id) JOIN parts USING (file, part, load_id)
    WHERE dataset = $dataset AND {IN_RANGE} AND ts >= since"""
# A file of a run may also hold the days before it, which were known before it too.
BY_NAME = "if(known AND ts >= named_at::DATE, named_at, NULL)"
STATED = "issued_at + to_minutes(if($by_date, coalesce(utc_offset, 0), 0))"
PLACED = f"""JOIN places ON own.ts = places.ts AND own.daily = places.daily
    AND coalesce(own.utc_offset, {NO_OFFSET}) = places.utc_offset"""
COMBINED = """CASE any_value(method) WHEN 'sum' THEN sum(value) WHEN 'mean' THEN avg(value)
    WHEN 'min' THEN min(value) WHEN 'max' THEN max(value) ELSE arg_max(value, (ts, row)) END"""


class RegularRows:
    def __init__(self, store: Cleaning) -> None:
        self.store, self.connection = store, store.connection

    def _run(self, sql: str, **values: object) -> Connection:
        """Each of the dataset, its range and `values` is passed if the statement names it."""
        values |= {"dataset": self.store.dataset, **self.store.range}
        return self.connection.execute(sql, {k: v for k, v in values.items() if f"${k}" in sql})

    def give(self, **frames: pd.DataFrame) -> None:
        for name, frame in frames.items():
            self.connection.register(name, frame)

    def layouts(self) -> list[str | None]:
        query = (
            "SELECT layouts FROM files WHERE dataset = $dataset GROUP BY 1 ORDER BY min(load_id), 1"
        )
        return [row[0] for row in self._run(query).fetchall()]

    def figures(self) -> pd.DataFrame:
        """For each series of `raw`: its `row_count`, `low`, `high` and last `value`."""
        return self._run(
            f"""SELECT series_id, count(*) AS row_count, min(value) AS low, max(value) AS high,
                arg_max(value, ts) AS value, bool_and(value = floor(value)) AS whole
            FROM raw WHERE dataset = $dataset AND {IN_RANGE} GROUP BY 1"""
        ).fetchdf()

    def constants(self) -> pd.DataFrame:
        """The newest of what each id's columns were constant at, and whether that `changes`."""
        return self._run(
            """SELECT series_id, arg_max_null(value, rowid) AS value,
                arg_max_null(label, rowid) AS label, count(*) > 1 AS changes
            FROM raw_covariates WHERE dataset = $dataset AND ts IS NULL GROUP BY 1"""
        ).fetchdf()

    def spans(self) -> pd.DataFrame:
        """One row for what each load brought of each series of each file."""
        return self._run(
            f"""SELECT series_id, file, part, load_id, min(ts) AS first_ts, max(ts) AS last_ts,
                count(*) AS row_count, count(issued_at) > 0 AS has_issues,
                min(label) AS first_label, max(label) AS last_label,
                bool_and(value = 1) AS all_ones,
                bool_and({WALL_TIME} = ({WALL_TIME})::DATE) AS at_midnight,
                arg_min(utc_offset, ts)::DOUBLE AS utc_offset
            FROM raw_covariates WHERE dataset = $dataset AND {IN_RANGE} GROUP BY ALL"""
        ).fetchdf()

    def move(self, to_covariates: list[str], to_raw: list[str]) -> None:
        """Rows whose file is gone could not be read again when their role changed."""
        chosen = "dataset = $dataset AND series_id IN (SELECT unnest($names)) AND ts IS NOT NULL"
        columns = "dataset, series_id, ts, utc_offset, value, file, line, load_id"
        for source, target, extra, names in (
            ("raw", "raw_covariates", "", to_covariates),
            ("raw_covariates", "raw", ", '' AS basis", to_raw),
        ):
            if names:
                self._run(
                    f"""INSERT INTO {target} BY NAME SELECT DISTINCT ON (series_id, ts)
                        {columns}{extra}
                    FROM {source} ANTI JOIN {target} USING (dataset, series_id, ts)
                    WHERE {chosen} ORDER BY series_id, ts, load_id DESC""",
                    names=names,
                )
                self._run(f"DELETE FROM {source} WHERE {chosen}", names=names)
        self.store.choose_bases(**self.store.range)

    def target_times(self, names: pd.Series) -> pd.DataFrame:
        """Each `ts` and `utc_offset` in order, and the first `load_id` that has it."""
        self.give(targets=names.to_frame("series_id"))
        return self._run(
            f"""SELECT ts, utc_offset::DOUBLE AS utc_offset, min(load_id) AS load_id, true AS moved
            FROM raw SEMI JOIN targets USING (series_id)
            WHERE dataset = $dataset AND {IN_RANGE} GROUP BY ALL ORDER BY ALL"""
        ).fetchdf()

    # The methods below read the frames `listed`, `parts`, `places` and `uses`.

    def covariate_times(self) -> pd.DataFrame:
        query = f"SELECT DISTINCT ts, utc_offset::DOUBLE AS utc_offset, daily {TIMED} ORDER BY ALL"
        return self._run(query).fetchdf()

    def shortest_gap(self, names: list[str]) -> pd.Timedelta:
        query = f"""SELECT min(gap) AS gap FROM (
            SELECT ts - lag(ts) OVER (ORDER BY ts) AS gap
            FROM (SELECT DISTINCT ts {TIMED} AND series_id IN (SELECT unnest($names))))"""
        return self._run(query, names=names).fetchdf()["gap"].iloc[0]

    def named_files_disagree(self) -> bool:
        query = f"""SELECT 1 FROM ({VERSIONS}) WHERE named_at IS NOT NULL AND issued_at IS NULL
            GROUP BY series_id, ts
            HAVING min(cells) != max(cells) AND min(named_at) != max(named_at) LIMIT 1"""
        return bool(self._run(query).fetchall())

    def undated_disputes(self) -> pd.DataFrame:
        """Times that were history when files that came together gave them different values."""
        return self._run(
            f"""SELECT series_id, ts, min(concat_ws('/', file, nullif(part, ''))) AS one,
                max(concat_ws('/', file, nullif(part, ''))) AS other
            FROM ({VERSIONS}) WHERE dated IS NULL AND ts <= history_until
            GROUP BY series_id, ts, load_id HAVING min(cells) != max(cells)
            ORDER BY ALL LIMIT 1000"""
        ).fetchdf()

    def write_settled(self, by_date: bool, by_name: bool, shares_steps: bool) -> None:
        """The rows that are the only version of their time."""
        parts = "JOIN parts USING (file, part, load_id)" if by_name else ""
        self._write(
            f"""SELECT series_id, ts, utc_offset, daily, value, label, raw_covariates.rowid AS row,
                coalesce({STATED}, {BY_NAME if by_name else "NULL"}) AS issued
            FROM raw_covariates JOIN listed USING (series_id) {parts}
            WHERE dataset = $dataset AND {IN_RANGE} AND ts < since""",
            shares_steps,
            by_date=by_date,
        )

    def write_versions(self, by_date: bool, newest_only: bool) -> None:
        """A version that nothing dates counts from the last target row when it was loaded.

        It replaces the one before only as a correction: in the same file, of a time that had
        passed or before another target row came.
        """
        self._write(
            f"""WITH counted AS (
                {VERSIONS}
                WINDOW later AS (PARTITION BY series_id, ts, dated ORDER BY load_id, row)
                QUALIFY lead(row) OVER later IS NULL OR dated IS NULL AND NOT $newest_only AND NOT (
                    lead((file, part)) OVER later = (file, part)
                    AND (ts <= clock OR lead(clock) OVER later = clock))
            ) SELECT series_id, ts, utc_offset, daily, value, label, row, coalesce({STATED}, if(
                    row_number() OVER own = 1, {BY_NAME},
                    coalesce(dated, if(known, clock, greatest(clock, ts)))
                )) AS issued
            FROM counted WINDOW own AS (PARTITION BY series_id, ts ORDER BY dated, load_id, row)
            QUALIFY dated IS NOT NULL OR cells IS DISTINCT FROM lag(cells) OVER own""",
            True,
            by_date=by_date,
            newest_only=newest_only,
        )

    def _write(self, rows: str, shares_steps: bool, **values: object) -> None:
        placed = f"""SELECT name, owner, places.step AS step, issued, known, method, own.ts, row,
                if(is_event, 1, value) AS value, if(is_event, NULL, label) AS label
            FROM ({rows}) own JOIN uses USING (series_id) {PLACED} WHERE step IS NOT NULL"""
        groups = "GROUP BY name, owner, step, issued, known" if shares_steps else ""
        cells = f"{COMBINED}, arg_max(label, (ts, row))" if shares_steps else "value, label"
        self._run(
            f"""INSERT INTO covariates SELECT $dataset, name, owner, step, issued, {cells}, known
            FROM ({placed}) {groups}""",
            **values,
        )

    def set_aside_unplaced(self, reason: str) -> None:
        self._run(
            f"""INSERT INTO quarantine
            SELECT $dataset, 'cleaning', file, line, series_id, own.ts, $reason,
                coalesce(label, value::VARCHAR)
            FROM (SELECT * {TIMED}) own {PLACED} WHERE step IS NULL""",
            reason=reason,
        )

    def write_zeros(self, events: pd.DataFrame, grid: pd.DatetimeIndex) -> None:
        """For each `name` and `owner`, at the times that have no row."""
        self.give(event_lists=events, all_steps=grid.to_frame(name="ts"))
        self._run(
            """INSERT INTO covariates SELECT $dataset, name, owner, ts, NULL, 0, NULL, true
            FROM event_lists, all_steps WHERE NOT EXISTS (
                FROM covariates own WHERE dataset = $dataset AND own.name = event_lists.name
                    AND own.series_id IS NOT DISTINCT FROM owner::VARCHAR
                    AND own.ts = all_steps.ts)"""
        )

    def issued(self) -> tuple[int, int]:
        """How many different times of issue there are, and how many rows have one."""
        query = """SELECT count(DISTINCT issued_at), count(issued_at) FROM covariates
            WHERE dataset = $dataset AND issued_at IS NOT NULL"""
        return self._run(query).fetchall()[0]
