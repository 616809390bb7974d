"""Reads a file or a DataFrame as the pipeline would, and leaves nothing stored."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from cyclecast.assets.cleaning.clean import clean
from cyclecast.assets.ingestion.load import ingest
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.profile import Profile
from cyclecast.assets.project import Project
from cyclecast.assets.storage.cleaned import load_panel
from cyclecast.assets.storage.cleaning import Cleaning
from cyclecast.assets.storage.database import Database, MemoryDatabase
from cyclecast.models.data.panel import Panel

NAME = "file"
SMALL_BYTES = 2**23  # a larger file goes through a store on disk, which compresses its rows
_idle: dict[tuple[int, int], MemoryDatabase] = {}  # by process and thread


@dataclass(frozen=True)
class _InMemory(Project):
    @property
    def database(self) -> Database:
        return _memory()


def read_with_profile(
    path: Path | str, settings: SourceSettings | None, like: Profile | None = None
) -> tuple[Panel, Profile]:
    """A few recent rows may not show their ids, roles or grid, so they are read `like` others."""
    path, settings = Path(path).resolve(), settings or SourceSettings(kind="series")
    changes: dict[str, object] = {"paths": [str(path)]}
    if like and like.aggregate:
        changes |= {"frequency": like.timeline.frequency, "aggregate": settings.aggregate or "last"}
    settings = settings.model_copy(update=changes)
    with _scratch(path) as project:
        ingest(project, NAME, settings, strict=True, layouts=like.layouts if like else ())
        profile = clean(project, NAME, settings, like)
        if like and _share_a_grid(profile, like):
            profile.timeline = like.timeline
            with project.database.write() as connection:
                Cleaning(connection, NAME).save_profile("", profile.model_dump_json())
        return load_panel(project.database, NAME), profile


def _share_a_grid(profile: Profile, like: Profile) -> bool:
    ours, theirs = profile.timeline, like.timeline
    alike = ours.step == theirs.step and bool(ours.timezone) == bool(theirs.timezone)
    return alike and ours != theirs and profile.kind == "series" and ours.step.days <= 1


@contextmanager
def _scratch(path: Path) -> Iterator[Project]:
    with TemporaryDirectory() as folder:
        if not path.is_file() or path.stat().st_size > SMALL_BYTES:
            yield Project(Path.cwd(), Path(folder))
            return
        with _memory().undone():
            yield _InMemory(Path.cwd(), Path(folder))


def _memory() -> MemoryDatabase:
    """Kept, since creating the tables takes as long as reading a small frame."""
    key = os.getpid(), threading.get_ident()
    return _idle.get(key) or _idle.setdefault(key, MemoryDatabase())
