"""A small market that arrives file by file, for the tests of the pipeline."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from cyclecast import api
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.project import Project
from cyclecast.assets.storage.tables import TABLES
from cyclecast.models.simulate import Market

KNOWN = 500  # sessions in the first file
MARKET = Market(
    stocks=14,
    sessions=700,
    seed=3,
    calendar="XSHG",
    signal=0.5,
    garch=(0, 0),
    dividend_rate=0.02,
    turnover=0,
    suspension_rate=1 / 1000,
)
SETTINGS = {"models": "ridge", "lookback": 16, "horizon": 2, "stale_after_days": 0}


@dataclass
class Desk:
    """A project folder with one dataset, whose files are dropped in as the sessions pass."""

    folder: Path
    name: str = "cn"
    market: Market = MARKET
    sessions: int = 0

    @property
    def dataset(self):
        return Dataset.open(Project.at(self.folder), self.name)

    @property
    def times(self):
        return self.market.panel().times

    def drop(self, sessions, edit=lambda bars: bars):
        bars = self.market.bars().drop(columns="true_value")
        bars = bars[bars.date.isin(self.times[self.sessions : self.sessions + sessions])]
        self.sessions += sessions
        file = self.folder / self.name / f"{self.sessions}.csv"
        file.parent.mkdir(exist_ok=True)
        edit(bars).to_csv(file, index=False)
        return file

    def start(self, **settings):
        self.drop(KNOWN)
        self.set(self.folder / self.name, **SETTINGS | settings)
        return self

    def set(self, *paths, **settings):
        api.add(self.name, *paths, settings=settings, folder=self.folder)

    def copy_to(self, folder):
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        return replace(self, folder=folder)

    def call(self, command, *arguments, **options):
        return getattr(api, command)(self.name, *arguments, folder=self.folder, **options)

    def table(self, name):
        return self.call("table", name)

    def events(self, kind):
        return self.table("events").query("kind == @kind")

    def all_that_is_live(self):
        """Every table, version, alias, alert and Dagster asset, the settings and the report."""
        import dagster as dg

        dataset, home = self.dataset, self.folder / ".cyclecast"
        with dg.DagsterInstance.from_config(str(home / "dagster")) as instance:
            latest = instance.get_latest_materialization_events(instance.get_asset_keys())
        candidates = map(dataset.tracking.client.get_run, self.table("candidates").run_id)
        return {
            "tables": {name: self.table(name).to_csv() for name in TABLES},
            "versions": (self.call("models").to_csv(), [run.data.metrics for run in candidates]),
            "alerts": dataset.health.alerts,
            "assets": {key: event.run_id for key, event in latest.items() if event},
            "settings": dataset.project.config_file.read_text(),
            "report": (home / "reports" / f"{self.name}.html").read_text(),
        }

    def champion(self):
        return self.dataset.registry.aliases()["champion"]


def command(folder, *arguments, **options):
    """Start the command line in a process of its own."""
    line = [sys.executable, "-m", "cyclecast", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(line, cwd=folder, env=os.environ.copy(), **pipes | options)
