"""Small datasets, and shortcuts for taking them through ingestion and cleaning."""

import itertools
import os

import numpy as np
import pandas as pd

from cyclecast.assets.cleaning.clean import clean
from cyclecast.assets.frames import read_with_profile
from cyclecast.assets.ingestion.load import ingest
from cyclecast.assets.ingestion.read import read_file
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.project import Project

# The Shanghai exchange traded on each of these.
DAYS = pd.bdate_range("2023-07-03", periods=60).as_unit("us")
_clock = itertools.count(1_700_000_000)


def bars(close, code="600036.SH", start=0, **columns):
    dates = DAYS[start : start + len(close)]
    return pd.DataFrame({"date": dates, "code": code, "close": close, **columns})


def walk(length, seed=0):
    return 20 * np.exp(np.random.default_rng(seed).normal(0, 0.015, length).cumsum())


def save(project, name, content):
    """Write a file into `data/`, newer than every file before it."""
    path = project.root / "data" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    moment = next(_clock)
    os.utime(path, (moment, moment))
    return path


def pull(project, name="d", strict=False, **settings):
    return ingest(project, name, SourceSettings(**{"paths": ["data"]} | settings), strict)


def load(project, name="d", **settings):
    pull(project, name, strict=True, **settings)
    return clean(project, name, SourceSettings(**{"paths": ["data"]} | settings))


def understood(folder, content, name="export.csv", **settings):
    """One file's values as a frame of times and series, and its profile. Nothing is stored."""
    path = save(Project.at(folder), name, content)
    panel, profile = read_with_profile(path, SourceSettings(**settings))
    return pd.DataFrame(panel.values, panel.times, panel.series), profile


def crossed(**columns):
    """A row for each combination."""
    return pd.MultiIndex.from_product(columns.values(), names=columns).to_frame(index=False)


def table(project, which, name="d"):
    order = "series_id" if which == "series" else "series_id, ts"
    query = f"SELECT * EXCLUDE dataset FROM {which} WHERE dataset = ? ORDER BY {order}"
    return project.database.query(query, name)


def read(content, name="data/600036.SH.csv", **settings):
    """The first table of a file, without storing it."""
    data = content.encode() if isinstance(content, str) else content
    return read_file(name, data, SourceSettings(**settings))[0]
