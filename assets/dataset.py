"""One dataset, opened: its settings, and the way to its tables, its rows and its models."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Self

from filelock import FileLock, Timeout

from cyclecast.assets.config import DatasetSettings, load_settings
from cyclecast.assets.hashing import digest
from cyclecast.assets.progress import logger
from cyclecast.assets.project import Project
from cyclecast.assets.rows import Rows
from cyclecast.assets.storage.database import Database
from cyclecast.assets.storage.registry import Registry
from cyclecast.assets.storage.store import Event, Store, Transaction
from cyclecast.assets.storage.tracking import Tracking
from cyclecast.assets.webhook import notify


class Dataset:
    def __init__(
        self,
        project: Project,
        name: str,
        settings: DatasetSettings,
        database: Database | None = None,
    ) -> None:
        self.project, self.name = project, name
        self.settings = self.saved_settings = settings  # for this run, and in cyclecast.toml
        self.store = Store(database or project.database, name)
        self.rows = Rows(self.store, settings.device)
        self.lock = FileLock(project.rows_home / "locks" / f"{digest(name)}.lock")
        self.say: Callable[[str], None] = logger.info

    @classmethod
    def open(cls, project: Project, name: str, overrides: Iterable[str] = ()) -> Self:
        dataset = cls(project, name, load_settings(project, name, overrides))
        if overrides:
            dataset.saved_settings = load_settings(project, name)
        return dataset

    @cached_property
    def tracking(self) -> Tracking:
        return Tracking(self.project.home, self.name, self.project.tracking_uri)

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.tracking)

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

    @contextmanager
    def recording(self, *events: Event) -> Iterator[Transaction]:
        """A transaction that also stores these events. They are announced once it has committed."""
        with self.store.write() as transaction:
            yield transaction
            for event in events:
                transaction.add_event(event)
        for event in events:
            self.say(event.detail)
            notify(self.settings.webhook, self.name, event)

    def record(self, kind: str, detail: str, version: int | None = None) -> None:
        with self.recording(Event(self.rows.today, kind, detail, version)):
            pass
