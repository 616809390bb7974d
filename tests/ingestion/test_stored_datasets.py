"""A dataset that release 0.1.0 stored keeps the names and dates that its models and ledger know."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from ingestion.helpers import DAYS, crossed, load, save, table

from cyclecast.assets.ingestion.settings import READING, SourceSettings
from cyclecast.assets.project import Project
from cyclecast.assets.storage.database import MIGRATIONS
from cyclecast.models.data.timeline import Timeline

HOURS = pd.date_range("2024-01-01", periods=24 * 21, freq="h", unit="us")
OFFICE = HOURS[(HOURS.day_of_week < 5) & (HOURS.hour > 7)]
AREAS = crossed(time=HOURS[:30], area=list("abcdef")).assign(
    zone=lambda rows: rows.area.replace("f", "e")
)

# A file, and the first series, last time and grid that the release gave it.
RELEASED = {
    "fiscal.csv": (
        pd.DataFrame({"date": pd.date_range("2020-01-31", periods=9, freq="3ME"), "y": 1}),
        "y",
        "2022-03-31",
        "QE",
    ),
    "office.csv": (pd.DataFrame({"time": OFFICE, "y": 1}), "y", OFFICE[-1], "h"),
    "zoned.csv": (pd.DataFrame({"Time (CET/CEST)": HOURS, "y": 1}), "y", HOURS[-1], "h"),
    "plant.csv": (pd.DataFrame({"time": HOURS, "PLANT_ID": 7, "y": 1}), "PLANT_ID", HOURS[-1], "h"),
    "entity.csv": (pd.DataFrame({"time": HOURS, "entity_id": "a", "y": 1}), "y", HOURS[-1], "h"),
    "units.csv": (pd.DataFrame({"time": HOURS, "power": "1 kW", "y": 1}), "y", HOURS[-1], "h"),
    "areas.csv": (
        AREAS[["time", "zone", "area"]].assign(mw=np.arange(180) / 2),
        "a",
        HOURS[29],
        "h",
    ),
    "vix.csv": (
        pd.DataFrame({f"VIX {name}": 9.5 for name in ("Close", "High", "Low")}, DAYS).reset_index(
            names="date"
        ),
        "VIX Close",
        DAYS[-1],
        "B",
    ),
    "months.csv": (
        pd.DataFrame(
            {"Year": range(2000, 2010)}
            | dict.fromkeys(pd.date_range("2020", periods=12, freq="MS").strftime("%b"), 1)
        ),
        "Apr",
        "2009-01-01",
        "YS",
    ),
}


@pytest.fixture
def released(tmp_path):
    """A store of format 1, with the least that shows a dataset `d` and its covariates."""
    project = Project.at(tmp_path)
    project.home.mkdir()
    with duckdb.connect(project.database.path) as store:
        for file in sorted(MIGRATIONS[0].glob("*.sql")):
            store.execute(file.read_text(encoding="utf-8"))
        profile = '{"kind": "series", "timeline": {"frequency": "h"}, "market_timezone": null, '
        profile += '"series_count": 1, "examples": [], "rows": 1, "first": 0, "last": 0}'
        store.execute("INSERT INTO profiles VALUES ('d', '1:x', ?)", [profile])
        store.execute(
            """CREATE TABLE store_format AS SELECT 1 AS version;
            INSERT INTO series SELECT 'd', unnest(['site1/power', 'flow (l/s)']), NULL,
                '2024-01-01', '2024-01-01', 1, 1, NULL, NULL;
            INSERT INTO covariates SELECT 'd', unnest(['site1/irr', 'city/temp', 'wind (m/s)']),
                '2024-01-01', 2.5, true"""
        )
    return project


def test_the_covariates_of_a_stored_dataset_get_their_owners(released):
    rows = released.database.query("SELECT name, series_id, value FROM covariates ORDER BY 1")
    assert rows.fillna("").values.tolist() == [
        ["city/temp", "", 2.5],
        ["irr", "site1", 2.5],
        ["wind (m/s)", "", 2.5],
    ]
    assert table(released, "series")["owner"].tolist() == ["flow (l/s)", "site1"]


@pytest.mark.parametrize("name", RELEASED)
def test_its_files_are_read_as_they_were_and_a_new_datasets_are_not(released, name):
    rows, first, last, frequency = RELEASED[name]
    save(released, name, rows)
    old, new = load(released), load(released, "new")
    assert (old.examples[0], old.last) == (first, pd.Timestamp(last))
    assert old.timeline == Timeline(frequency=frequency)
    assert (old.examples, old.timeline) != (new.examples, new.timeline)


def test_an_upgrade_changes_no_hash_of_the_settings_or_a_saved_timeline():
    assert SourceSettings().digest(READING) == "d9cfc85cfe158c61"
    saved = '{"frequency":"B","calendar":"XSHG","timezone":null,"bars":[]}'
    assert Timeline.model_validate_json(saved).model_dump_json() == saved
