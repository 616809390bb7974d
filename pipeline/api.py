"""cyclecast from Python: pandas in, pandas out. The command line is a thin layer on this.

`folder` is the project folder, which holds `cyclecast.toml`. `settings` are those of that file;
dots reach into tables, as in `{"model.semixer.width": 32}`. Mistakes raise `UserError`.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from filelock import Timeout

from cyclecast.assets import config
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.forecasts.delivery import export_to_table
from cyclecast.assets.forecasts.latest import Issued, latest_forecast
from cyclecast.assets.night import plan
from cyclecast.assets.project import Project
from cyclecast.assets.promotion import by_hand, champions
from cyclecast.assets.storage import cleaned, results, tables
from cyclecast.assets.storage.registry import Version
from cyclecast.models.errors import UserError

if TYPE_CHECKING:
    from cyclecast.assets.cleaning.profile import Profile
    from cyclecast.explaining.explain import Explanation
    from cyclecast.models.forecaster import Forecaster
    from cyclecast.models.intervals.calibration import Calibration
    from cyclecast.notebook import Fitted

Folder = Path | str
Settings = Mapping[str, Any] | None


def add(
    name: str, *paths: Folder, settings: Settings = None, reread: bool = False, folder: Folder = "."
) -> "Profile":
    """Register files, folders or globs under a name, load them, and say what was understood.

    With `reread`, a feed or query is asked for all its rows again.
    """
    from cyclecast.assets.ingestion.feeds.pull import ask_to_reread
    from cyclecast.assets.refresh import clean_rows, load_files

    project = Project.at(folder)
    table = config.draft_dataset(
        project, name, list(map(str, paths)), config.as_overrides(settings)
    )
    dataset = Dataset(project, name, config.validate(name, table))
    with dataset.locked():
        if reread:
            ask_to_reread(project, name, dataset.settings)
        is_new = cleaned.load_profile(project.database, name) is None
        try:
            load_files(dataset, strict=True)
            clean_rows(dataset)
        except UserError:
            if is_new:
                tables.forget(dataset.store)
            raise
        config.save_dataset(project, name, table)
        dataset.store.database.publish_snapshot()
    return dataset.rows.profile


def run(
    name: str, *, to: str | None = None, settings: Settings = None, folder: Folder = "."
) -> list[str]:
    """Materialise the chain, or stop once the table `to` is written. Returns the warnings."""
    from cyclecast.automation import launch

    overrides = config.as_overrides(settings)
    return launch.run_job(Project.at(folder), name, plan.train_up_to(to), overrides)


def night(name: str, *, folder: Folder = ".") -> list[str]:
    """One night without the daemon: what the schedule would do, then what the sensor would."""
    from cyclecast.automation import launch

    dataset, warnings = _open(name, folder), []

    def run_job(work: plan.Work) -> None:
        warnings.extend(launch.run_job(dataset.project, name, work))
        dataset.rows.forget()

    try:
        plan.run_night(dataset, run_job)
    except launch.RunFailedError as error:
        dataset.record("failed", f"The night failed: {error}")
        raise
    return warnings


def table(name: str, table: str, *, folder: Folder = ".") -> pd.DataFrame:
    """All of a dataset's rows in one table."""
    return tables.read_table(_open(name, folder).store, table)


def export(
    name: str,
    table: str,
    out: Folder | None = None,
    *,
    to_table: str | None = None,
    database: str | None = None,
    folder: Folder = ".",
) -> int:
    """Write a table to a .csv or .parquet file, or to a database's. Returns its number of rows."""
    dataset = _open(name, folder)
    if to_table and not out:
        return export_to_table(dataset, table, to_table, database)
    if to_table or database or not out or "://" in str(out):
        raise UserError("Give either --out FILE, or --to-table NAME with --database URL.")
    return tables.export_table(dataset.store, table, Path(out))


def leaderboard(name: str, *, folder: Folder = ".") -> pd.DataFrame:
    """The candidates' test scores, best on validation first."""
    return results.leaderboard(_open(name, folder).store)


def forecast(name: str, *, folder: Folder = ".") -> pd.DataFrame:
    """The champion's dated forecast past the last row, issued now if it has not been yet."""
    dataset = _open(name, folder)
    latest = latest_forecast(dataset)
    try:
        with dataset.lock.acquire(timeout=0):
            champion = champions.find_champion(dataset)
            due = Issued(rows=dataset.rows.stamp, run_id=champion.run_id if champion else "")
            return latest if dataset.store.state(Issued) == due else _reissue(dataset)
    except Timeout:  # a run is under way, and issues its own
        return latest


def load(name: str, version: int | None = None, *, folder: Folder = ".") -> "Forecaster":
    """A registered version, or else the champion. Its `predict` takes `series_id, ts, value`."""
    dataset = _open(name, folder)
    return dataset.registry.load(_version(dataset, version))


def predict(
    name: str, rows: pd.DataFrame | None = None, *, version: int | None = None, folder: Folder = "."
) -> pd.DataFrame:
    """The forecast past the last of `rows`, or of the stored ones. Nothing is issued or stored.

    `rows` are like those of the `clean` table. The intervals are as the nights have adapted them.
    """
    from cyclecast.assets.forecasts.calibration import latest_calibration

    dataset = _open(name, folder)
    chosen = _version(dataset, version)
    forecaster = dataset.registry.load(chosen)
    state = latest_calibration(dataset, chosen.run_id, forecaster)
    forecasts = forecaster.predict(dataset.rows.panel if rows is None else rows, calibration=state)
    return forecasts.drop(columns="actual").assign(model=chosen.model, version=chosen.number)


