"""Pulls a dataset's feed or query into its folder of files."""

from datetime import date, timedelta
from pathlib import Path

from filelock import FileLock

from cyclecast.assets.ingestion.feeds.bars import Pulled, pull_bars
from cyclecast.assets.ingestion.files import feed_folder
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.project import Project
from cyclecast.assets.storage.cleaned import load_profile
from cyclecast.models.errors import UserError

REREAD = ".reread"  # stays until everything has been read again


def pull(project: Project, name: str, settings: SourceSettings) -> Pulled:
    """What was pulled before stays, whatever fails. With nothing at all, a failure is raised."""
    if not settings.pulls:
        return Pulled()
    folder = feed_folder(project, name, settings)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        pulled = Pulled()
        try:
            if settings.feed:
                pulled = pull_bars(folder, settings)
            else:
                pulled.notes += _pull_query(project, name, settings, folder)
        except UserError as error:
            source = f"the query from {settings.database}" if settings.query else settings.feed
            pulled.failures.append(f"Cannot read {source}: {error}")
    if pulled.failures and not any(folder.rglob("*.parquet")):
        raise UserError("\n".join(pulled.failures))
    return pulled


def ask_to_reread(project: Project, name: str, settings: SourceSettings) -> None:
    """Have the next pull fetch every row again."""
    if not settings.pulls:
        raise UserError(f"{name} has no feed or query. A file is read again whenever it changes.")
    folder = feed_folder(project, name, settings)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / REREAD).touch()


def _pull_query(project: Project, name: str, settings: SourceSettings, folder: Path) -> list[str]:
    from cyclecast.assets.ingestion.feeds.query import pull_query

    # Counted from the targets' last row, since covariates may run far ahead of it.
    profile, since = load_profile(project.database, name), None
    if profile and not (folder / REREAD).exists():
        since = min(profile.last.date(), date.today()) - timedelta(days=settings.reread_days)
    notes = pull_query(folder, project.root, settings, since)
    (folder / REREAD).unlink(missing_ok=True)
    return notes
