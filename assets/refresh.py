"""Builds `raw` and `clean`: in the dataset's own store, or in one that is thrown away."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cyclecast.assets.cleaning.clean import clean
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.frames import read_with_profile
from cyclecast.assets.graph import builds
from cyclecast.assets.hashing import digest
from cyclecast.assets.ingestion.files import feed_folder
from cyclecast.assets.ingestion.load import ingest
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.project import Project
from cyclecast.assets.storage import tables
from cyclecast.assets.storage.store import Store
from cyclecast.models.data.panel import Panel


@builds("raw")
def load_files(dataset: Dataset, strict: bool = False) -> str:
    loaded = ingest(dataset.project, dataset.name, dataset.settings, strict)
    for note in loaded.notes:
        dataset.say(note)
    for kind, reasons in (("failed", loaded.refused), ("stale", loaded.stale)):
        for reason in reasons:
            dataset.record(kind, reason)
    return str(dataset.store.value("SELECT max(load_id) FROM loads WHERE dataset = $dataset"))


@builds("clean", "suspensions")
def clean_rows(dataset: Dataset) -> str:
    clean(dataset.project, dataset.name, dataset.settings)
    dataset.rows.forget()
    return digest(dataset.rows.stamp)


def copy_rows(live: Dataset, to: Project) -> None:
    """Rows whose files are gone are in the store alone, and a feed need not be pulled again."""
    tables.copy_rows(live.store, Store(to.database, live.name))
    if (pulled := feed_folder(live.project, live.name, live.settings)).exists():
        shutil.copytree(pulled, feed_folder(to, live.name, live.settings))


@contextmanager
def refreshed(project: Project, name: str, overrides: Iterable[str]) -> Iterator[Dataset]:
    """A copy of the dataset with these settings, loaded and cleaned."""
    live = Dataset.open(project, name, overrides)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        settings = live.settings.model_copy(update={"webhook": None})
        dataset = Dataset(replace(project, trial=Path(folder)), name, settings)
        copy_rows(live, dataset.project)
        load_files(dataset)
        clean_rows(dataset)
        yield dataset


def read_panel(path: Path | str, settings: SourceSettings | None = None) -> Panel:
    return read_with_profile(path, settings)[0]