def fit(frame: pd.DataFrame, model: str = "auto", *, settings: Settings = None) -> "Fitted":
    """Fit a model on a DataFrame in any layout that a file may have. Nothing is stored."""
    from cyclecast.notebook import fit_frame

    table = config.apply_overrides({}, config.as_overrides(settings))
    return fit_frame(frame, model, config.validate("fit", table))


def report(
    name: str, out: Folder | None = None, *, series: Sequence[str] = (), folder: Folder = "."
) -> Path:
    """Write the morning's page, with plots of these `series` first, and return where it is."""
    from cyclecast.report.page import write_report

    wanted = [series] if isinstance(series, str) else series
    return write_report(_open(name, folder), None if out is None else Path(out), wanted)


def explain(
    name: str,
    model: str | None = None,
    *,
    version: int | None = None,
    series: str | None = None,
    origin: Any = None,
    threshold: float | None = None,
    ablation: bool = True,
    folder: Folder = ".",
) -> "Explanation":
    """What `semixer`, `autoformer` or `emaformer` read and did, as tables and figures."""
    from cyclecast.explaining.explain import explain_dataset

    dataset = _open(name, folder)
    return explain_dataset(dataset, model, version, series, origin, threshold, ablation)


def calibration(name: str, *, folder: Folder = ".") -> "Calibration":
    """The champion's intervals as the nights have adapted them. Pass it to `predict`."""
    from cyclecast.assets.forecasts.calibration import latest_calibration

    dataset = _open(name, folder)
    champion = champions.current_champion(dataset)
    return latest_calibration(dataset, champion.run_id, dataset.registry.load(champion))


def models(name: str, *, folder: Folder = ".") -> pd.DataFrame:
    """The registered versions, newest first, with their aliases and what was decided of them."""
    registry = _open(name, folder).registry
    aliases, tags = registry.aliases(), ["model", "trigger", "trained_through", "decision"]
    rows = [
        [
            version.number,
            ", ".join(alias for alias, number in aliases.items() if number == version.number),
            *(version.tags.get(tag, "") for tag in tags),
        ]
        for version in registry.versions()
    ]
    return pd.DataFrame(rows, columns=["version", "aliases", *tags])


def promote(name: str, version: int, *, folder: Folder = ".") -> None:
    """Make a version the champion."""
    with _open(name, folder).locked() as dataset:
        champions.follow_alias(dataset)
        by_hand.promote(dataset, version)
        _reissue(dataset)


def rollback(name: str, *, folder: Folder = ".") -> None:
    """Go back to the champion before this one."""
    with _open(name, folder).locked() as dataset:
        champions.follow_alias(dataset)
        by_hand.roll_back(dataset)
        _reissue(dataset)


def pin(name: str, version: int | None = None, *, folder: Folder = ".") -> None:
    """Hold the champion, or this version, against every automatic change."""
    with _open(name, folder).locked() as dataset:
        champions.follow_alias(dataset)
        by_hand.pin(dataset, version)
        _reissue(dataset)


def unpin(name: str, *, folder: Folder = ".") -> None:
    with _open(name, folder).locked() as dataset:
        champions.follow_alias(dataset)
        by_hand.unpin(dataset)


def audit(name: str, *, settings: Settings = None, folder: Folder = ".") -> pd.DataFrame:
    """The leak checks, on this dataset's rows and settings: `check, model, passed, detail`."""
    from cyclecast.assets.training.candidates import model_references
    from cyclecast.models.evaluation.audit import run_audit

    with _refreshed(name, settings, folder) as dataset:
        recipe = dataset.settings.recipe
        return pd.DataFrame(run_audit(dataset.rows.clean(), recipe, model_references(dataset)))


def replay(
    name: str,
    start: Any,
    end: Any,
    *,
    retrain_every: int = 60,
    settings: Settings = None,
    folder: Folder = ".",
) -> tuple[pd.DataFrame, dict[str, float]]:
    """The nightly loop over past dates, in a scratch store. Returns its events and its scores."""
    from cyclecast.automation.replay import run_replay

    with _refreshed(name, settings, folder) as dataset:
        return run_replay(dataset, pd.Timestamp(start), pd.Timestamp(end), retrain_every)


def tune(
    name: str,
    model: str | None = None,
    *,
    trials: int = 20,
    seconds: float = 600,
    write: bool = False,
    settings: Settings = None,
    folder: Folder = ".",
) -> pd.DataFrame:
    """Search a model's settings on validation, and return the trials, best first.

    No trial starts after `seconds`. With `write`, the winner goes into `cyclecast.toml`.
    """
    from cyclecast.tune import run_tuning

    with _refreshed(name, settings, folder) as dataset:
        return run_tuning(dataset, model, trials, seconds, write)


def _open(name: str, folder: Folder) -> Dataset:
    return Dataset.open(Project.at(folder), name)


def _version(dataset: Dataset, number: int | None) -> Version:
    if number is None:
        return champions.current_champion(dataset)
    return dataset.registry.version(number)


def _refreshed(name: str, settings: Settings, folder: Folder) -> AbstractContextManager[Dataset]:
    from cyclecast.assets.refresh import refreshed

    return refreshed(Project.at(folder), name, config.as_overrides(settings))


def _reissue(dataset: Dataset) -> pd.DataFrame:
    from cyclecast.assets.features.stored import store_features
    from cyclecast.assets.forecasts.issue import issue_forecasts

    champions.follow_alias(dataset)
    store_features(dataset)
    issue_forecasts(dataset)
    dataset.store.database.publish_snapshot()
    return latest_forecast(dataset)
