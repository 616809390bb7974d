"""Loads and cleans rows outside Dagster."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cyclecast.assets.cleaning.clean import clean
from cyclecast.assets.cleaning.profile import Profile
from cyclecast.assets.config import load_settings
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.ingestion.files import feed_folder
from cyclecast.assets.ingestion.load import ingest
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.project import Project
from cyclecast.assets.storage.cleaned import load_panel
from cyclecast.models.data.panel import Panel


def load_and_clean(
    project: Project,
    name: str,
    settings: SourceSettings,
    strict: bool = False,
    say: Callable[[str], None] = lambda note: None,
) -> Profile:
    loaded = ingest(project, name, settings, strict)
    for note in [*loaded.notes, *loaded.refused, *loaded.stale]:
        say(note)
    return clean(project, name, settings)


@contextmanager
def refreshed(project: Project, name: str, overrides: Iterable[str]) -> Iterator[Dataset]:
    """The dataset, loaded and cleaned. Overrides that change its rows do so in a copy."""
    settings = load_settings(project, name, overrides)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if settings.digest() != load_settings(project, name).digest():
            live, project = project, replace(project, trial=Path(folder))
            live.database.copy_to(project.database.path)
            if (pulled := feed_folder(live, name, settings)).exists():
                shutil.copytree(pulled, feed_folder(project, name, settings))
        with Dataset(project, name, settings).locked() as dataset:
            load_and_clean(project, name, settings)
        yield dataset


def read_panel(path: Path | str, settings: SourceSettings | None = None) -> Panel:
    return read_with_profile(path, settings)[0]


def read_with_profile(path: Path | str, settings: SourceSettings | None) -> tuple[Panel, Profile]:
    """A file as the pipeline would read and clean it, leaving nothing stored."""
    changes = {"paths": [str(Path(path).resolve())]}
    settings = (settings or SourceSettings(kind="series")).model_copy(update=changes)
    with TemporaryDirectory() as folder:
        scratch = Project(Path.cwd(), Path(folder))
        profile = load_and_clean(scratch, "file", settings, strict=True)
        return load_panel(scratch.database, "file"), profile
