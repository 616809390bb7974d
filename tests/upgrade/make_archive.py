"""Makes `0.1.0.tar.xz`, a small project of made-up data as release 0.1.0 leaves it.

Run it with a Python that has that release (commit 5a331e8) installed:

    python tests/upgrade/make_archive.py

`expected.csv` in it has what each version forecast then. To keep it small, it lacks Dagster's
history, the snapshot, plots, reports, and each version's copy of the code.
"""

import lzma
import os
import re
import shutil
import sqlite3
import tarfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from cyclecast import api
from cyclecast.models.simulate import Market

ARCHIVE = Path(__file__).resolve().with_name("0.1.0.tar.xz")
FOLDER = Path("/tmp/project")  # MLflow stores absolute paths, so the archive holds this one
NIGHTS = 3  # the last one's file waits in later/
MINE = """
from torch import nn

from cyclecast.models.model import Model, Training


class Mine(Model):
    Settings = Training

    def __init__(self, task, settings):
        super().__init__(task, settings)
        self.out = nn.Linear(task.lookback, task.horizon)

    def forward(self, batch):
        last = batch.past[..., -1:]
        return last + self.out(batch.past - last)

    def head(self):
        return self.out
"""
SMALL = {"lookback": 8, "horizon": 2, "folds": 0}
SETTINGS = {
    "stocks": SMALL
    | {"models": "auto", "hp_lambda": 100, "model.auto.steps": 5, "model.auto.count": 2},
    "load": SMALL
    | {"models": "auto,mine.py", "model.auto.steps": 5, "model.auto.count": 3}
    | {"model.mine.steps": 20, "past_covariates": "heat", "known_covariates": "holiday"},
    "weekdays": SMALL | {"models": "ridge"},
}


def nightly_files() -> dict[str, list[pd.DataFrame]]:
    random = np.random.default_rng(0)
    market = Market(stocks=10, sessions=110, calendar="XSHG", signal=0.5, turnover=0)
    bars = market.bars()[["date", "code", "close", "preclose", "volume", "tradestatus"]].round(2)
    days = pd.date_range("2020-01-01", periods=140)
    heat, holiday = random.normal(20, 3, len(days)), random.random(len(days)) < 0.1
    usual = 80 + 10 * np.sin(2 * np.pi * np.arange(len(days)) / 7) + heat - 15 * holiday
    load = pd.DataFrame({"date": days, "heat": heat})
    load[["north", "south"]] = usual[:, None] + random.normal(0, 2, (len(days), 2))
    Path("load").mkdir()
    pd.DataFrame({"date": days, "holiday": holiday * 1}).to_csv("load/holidays.csv", index=False)
    weekdays = pd.DataFrame({"date": pd.bdate_range("2020-01-01", periods=120)})
    weekdays["orders"] = 50 + 5 * weekdays["date"].dt.day_of_week + random.normal(0, 2, 120)
    files = {}
    for name, rows in {"stocks": bars, "load": load[:130], "weekdays": weekdays}.items():
        night = np.searchsorted(np.unique(rows["date"])[-NIGHTS:], rows["date"], "right")
        files[name] = [part.round(2) for _, part in rows.groupby(night)]
    return files


def make_project() -> None:
    Path("mine.py").write_text(MINE)
    expected = []
    for name, (first, *nights, later) in nightly_files().items():
        Path(name).mkdir(exist_ok=True)
        first.to_csv(f"{name}/0.csv", index=False)
        api.add(name, name, settings=SETTINGS[name])
        api.run(name)
        for number, rows in enumerate(nights, start=1):
            rows.to_csv(f"{name}/{number}.csv", index=False)
            api.night(name)
        Path("later", name).mkdir(parents=True)
        later.to_csv(f"later/{name}/{NIGHTS}.csv", index=False)
        expected += [
            api.predict(name, version=version).assign(dataset=name)
            for version in api.models(name)["version"]
        ]
    api.pin("load", int(api.models("load").query("model == 'mine'")["version"].iloc[0]))
    pd.concat(expected).to_csv("expected.csv", index=False, float_format="%.8g")


def shrink(home: Path) -> None:
    for pattern in ("dagster", "reports", "mlartifacts/**/plots", "mlartifacts/**/report"):
        for folder in list(home.glob(pattern)):
            shutil.rmtree(folder)
    for file in list(home.rglob("cyclecast.zip")):
        file.unlink()
    for file in home.rglob("MLmodel"):  # it says where the release was installed, to no purpose
        file.write_text(re.sub(r"(model_code_path: ).*/", r"\1", file.read_text()))
    # Copies have no dead pages.
    (home / "cyclecast.duckdb").unlink()
    duckdb.execute(
        f"""ATTACH '{home}/snapshot.duckdb' AS old; ATTACH '{home}/cyclecast.duckdb' AS new;
        COPY FROM DATABASE old TO new; DETACH old; DETACH new"""
    )
    (home / "snapshot.duckdb").unlink()
    sqlite3.connect(home / "mlflow.db").execute("VACUUM")


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    FOLDER.mkdir()
    os.chdir(FOLDER)
    make_project()
    shrink(FOLDER / ".cyclecast")
    with tarfile.open(ARCHIVE, "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
        archive.add(".", filter=anonymous)
    shutil.rmtree(FOLDER)
