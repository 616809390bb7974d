"""Renames or removes a dataset with its history. The user's data files are never touched.

The state is in several stores that share no transaction. So each step can be repeated, and a note
keeps runs away until the same command has been given again and has come through.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cyclecast.assets import config, trials
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drafts import write_whole
from cyclecast.assets.listing import VALID_SETTINGS, Listing
from cyclecast.assets.project import Project
from cyclecast.assets.storage import tables
from cyclecast.assets.storage.dagster_runs import DagsterRuns
from cyclecast.assets.storage.snapshot import note_removal, publish, publishing
from cyclecast.automation.launch import opened_instance
from cyclecast.models.errors import UserError


def rename(project: Project, name: str, new_name: str) -> None:
    """It also brings the history along after the heading in `cyclecast.toml` was edited by hand."""
    config.check_name(new_name)
    command, listed = f"rename {name} {new_name}", config.listed(project)
    old = _find(project, name, command, settings_of=name if name in listed else new_name)
    new = Dataset(project, new_name, old.settings)
    has_rows = tables.is_stored(new.store) and (not old.unfinished or tables.is_stored(old.store))
    if name == new_name or {name, new_name} <= listed.keys() or has_rows:
        raise UserError(
            f"{new_name} is taken. Choose another name, or `cyclecast remove` it first."
        )
    moves_in_mlflow = not old.settings.mlflow_name and _has_mlflow_to_itself(old, new_name)
    if moves_in_mlflow:
        old.registry.require_free(new.registry)
    with _rearranging(command, old, new):
        for each in [*trials.stored(old), old]:
            renamed = Dataset(each.project, new_name, old.settings, each.store.database)
            if moves_in_mlflow:
                each.registry.rename(renamed.registry.name)
            tables.rename(each.store, new_name)
            for source, target in zip(_files(each), _files(renamed), strict=True):
                _move(source, target)
        if moves_in_mlflow:
            old.tracking.rename(new_name)
        with opened_instance(project) as instance:
            DagsterRuns(instance, old.store).rename(new_name)
        with new.health.editing() as record:
            record.in_report = False
        config.rename_dataset(project, name, new_name)


def remove(project: Project, name: str) -> None:
    """It also clears what is left of a dataset that was deleted from `cyclecast.toml` by hand."""
    command = f"remove {name}"
    dataset = _find(project, name, command, settings_of=name)
    publish(project.database)  # which keeps a snapshot that has more than the store
    with _rearranging(command, dataset):
        if _has_mlflow_to_itself(dataset):
            for each in [*trials.stored(dataset), dataset]:
                each.registry.delete_all()
            dataset.tracking.delete_all()
        with opened_instance(project) as instance:
            DagsterRuns(instance, dataset.store).delete_all()
        note_removal(project.database)
        tables.forget(dataset.store)
        for path in _files(dataset):
            _delete(path)
        config.remove_dataset(project, name)


def _find(project: Project, name: str, command: str, settings_of: str) -> Dataset:
    """Listed, or only stored."""
    config.check_name(name)
    listing, listed = Listing(project), config.listed(project)
    settings = listing.settings(settings_of)[0] if settings_of in listed else None
    dataset = Dataset(project, name, settings or listing.bare_settings(settings_of))
    if dataset.unfinished != command and not tables.is_stored(dataset.store):
        config.table_of(listed, name)  # which refuses an unknown name
    return dataset


def _has_mlflow_to_itself(dataset: Dataset, *other_names: str) -> bool:
    """Its name there may have been given to another dataset, or be another project's."""
    others = (
        table.get("mlflow_name", name)
        for name, table in config.listed(dataset.project).items()
        if name not in (dataset.name, *other_names)
    )
    return dataset.tracking.name not in others and not dataset.registry.is_foreign()


@contextmanager
def _rearranging(command: str, *datasets: Dataset) -> Iterator[None]:
    project = datasets[0].project
    with ExitStack() as held:
        for dataset in sorted(datasets, key=lambda each: each.name):
            held.enter_context(dataset.locked(finishing=command))
        if trials.any_running(datasets[0]):
            raise UserError(f"A trial of {datasets[0].name} is running. Wait for it to end.")
        for dataset in datasets:
            write_whole(dataset.unfinished_note, command)
        with publishing(project.database):
            yield
        for dataset in reversed(datasets):
            dataset.unfinished_note.unlink()


def _files(dataset: Dataset) -> list[Path]:
    """All that is named after it. A trial has these in a folder of its own."""
    home, name = dataset.project.rows_home, dataset.name
    report = home / "reports" / f"{name}.html"
    settings = home / VALID_SETTINGS / f"{name}.json"
    return [dataset.health.path, report, settings, home / "feeds" / name, home / "trials" / name]


def _move(source: Path, target: Path) -> None:
    if source.exists():
        if target.exists() and not target.samefile(source):  # or only the letter case changes
            _delete(target)  # what a failed `add` of that name left
        source.rename(target)


def _delete(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
