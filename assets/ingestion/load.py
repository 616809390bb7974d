"""Brings the `raw` table up to date with a dataset's files."""

import json
from collections import Counter, deque
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import pandas as pd

from cyclecast.assets.ingestion import pool
from cyclecast.assets.ingestion.feeds.pull import pull
from cyclecast.assets.ingestion.files import SIDE_TABLES, DataFile, find_files, key_of, path_of
from cyclecast.assets.ingestion.merge import BATCH_ROWS, Merger
from cyclecast.assets.ingestion.reading import (
    COVARIATES,
    KINDS,
    LAYOUTS,
    Layout,
    NotData,
    Precedent,
    Reading,
    parse_layouts,
)
from cyclecast.assets.ingestion.settings import READING, SourceSettings
from cyclecast.assets.ingestion.tables.own_figures import split_off
from cyclecast.assets.ingestion.versions import Versions
from cyclecast.assets.project import Project
from cyclecast.assets.storage.raw import FileRecord, Load, count_rows, file_records, is_format1
from cyclecast.assets.storage.raw_covariates import CovariateLoad
from cyclecast.assets.storage.withdrawal import Withdrawal
from cyclecast.models.errors import UserError


@dataclass
class Ingested:
    files_read: int = 0
    files_unchanged: int = 0
    rows_added: int = 0
    rows_revised: int = 0
    total_rows: int = 0
    notes: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)  # one message for each broken file
    stale: list[str] = field(default_factory=list)  # of a feed that has stopped delivering
    # New files that only give other values to stored rows, as a misdated one does, and their end.
    replacing: dict[str, pd.Timestamp] = field(default_factory=dict)


def ingest(
    project: Project,
    name: str,
    settings: SourceSettings,
    strict: bool = False,
    layouts: Sequence[Layout] = (),
    forget: Sequence[str] = (),
) -> Ingested:
    """Read the new and changed files, in one transaction.

    A broken file loads nothing and is listed in `refused`. With `strict`, or when there are no
    rows at all, it is an error and nothing is stored. `forget` names deleted files to be undone.
    """
    pulled = pull(project, name, settings)
    result = Ingested(notes=pulled.notes, refused=pulled.failures, stale=pulled.stale)
    files, empty_paths = find_files(project, name, settings)
    result.notes += [f"No data files were found at {path}." for path in empty_paths]
    with project.database.write() as connection:
        loader = _Loader(Load(connection, name), settings, file_records(connection, name), result)
        loader.precedent.layouts += layouts
        loader.drop_unlisted(project, files, forget)
        if settings.query:
            loader.load.parts = [file.key for file in files if file.is_pulled]
        loader.read(files)
        result.total_rows = count_rows(connection, name)
        if result.refused and (strict or not result.total_rows):
            more = [f"And {len(result.refused) - 3} more."] if result.refused[3:] else []
            raise UserError("\n".join(result.refused[:3] + more))
        if not result.total_rows or (strict and empty_paths):
            cause = " ".join(result.notes) or "Its paths hold no prices or series."
            raise UserError(f"Nothing was loaded for {name!r}. {cause}")
    return result


def has_new_data(project: Project, name: str, settings: SourceSettings) -> bool:
    """Whether `ingest` may have work to do. No file is opened."""
    if settings.pulls:
        return True
    with project.database.read() as connection:
        records = file_records(connection, name)
    digest = settings.digest(READING)
    files, _ = find_files(project, name, settings)
    return not all(_untouched(file, records.get(file.key), digest) for file in files)


def _read_with(file: DataFile, digest: str) -> str:
    return f"{digest}{file.table or ''}"


def _untouched(file: DataFile, record: FileRecord | None, digest: str) -> bool:
    seen = record and (record.size, record.modified, record.settings)
    return seen == (file.size, file.modified, _read_with(file, digest))


