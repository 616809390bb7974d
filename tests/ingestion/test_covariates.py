"""Covariates belong to their series, and each value has the time at which it became known."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from ingestion.helpers import load, save, table

from cyclecast.assets.ingestion.tables import melt
from cyclecast.models.errors import UserError

DAYS = pd.date_range("2024-01-01", periods=30, unit="us")
HOURS = pd.date_range("2024-01-01", periods=24 * 6, freq="h", unit="us")
HOUR = pd.Timedelta(hours=1)


def shops(days=DAYS, ids=("a", "b", "c"), **columns):
    rows = pd.DataFrame({"shop": np.repeat(ids, len(days)), "date": np.tile(days, len(ids))})
    return rows.assign(sales=np.arange(len(rows)) % 17 + 0.5, **columns)


def covariates(project, name=None):
    rows = project.database.query(
        "FROM covariates ORDER BY name, series_id, ts, issued_at NULLS FIRST"
    )
    return rows if name is None else rows[rows["name"] == name].reset_index(drop=True)


def statics(project):
    rows = covariates(project).query("ts.isna()")
    cells = rows["label"].astype(object).fillna(rows["value"])
    return {
        name: dict(zip(own["series_id"], cells[own.index], strict=True))
        for name, own in rows.groupby("name")
    }


def run(issue, hours=48, lead=1):
    """Each value tells its own issue: the hours from the first of `HOURS`."""
    times = pd.date_range(issue + lead * HOUR, periods=hours, freq="h")
    return pd.DataFrame({"time": times, "temp": (issue - HOURS[0]) / HOUR})


def meter(times=HOURS):
    return pd.DataFrame({"time": times, "load": np.arange(len(times)) % 24})


def test_a_long_table_gives_each_id_its_own_column_and_a_file_without_ids_is_shared(project):
    rows = shops(price=np.arange(90.0), visits=np.arange(90.0) * 2)
    save(project, "sales.csv", rows)
    save(project, "weather.csv", pd.DataFrame({"date": DAYS, "wind (m/s)": np.arange(30.0)}))
    profile = load(project, known_covariates=["price", "wind (m/s)"], past_covariates=["visits"])
    assert table(project, "series")[["series_id", "owner"]].values.tolist() == [
        [f"{name}/sales", name] for name in "abc"
    ]
    price = covariates(project, "price")
    assert (
        price[["series_id", "ts", "value"]].values.tolist()
        == rows[["shop", "date", "price"]].values.tolist()
    )
    assert price["known"].all() and price["issued_at"].isna().all()
    assert not covariates(project, "visits")["known"].any()
    assert covariates(project, "wind (m/s)")["series_id"].isna().all()
    assert dict(profile.describe())["Known covariates"] == "price, wind (m/s)"
    assert set(table(project, "raw")["series_id"]) == {"a/sales", "b/sales", "c/sales"}


def test_a_file_of_its_own_joins_series_that_go_by_their_id_alone(project):
    save(project, "sales.csv", shops())
    save(project, "prices.csv", shops().rename(columns={"sales": "price"}))
    assert load(project, known_covariates=["price"], targets=["sales"]).examples == ["a", "b", "c"]
    assert covariates(project).groupby("series_id").size().to_dict() == dict.fromkeys("abc", 30)


def test_covariates_may_be_rows_named_like_series(project):
    rows = shops(ids=("site1/power", "site1/irr", "site2/power", "site2/irr", "temp"))
    save(project, "a.csv", rows.rename(columns={"shop": "series_id", "sales": "value"}))
    load(project, known_covariates=["irr", "temp"])
    assert table(project, "series")["owner"].tolist() == ["site1", "site2"]
    found = covariates(project)[["name", "series_id"]].drop_duplicates().fillna("")
    assert found.values.tolist() == [["irr", "site1"], ["irr", "site2"], ["temp", ""]]


def test_a_covariate_of_a_store_or_a_zone_reaches_each_of_its_items(project):
    rows = pd.concat([shops().assign(item=item) for item in (1, 2)])
    save(project, "sales.csv", rows)
    save(project, "shops.csv", "shop,zone,area\na,north,10\nb,south,20\nc,north,\n")
    save(project, "fuel.csv", shops().rename(columns={"sales": "fuel"}))
    zones = shops(ids=("north", "south")).rename(columns={"shop": "zone", "sales": "temp"})
    save(project, "weather.csv", zones)
    load(project, known_covariates=["fuel", "temp"])
    owners = [f"{shop}/{item}" for shop in "abc" for item in (1, 2)]
    assert statics(project)["area"] == {"a/1": 10, "a/2": 10, "b/1": 20, "b/2": 20}
    assert covariates(project, "fuel")["series_id"].unique().tolist() == owners
    first = covariates(project, "temp").groupby("series_id")["value"].first()
    assert first.tolist() == [0.5, 0.5, 13.5, 13.5, 0.5, 0.5]


def test_ids_that_match_no_target_are_refused(project):
    save(project, "sales.csv", shops())
    save(project, "prices.csv", shops(ids=("A", "B")).rename(columns={"sales": "price"}))
    with pytest.raises(UserError, match="such as 'A', is among those of the targets, such as 'a'"):
        load(project, known_covariates=["price"])


def test_text_is_a_category_and_a_blank_is_no_row(project):
    sky = np.resize(["sun", "rain", "snow", "sun", None], 90)
    save(project, "a.csv", shops(sky=sky, closed=np.resize(["0", "0", "0", "a"], 90)))
    load(project, known_covariates=["sky", "closed"])
    assert covariates(project, "sky")["label"].tolist() == [each for each in sky if each]
    assert set(covariates(project, "closed")["label"]) == {"0", "a"}
    assert covariates(project)["value"].isna().all()


def test_blanks_make_events_of_rare_names_but_not_of_a_frequent_promotion(project):
    offer, feast = np.resize(["half", None, None, "gift", None], 90), [None] * 90
    feast[0], feast[29] = "New Year", "Fair"
    save(project, "a.csv", shops(offer=offer, feast=feast))
    load(project, known_covariates=["offer", "feast"])
    assert covariates(project, "offer")["label"].tolist() == ["half", "gift"] * 18
    assert covariates(project, "feast")["value"].tolist() == [1, *[0] * 28, 1, *[0] * 60]


def test_a_table_with_more_ids_is_not_read_like_one_that_shares_a_column(project):
    save(project, "fuel.csv", shops(is_holiday=False).rename(columns={"sales": "fuel"}))
    save(project, "sales.csv", pd.concat([shops(is_holiday=False, dept=dept) for dept in (1, 2)]))
    assert load(project, known_covariates=["fuel"], targets=["sales"]).series_count == 6


def test_a_file_that_is_read_again_keeps_its_earlier_runs_and_withdraws_a_lost_column(project):
    save(project, "load.csv", meter())
    for issue in HOURS[:48:24]:
        save(project, "weather.csv", run(issue).assign(issued_at=issue))
        load(project, known_covariates=["temp"])
    assert covariates(project)["issued_at"].value_counts().tolist() == [48, 48]
    for columns in ({"wind": 3.5, "rain": 0.5}, {"wind": 3.5}):
        save(project, "load.csv", meter().assign(**columns))
        save(
            project, "rain.csv", meter(HOURS[:1]).rename(columns={"load": "rain"}).assign(rain=0.5)
        )
        load(project, known_covariates=["temp", "wind", "rain"])
    assert len(covariates(project, "rain")) == 24  # the one day of its own file


@pytest.mark.parametrize(
    "text",
    [
        "date,holiday\n2024-01-02,Feast\n2024-01-08,Fair\n",
        "date\n2024-01-02\n2024-01-08\n",
        "2024-01-02\n2024-01-08",
    ],
)
def test_a_list_of_events_is_one_on_its_days_and_otherwise_zero(project, text):
    save(project, "load.csv", meter())
    save(project, "holiday.csv", text)
    load(project, known_covariates=["holiday"])
    assert covariates(project)["value"].tolist() == np.repeat([0, 1, 0, 0, 0, 0, 0, 1], 24).tolist()


@pytest.mark.parametrize("days", [30, 120])  # long ones are stored once for each id
def test_what_is_constant_within_each_id_is_an_attribute(project, days):
    own = {
        "type": ["mall", "mall", "street"],
        "capacity": [5, 7, 9],
        "chain": ["x"] * 3,
        "vat": [20] * 3,
    }
    times = pd.date_range("2024-01-01", periods=days)
    rows = shops(times, **{name: np.repeat(cells, days) for name, cells in own.items()})
    rows.loc[rows["shop"] == "b", "sales"] = 0
    save(project, "a.csv", rows)
    profile = load(project)
    assert profile.examples == ["a/sales", "b/sales", "c/sales"]
    assert statics(project) == {
        name: dict(zip("abc", own[name], strict=True)) for name in ("capacity", "type")
    }
    lines = dict(profile.describe())
    assert (lines["Static covariates"], lines["Not used"]) == (
        "capacity, type",
        "chain, vat (constant)",
    )
    assert load(project, static_covariates="type").static_covariates == ["type"]
    assert load(project, static_covariates=[]).series_count == 3 and not statics(project)


def test_an_attribute_that_changes_one_night_does_not_become_a_target(project):
    save(project, "a.csv", shops(capacity=np.repeat([5, 7, 9], 30)))
    load(project)
    save(project, "b.csv", shops([pd.Timestamp("2024-01-31")], capacity=[5, 8, 9]))
    profile = load(project)
    assert (profile.series_count, statics(project)["capacity"]["b"]) == (3, 8)
    assert "add it to known_covariates" in profile.warnings[0]
    load(project, known_covariates=["capacity"])
    assert covariates(project).query("series_id == 'b'")["value"].tolist() == [7] * 30 + [8]


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_every_run_is_kept_with_its_column_of_issue_which_is_not_snapped(project, zone):
    issues = HOURS[::24] + pd.Timedelta("17min")
    runs = pd.concat(run(issue.floor("h")).assign(run_time=issue, wind=3.0) for issue in issues)
    save(project, "load.csv", meter())
    save(project, "weather.csv", runs)
    profile = load(project, known_covariates=["temp"], timezone=zone)
    rows, shift = covariates(project), HOUR if zone else 0 * HOUR
    assert len(rows) == len(runs) and profile.examples == ["load"]
    assert (
        rows["issued_at"] == HOURS[0] + rows["value"] * HOUR + pd.Timedelta("17min") - shift
    ).all()


@pytest.mark.parametrize(
    ("name", "hour", "settings"),
    [
        ("run_{:%Y-%m-%dT%H}.csv", 6, {}),
        ("w{:%Y%m%d_%H%M}.csv", 0, {}),
        ("{:%Y/%m/%d/%H}/w.csv", 12, {}),
        ("w_{:%Y-%m-%d}.csv", 6, {}),
        ("w_{:%Y-%m-%d}.csv", 23, {}),
        ("w_{:%Y-%m-%d}.csv", 4, {"issue_time": "04:00"}),
    ],
)
def test_a_file_for_each_run_is_dated_by_its_name_in_any_order(project, name, hour, settings):
    save(project, "load.csv", meter())
    for issue in HOURS[hour::24][::-1]:
        save(project, name.format(issue), run(issue, lead=9 if settings else 1))
    load(project, known_covariates=["temp"], **settings)
    rows = covariates(project)
    assert len(rows) == 6 * 48 and (rows["issued_at"] == HOURS[0] + rows["value"] * HOUR).all()


def test_the_members_of_an_archive_are_runs_too(project):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for issue in HOURS[::24]:
            archive.writestr(f"{issue:%Y%m%d%H}.csv", run(issue).to_csv(index=False))
    save(project, "load.csv", meter())
    save(project, "runs.zip", packed.getvalue())
    load(project, known_covariates=["temp"])
    assert covariates(project)["issued_at"].value_counts().tolist() == [48] * 6


def test_files_named_after_the_days_that_they_hold_are_no_runs(project):
    save(project, "load.csv", meter())
    for start in HOURS[::48]:
        save(project, f"weather_{start:%Y%m%d}.csv", run(start, lead=0))
    load(project, known_covariates=["temp"])
    assert len(covariates(project)) == len(HOURS) and covariates(project)["issued_at"].isna().all()


def test_runs_that_nothing_dates_are_refused_with_settings_that_work(project):
    save(project, "load.csv", meter())
    for number, issue in enumerate(HOURS[:72:24]):
        save(project, f"weather{number}.csv", run(issue, lead=0))
    with pytest.raises(
        UserError, match=r"issue_time=first_row.*series_from_file=true.*issue_time=none"
    ):
        load(project, known_covariates=["temp"])
    load(project, known_covariates=["temp"], issue_time="first_row")
    rows = covariates(project)
    assert len(rows) == 3 * 48 and (rows["issued_at"] == HOURS[0] + rows["value"] * HOUR).all()
    load(project, known_covariates=["temp"], issue_time="none")
    assert covariates(project)["value"].tolist() == np.repeat([0, 24, 48, 48], 24).tolist()
    profile = load(project, known_covariates=["temp"], series_from_file=True)
    assert profile.known_covariates == [f"weather{number}/temp" for number in range(3)]


@pytest.mark.parametrize("rolls", [True, False])
def test_a_forecast_that_is_replaced_each_night_counts_from_that_nights_last_row(project, rolls):
    for night in (2, 3, 4):
        save(project, "load.csv", meter(HOURS[: 24 * night]))
        save(project, "latest.csv" if rolls else f"w{night}.csv", run(HOURS[24 * night - 1]))
        load(project, known_covariates=["temp"])
    own = covariates(project).set_index("ts").loc[HOURS[24 * 4]]
    assert own["value"].tolist() == [71, 95]
    assert own["issued_at"].tolist() == [pd.NaT, HOURS[95]]
    assert len(covariates(project)) == 3 * 48


def test_correcting_a_covariates_history_undoes_the_slip(project):
    rows = meter().assign(temp=1.5)
    rows.loc[5, ["time", "temp"]] = HOURS[5], 999
    save(project, "a.csv", rows[:100])
    load(project, known_covariates=["temp"])
    save(project, "a.csv", meter().assign(temp=1.5).drop(7))
    load(project, known_covariates=["temp"])
    found = covariates(project)
    assert found["ts"].tolist() == list(HOURS.delete(7))
    assert (found["value"] == 1.5).all() and found["issued_at"].isna().all()


def test_correcting_the_first_day_of_a_list_of_events_undoes_it(project):
    save(project, "sales.csv", shops())
    for first in (DAYS[1], DAYS[4]):
        save(project, "fair.csv", f"{first:%F}\n{DAYS[9]:%F}\n")
        load(project, known_covariates=["fair"])
    assert covariates(project).query("value == 1")["ts"].tolist() == [DAYS[4], DAYS[9]]


def test_the_history_of_a_deleted_file_follows_its_column_into_another_role(project):
    old = save(project, "old.csv", meter(HOURS[:48]).assign(temp=np.arange(48.0)))
    load(project)
    old.unlink()
    save(project, "new.csv", meter(HOURS[48:]).assign(temp=np.arange(48.0, len(HOURS))))
    assert load(project, past_covariates=["temp"]).examples == ["load"]
    assert covariates(project)["value"].tolist() == list(range(len(HOURS)))
    load(project)
    assert table(project, "clean").query("series_id == 'temp'")["value"].tolist() == list(
        range(len(HOURS))
    )


def test_times_with_and_without_a_zone_are_not_mixed(project):
    save(project, "load.csv", meter(HOURS.tz_localize("Asia/Shanghai")))
    save(project, "weather.csv", run(HOURS[0], lead=0))
    with pytest.raises(UserError, match="timezone=Asia/Shanghai"):
        load(project, known_covariates=["temp"])
    load(project, known_covariates=["temp"], timezone="Asia/Shanghai")
    assert covariates(project)["ts"][0] == table(project, "clean")["ts"][0]


def test_a_table_stored_in_parts_equals_one_stored_whole(project, monkeypatch):
    sky = np.resize(["sun", "rain"], 90)
    save(project, "a.csv", shops(price=np.arange(90.0), sky=sky).sample(frac=1, random_state=0))
    load(project, "whole", known_covariates=["price", "sky"])
    monkeypatch.setattr(melt, "PART_CELLS", 20)
    for missing in ([-1], [-2]):  # the second time, it is all read again
        load(project, "parts", known_covariates=["price", "sky"], missing_values=missing)
    for name in ("clean", "covariates"):
        query = f"SELECT * EXCLUDE dataset FROM {name} WHERE dataset = ? ORDER BY ALL"
        whole, parts = (project.database.query(query, each) for each in ("whole", "parts"))
        assert len(whole) >= 90 and whole.equals(parts)
    assert table(project, "revisions", "parts").empty
