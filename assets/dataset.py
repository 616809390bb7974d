"""One dataset, opened: its settings, its stores, and its rows in memory once they are needed."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from filelock import FileLock, Timeout
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from cyclecast.assets.config import DatasetSettings, load_settings
from cyclecast.assets.project import Project
from cyclecast.assets.storage import cleaned, journal, results
from cyclecast.assets.storage.database import Connection, Database
from cyclecast.assets.storage.registry import Registry
from cyclecast.assets.storage.tracking import Tracking, external_uri
from cyclecast.assets.webhook import notify
from cyclecast.models.errors import UserError

if TYPE_CHECKING:
    from cyclecast.assets.cleaning.profile import Profile
    from cyclecast.models.data.design import Design
    from cyclecast.models.data.panel import Panel
    from cyclecast.models.training.workers import Workers
    from cyclecast.models.windows.inputs import Inputs

logger = logging.getLogger("cyclecast")


class Dataset:
    def __init__(
        self,
        project: Project,
        name: str,
        settings: DatasetSettings,
        database: Database | None = None,
    ) -> None:
        self.project, self.name, self.settings = project, name, settings
        self.database = database or project.database
        self.tracking_uri = external_uri()
        self.run_tags: dict[str, str] = {}  # put on every MLflow run
        self.say: Callable[[str], None] = logger.info
        self.lock = FileLock(project.home / "locks" / f"{digest(name)}.lock")
        self._inputs: list[Inputs] = []

    @classmethod
    def open(cls, project: Project, name: str, overrides: Iterable[str] = ()) -> Self:
        return cls(project, name, load_settings(project, name, overrides))

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """One run of a dataset at a time. The system frees the lock if its holder is killed."""
        try:
            self.lock.acquire(timeout=0.5)
        except Timeout:
            self.say(f"Waiting for another run of {self.name} to finish")
            self.lock.acquire()
        try:
            yield self
        finally:
            self.lock.release()
            if not self.lock.is_locked and (workers := self.__dict__.pop("workers", None)):
                workers.close()

    @property
    def model_references(self) -> list[str]:
        """The candidates' names and, for the user's own models, their files."""
        root, names = self.project.root, self.settings.candidates
        if "models" not in self.settings.model_fields_set and self.profile.kind == "prices":
            names.append("lightgbm")  # `auto` trains it in any case
        return [str(root / name) if name.endswith(".py") else name for name in names]

    @cached_property
    def tracking(self) -> Tracking:
        return Tracking(self.project.home, self.name, self.tracking_uri)

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.tracking)

    @cached_property
    def workers(self) -> "Workers":
        """Use them with the dataset locked: they are let go with the lock."""
        from cyclecast.models.training.workers import HERE, Cluster

        address = self.settings.dask_scheduler
        return Cluster(address, self.settings.device) if address else HERE

    @cached_property
    def profile(self) -> "Profile":
        profile = cleaned.load_profile(self.database, self.name)
        if profile is None:
            raise UserError(f"{self.name} has no clean rows yet. Run `cyclecast run {self.name}`.")
        return profile

    @cached_property
    def panel(self) -> "Panel":
        return cleaned.load_panel(self.database, self.name)

    @cached_property
    def today(self) -> pd.Timestamp:
        """The time of the latest row."""
        extent = results.data_extent(self.database, self.name)
        return extent["last_ts"][0] if len(extent) else pd.Timestamp(journal.utc_now())

    @cached_property
    def fingerprint(self) -> str:
        return self.panel.fingerprint()

    def rows_stamp(self) -> str:
        """Changes whenever rows are loaded or cleaned anew, and needs none of them in memory."""
        return results.rows_stamp(self.database, self.name)

    def use_rows(self, panel: "Panel | None") -> None:
        """Work on these rows from now on, or with None on whatever is stored."""
        for name in ("panel", "today", "fingerprint", *([] if panel else ["profile"])):
            self.__dict__.pop(name, None)
        self._inputs.clear()
        if panel:
            self.panel, self.today = panel, panel.times[-1]

    @contextmanager
    def recent_rows(self, last: datetime, rows: int, bars: set[str]) -> Iterator[None]:
        """Meanwhile the panel has only the times after `last`, and `rows` of each stock before.

        All rows are used if they are in memory already, or if only earlier ones have some `bars`.
        """
        if "panel" in self.__dict__ or self.profile.kind != "prices":
            yield
            return
        start = cleaned.history_start(self.database, self.name, self.profile, last, rows)
        recent = cleaned.load_panel(self.database, self.name, start)
        self.use_rows(recent if bars <= recent.bars.keys() else None)
        try:
            yield
        finally:
            if start != cleaned.EVER:
                self.use_rows(None)

    def inputs(self, design: "Design") -> "Inputs":
        """The rows as tensors. Models of one design share them."""
        from cyclecast.models.targets.kinds import encode
        from cyclecast.models.windows.inputs import pick_device

        for inputs in self._inputs:
            if inputs.design == design:
                return inputs
        inputs = encode(design, self.panel, pick_device(self.settings.device))
        self._inputs = [inputs, *self._inputs[:1]]
        return inputs

    def state(self, key: str) -> Any:
        return journal.get_state(self.database, self.name, key)

    def set_state(self, key: str, value: Any) -> None:
        with self.database.write() as connection:
            journal.set_state(connection, self.name, key, value)

    def done_through(self, stage: str, *settings: Any) -> datetime:
        """The last time that a stage has dealt with, if cleaning has only added rows since."""
        mark = self.state(stage) or {}
        holds = mark.get("of") == digest(self.profile.rewritten, *settings)
        return datetime.fromisoformat(mark["last"]) if holds else cleaned.EVER

    def mark_done(self, connection: Connection, stage: str, *settings: Any) -> None:
        mark = {"of": digest(self.profile.rewritten, *settings), "last": str(self.profile.last)}
        journal.set_state(connection, self.name, stage, mark)

    @contextmanager
    def recording(self, *events: journal.Event) -> Iterator[Connection]:
        """A transaction that also stores these events. They are announced once it has committed."""
        with self.database.write() as connection:
            yield connection
            for event in events:
                journal.add_event(connection, self.name, event)
        for event in events:
            self.say(event.detail)
            notify(self.settings.webhook, self.name, event)

    def record(self, kind: str, detail: str, version: int | None = None) -> None:
        with self.recording(journal.Event(self.today, kind, detail, version)):
            pass


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Shown only on a terminal. Call what it yields with the steps done and planned."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(escape(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def digest(*parts: Any) -> str:
    """A short hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]