class _Loader:
    def __init__(
        self, load: Load, settings: SourceSettings, known: dict[str, FileRecord], result: Ingested
    ) -> None:
        self.load, self.settings, self.known, self.result = load, settings, known, result
        self.digest = settings.digest(READING)
        self.withdrawal = Withdrawal(load)
        self.versions = Versions(self.withdrawal)
        self.merger = Merger(load, settings, self.versions)
        self.covariates = CovariateLoad(load)
        self.records: dict[str, FileRecord] = {}  # those to be saved
        self.batch: list[tuple[str, Reading]] = []
        self.dropped = False
        self.passed_over: list[str] = []
        held = Counter(
            record.holds
            for record in known.values()
            if record.holds in KINDS and record.settings == self.digest
        )
        self.kind: str | None = settings.kind or max(held, key=held.__getitem__, default=None)
        layouts = (record.layouts for record in known.values() if record.settings == self.digest)
        format1 = is_format1(load.connection, load.dataset)
        self.precedent = Precedent(self.kind, parse_layouts(layouts), format1)

    def drop_unlisted(self, project: Project, files: list[DataFile], forget: Sequence[str]) -> None:
        """A file that is still on disk but no longer among the paths takes its rows with it.

        A deleted one does so only when named, since people delete files once they are loaded.
        """
        absent = self.known.keys() - {file.key for file in files}
        named = {key_of(project, Path(path).expanduser().resolve()) for path in forget}
        for key in sorted(named - absent):
            raise UserError(
                f"{key} is still among the dataset's files. Delete it or move it away first."
                if key in self.known
                else f"No file {key} was loaded. The `file` column of `raw` has their names."
            )
        unlisted = sorted(key for key in absent if key in named or path_of(project, key).is_file())
        if not unlisted:
            return
        whole = [replace(self.known[key], first_ts=None) for key in unlisted]
        self.versions.expect(whole, void=unlisted)
        self.load.drop_files(["files", "quarantine", COVARIATES, *SIDE_TABLES], unlisted)
        self.result.notes.append(f"{len(unlisted)} file(s) left the paths, and so did their rows.")
        # The other files may hold some of the same rows.
        self.known = {key: replace(record, sha256="") for key, record in self.known.items()}
        self.dropped, self.load.unlisted = True, unlisted
        # What one had replaced comes back first, on its own anchor and not on that file's.
        gone = self.withdrawal.gone()
        self.withdrawal.withdraw(gone[gone.groupby("file")["overruled"].transform("any")])
        self._restore(files)

    def read(self, files: list[DataFile]) -> None:
        waiting = 0
        with closing(self._attempts(files)) as attempts:
            for file, attempt in attempts:
                waiting += self._take(file, attempt)
                if waiting >= BATCH_ROWS:
                    self._store_batch()
                    waiting = 0
        self._store_batch()
        self._withdraw(files)
        self.covariates.finish()
        self.load.save_records(list(self.records.values()))
        self._report(files)
        if self.result.files_read or self.dropped:
            self.load.finish(self.result.files_read)

    def _withdraw(self, files: list[DataFile]) -> None:
        for key in self.merger.sharing - set(self.load.unlisted):
            if not (record := self.records.get(key) or self.known[key]).shares:
                self.records[key] = replace(record, shares=True)
        self.versions.settle(refused=list(self.merger.clashes))
        if self.load.added:
            self.withdrawal.withdraw_strays(self._deleted(files))
        self._restore(files)

    def _deleted(self, files: list[DataFile]) -> list[str]:
        return sorted(self.known.keys() - {file.key for file in files} - {*self.load.unlisted})

    def _attempts(self, files: list[DataFile]) -> Generator[tuple[DataFile, pool.Attempt]]:
        """Of the files that were touched. The first with rows tells the others the kind."""
        jobs: deque[pool.Job] = deque()
        for file in files:
            old = self.known.get(file.key)
            if not (old and old.sha256 and _untouched(file, old, self.digest)):
                alike = old and old.settings == _read_with(file, self.digest)
                jobs.append((file, old.sha256 if old and alike else ""))
        alone = len(files) == 1
        while jobs and not self.kind:
            job = jobs.popleft()
            yield job[0], pool.attempt(job, self.settings, self.precedent, alone)
        with self.load.leaving_cores(pool.workers_for(len(jobs))):
            attempts = pool.attempt_all(list(jobs), self.settings, self.precedent, alone)
            yield from zip((file for file, _ in jobs), attempts, strict=True)

    def _take(self, file: DataFile, attempt: pool.Attempt) -> int:
        """Add a file to the batch, and return how many rows it brought."""
        old = self.known.get(file.key) or FileRecord(file.key, 0, 0, "", "", self.load.id)
        self.records[file.key] = record = replace(
            old,
            size=file.size,
            modified=file.modified,
            settings=_read_with(file, self.digest),
            sha256=attempt.sha256,  # without one, as when it is locked, every load tries again
        )
        try:
            if attempt.error:
                raise attempt.error
            if attempt.readings:
                self._check_kind(attempt.readings, file.key)
                self.records[file.key] = _described(record, attempt.readings, self.load.id)
                if file.key in self.known:
                    self.covariates.read_again(old, self.records[file.key])
                readings = [*attempt.readings, *filter(None, map(split_off, attempt.readings))]
                self.batch += [(file.key, reading) for reading in readings]
                return sum(len(reading.rows) for reading in readings)
        except OSError as error:
            record.refusal = f"{error.strerror}."
        except NotData as what:
            record.refusal = None
            self.passed_over.append(f"{file.key}: it is {what}")
        except UserError as error:
            record.refusal = str(error)
        return 0

    def _check_kind(self, readings: list[Reading], key: str) -> None:
        for kind in (reading.table for reading in readings if reading.table in KINDS):
            self.kind = self.precedent.kind = self.kind or kind
            if kind != self.kind:
                records = (self.known | self.records).values()
                other = next((record.file for record in records if record.holds == self.kind), key)
                raise UserError(
                    f"it looks like {kind}, but {other} like {self.kind}. Move one out of the "
                    "dataset's paths, or set kind=prices or kind=series."
                )

    def _store_batch(self) -> None:
        batch, self.batch = self.batch, []
        again = [key for key in dict(batch) if key in self.known]
        self.load.drop_files(["quarantine"], again)
        old = [self.known[key] for key in again if self.known[key].first_ts]
        misread = [each.file for each in old if each.settings != self.records[each.file].settings]
        self.versions.expect(old, void=misread)
        for table in dict.fromkeys(reading.table for _, reading in batch):
            parts = [(key, reading) for key, reading in batch if reading.table == table]
            rows = pd.concat([reading.rows for _, reading in parts], ignore_index=True)
            lengths = [len(reading.rows) for _, reading in parts]
            rows["file"] = pd.Index([key for key, _ in parts]).repeat(lengths)
            if table == COVARIATES:
                rows["part"] = pd.Index([reading.part for _, reading in parts]).repeat(lengths)
            self._store(table, rows)
            for key, reading in parts:
                named = {"file": key} | ({"part": reading.part} if table == COVARIATES else {})
                for build in reading.later:
                    self._store(table, build().assign(**named))
        for key, cause in self.merger.clashes.items():
            record = self.records[key]
            record.refusal = cause
            if before := self.known.get(key):  # its stored rows are still those
                record.first_ts, record.last_ts = before.first_ts, before.last_ts
        self.load.quarantine(
            [rows.assign(file=key) for key, reading in batch for rows in reading.rejected]
        )

    def _store(self, table: str, rows: pd.DataFrame) -> None:
        if table == COVARIATES:
            self.covariates.add(rows)
        elif table in SIDE_TABLES:
            self.load.store_side_table(table, rows)
        else:
            self.merger.merge(rows, table)

    def _restore(self, files: list[DataFile]) -> None:
        """Where a row is withdrawn, the one that another file has or had takes its place."""
        (first, last), records = self.withdrawal.span(), self.known | self.records
        if first is None:
            return
        jobs = [
            (file, "")
            for file in files
            if (record := records.get(file.key)) and record.shares and record.holds in KINDS
            if not record.refusal and record.first_ts <= last and record.last_ts >= first
        ]
        attempts = pool.attempt_all(jobs, self.settings, self.precedent, len(files) == 1)
        for (file, _), attempt in zip(jobs, attempts, strict=True):
            named = {"file": file.key, "load_id": records[file.key].load_id}
            for reading in (each for each in attempt.readings or () if each.table in KINDS):
                for rows in chain([reading.rows], (build() for build in reading.later)):
                    self.withdrawal.offer(rows.assign(**named))
        self.withdrawal.restore(self._deleted(files))

    def _report(self, files: list[DataFile]) -> None:
        result, load = self.result, self.load
        records = [
            record
            for file in files
            if (record := (self.records.get(file.key) or self.known.get(file.key)))
        ]
        broken = [record for record in records if record.refusal]
        result.refused += [f"Cannot read {record.file}: {record.refusal}" for record in broken]
        result.files_read = sum(
            record.load_id == load.id and not record.refusal for record in self.records.values()
        )
        result.files_unchanged = len(files) - result.files_read - len(broken)
        result.rows_added, result.rows_revised = load.added, load.revised
        if passed := self.passed_over:
            result.notes.append(f"Passed over {len(passed)} file(s), such as {passed[0]}.")
        withdrawn = self.withdrawal.withdrawn - self.withdrawal.restored
        if withdrawn and not self.settings.pulls:
            result.notes.append(
                f"{withdrawn:,} row(s) are no longer in their file, and moved to `revisions`."
            )
        if spliced := self.merger.spliced:
            result.notes.append(
                f"The adjusted prices of {len(spliced)} series, such as {min(spliced)}, have a new "
                "anchor. They were joined to the stored ones by their returns."
            )
        if unjoined := self.merger.unjoined:
            result.notes.append(
                f"The new adjusted prices of {len(unjoined)} series, such as {min(unjoined)}, "
                "share no day with the stored ones, so a dividend between the exports would look "
                "like a loss. Export again from a few days earlier."
            )
        if self.known:
            replacing = self.merger.replacing
            result.replacing = {key: end for key, end in replacing.items() if key not in self.known}
        if overruled := self.merger.overruled:
            result.notes.append(
                f"{len(overruled)} file(s), such as {min(overruled)}, differ from an older file. "
                "The newer rows are used, and the older are in the `revisions` table."
            )


def _described(record: FileRecord, readings: list[Reading], load_id: int) -> FileRecord:
    main = max(readings, key=lambda reading: (reading.table in KINDS, len(reading.rows)))
    times = [time for reading in readings for time in reading.span or ()]
    layouts = {reading.layout.model_dump_json(): reading.layout for reading in readings}
    return replace(
        record,
        load_id=load_id,
        refusal=None,
        holds=main.table,
        layout=main.shape,
        layouts=LAYOUTS.dump_json(list(layouts.values()), exclude_defaults=True).decode(),
        columns=json.dumps(main.columns, ensure_ascii=False),
        notes="\n".join(dict.fromkeys(note for reading in readings for note in reading.notes)),
        first_ts=min(times, default=None),
        last_ts=max(times, default=None),
    )
