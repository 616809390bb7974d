"""Each dataset's champion in memory, replaced whole when its alias or the store moves."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from cyclecast.assets.config import dataset_names, load_settings
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.forecasts.calibration import latest_calibration
from cyclecast.assets.progress import logger
from cyclecast.assets.project import Project
from cyclecast.assets.storage import ledger
from cyclecast.assets.storage.database import Snapshot
from cyclecast.assets.storage.registry import CHAMPION, Version
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.intervals.calibration import Calibration


@dataclass(frozen=True, eq=False)
class Champion:
    """A request keeps the one that it started with, whatever is promoted meanwhile."""

    dataset: str
    version: Version
    forecaster: Forecaster
    calibration: Calibration
    issued: pd.DataFrame  # each series' latest stored forecast
    stamp: tuple[Any, ...]  # changes whenever an answer could


class Champions:
    """Reads MLflow and the published snapshot, never the store that runs write to."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.loaded: dict[str, Champion] = {}
        self.problems: dict[str, str] = {}  # why a dataset is missing, or not up to date
        self._datasets: dict[str, Dataset] = {}

    def refresh(self) -> None:
        """What cannot be read now leaves the last good champion in service."""
        problems = {}
        try:
            names = dataset_names(self.project)
            self.loaded = {name: each for name, each in self.loaded.items() if name in names}
        except Exception as error:
            names, problems["cyclecast.toml"] = list(self._datasets), str(error)
        for name in names:
            try:
                self._refresh(name)
            except Exception as error:
                problems[name] = str(error)
        for name, problem in problems.items() - self.problems.items():
            logger.warning(f"{name}: {problem}")
        self.problems = problems

    def _refresh(self, name: str) -> None:
        if name not in self._datasets:
            settings, snapshot = load_settings(self.project, name), Snapshot(self.project.home)
            self._datasets[name] = Dataset(self.project, name, settings, snapshot)
        dataset, before = self._datasets[name], self.loaded.get(name)
        snapshot_path, registry = dataset.store.database.snapshot_path, dataset.registry
        number = registry.aliases().get(CHAMPION)
        if number is None or not snapshot_path.exists():
            raise LookupError(f"{name} has no champion yet. Run `cyclecast run {name}`.")
        registry.forget()  # or a server would hold every version that it has ever served
        version, published = registry.version(number), snapshot_path.stat()
        stamp = name, version.run_id, published.st_ino, published.st_mtime_ns
        if before and before.stamp == stamp:
            return
        same = before and before.version.run_id == version.run_id
        forecaster = before.forecaster if before and same else registry.load(version)
        dataset.rows.forget()
        calibration = latest_calibration(dataset, version.run_id, forecaster)
        # An exchange's calendar takes a second to build, which no request should wait for.
        forecaster.design.timeline.following(calibration.through, 1)
        issued = ledger.latest_of_each(dataset.store, dataset.rows.today)
        champion = Champion(name, version, forecaster, calibration, issued, stamp)
        self.loaded = self.loaded | {name: champion}
        if not same:
            logger.info(f"Serving {name} with {version}")
