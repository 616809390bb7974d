"""Each message that gives advice is followed here, and the result is the right one."""

import numpy as np
import pandas as pd
import pytest
from ingestion.helpers import DAYS, bars, crossed, load, pull, save, table, understood

from cyclecast.models.errors import UserError

DATES = pd.date_range("2024-01-01", periods=60, unit="us")
RANDOM = np.random.default_rng(0)
UNEVEN = pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(5, 500, 400).cumsum(), "s")
AUTUMN = pd.date_range("2024-10-26", periods=72, freq="h", tz="Europe/Berlin").tz_localize(None)
ISSUED = crossed(made=["06:00Z", "18:00Z"], time=pd.date_range("2024-01-02", periods=30, freq="h"))
ISSUED = ISSUED.assign(
    made="2024-01-01 " + ISSUED["made"], y=ISSUED["time"].dt.hour, temp=range(60)
)

# A file, the settings that it starts with, the advice, those that follow it, and the values then.
CASES = {
    "day first": (
        "date,y\n01/02/2024,2\n02/01/2024,1\n",
        {},
        "day_first=true",
        {"day_first": True, "frequency": "MS"},
        [1, 2],
    ),
    "decimal": (
        "date;y\n2024-01-01;1,234\n2024-01-02;2,345\n",
        {},
        'decimal=","',
        {"decimal": ","},
        [1.234, 2.345],
    ),
    "no dates": (
        "Tag,y\n45303,1\n45304,2\n",
        {},
        "columns.date=HEADER",
        {"columns": {"date": "Tag"}},
        [1, 2],
    ),
    "unreadable dates": (
        "date,Tag,y\nMo,45303,1\nDi,45304,2\n",
        {},
        "columns.date=HEADER",
        {"columns": {"date": "Tag"}},
        [1, 2],
    ),
    "no close": (
        "date,open,high,low,schluss\n2024-01-12,1,3,1,2\n",
        {},
        "columns.close=HEADER",
        {"columns": {"close": "schluss"}},
        [2],
    ),
    "no stock": (
        "date,open,high,low\n2024-01-12,2.5,3,2\n",
        {},
        "kind=series",
        {"kind": "series"},
        [3, 2, 2.5],
    ),
    "two closes": (
        "date,close,Close\n2024-01-12,1,2\n",
        {},
        "columns.close=HEADER",
        {"columns": {"close": "Close"}},
        [2],
    ),
    "negative closes": (
        bars([-1, -2, -1, 4]).drop(columns="code"),
        {},
        "set start",
        {"start": DAYS[3].date()},
        [4],
    ),
    "negative values": (
        bars([-1, -2, -1]).drop(columns="code"),
        {},
        "kind=series",
        {"kind": "series"},
        [-1, -2, -1],
    ),
    "events": (
        pd.DataFrame({"date": DATES.repeat(2), "y": [1, 2] * 60}),
        {},
        "aggregate=sum",
        {"aggregate": "sum"},
        [3] * 60,
    ),
    "an id last": (
        crossed(date=DATES[:2], y=[1.5], k=[1, 2]).assign(y=[1.5, 2.5, 3.5, 4.5]),
        {},
        "columns.code=HEADER",
        {"columns": {"code": "k"}},
        [1.5, 2.5, 3.5, 4.5],
    ),
    "a time of day": (
        crossed(date=DATES[:2], x=[0.5], Std=range(24)).assign(x=np.arange(48) / 2),
        {},
        "columns.time=HEADER",
        {"columns": {"time": "Std"}},
        np.arange(48) / 2,
    ),
    "uneven": (
        pd.DataFrame({"time": UNEVEN, "y": 2.0}),
        {},
        "frequency=5min with aggregate=last",
        {"frequency": "5min", "aggregate": "last"},
        [2] * len(pd.date_range(UNEVEN[0].ceil("5min"), UNEVEN[-1].ceil("5min"), freq="5min")),
    ),
    "a cumulative meter": (
        pd.DataFrame({"date": DATES, "reading": np.arange(60) * 3}),
        {},
        "aggregate=difference",
        {"aggregate": "difference"},
        [3] * 59,
    ),
    "an hour twice": (
        pd.DataFrame({"time": AUTUMN, "y": range(72)}),
        {},
        "timezone=Europe/Berlin",
        {"timezone": "Europe/Berlin"},
        range(72),
    ),
    "some offsets": (
        "time,y\n2024-01-01 00:00Z,1\n2024-01-01 02:00,2\n",
        {},
        "Set timezone",
        {"timezone": "Europe/Berlin"},
        [1, 2],
    ),
    "a zoned issue": (
        ISSUED.assign(made=ISSUED["made"].str.replace("Z", "+01:00")).rename(
            columns={"made": "issued_at"}
        ),
        {"known_covariates": ["temp"]},
        "timezone=Europe/Berlin",
        {"timezone": "Europe/Berlin"},
        np.arange(30) % 24,
    ),
}


def said(folder, content, **settings):
    """The refusal or the warnings."""
    try:
        return " ".join(understood(folder, content, **settings)[1].warnings)
    except UserError as error:
        return str(error)


@pytest.mark.parametrize("case", CASES)
def test_following_the_advice_gives_the_right_values(tmp_path, case):
    content, settings, advice, followed, expected = CASES[case]
    assert advice in said(tmp_path, content, **settings)
    values, profile = understood(tmp_path, content, **settings | followed)
    np.testing.assert_allclose(values.to_numpy().ravel(), expected)
    assert advice not in " ".join(profile.warnings)


def test_a_counter_gets_its_dates_from_the_settings(tmp_path):
    rows = crossed(unique_id=["H1"], ds=range(1, 1201)).assign(y=1.5)
    assert "first_date=2024-01-01 and frequency=h" in said(tmp_path, rows)
    values, profile = understood(tmp_path, rows, first_date="2024-01-01", frequency="h")
    assert values.index.equals(pd.date_range("2024-01-01", periods=1200, freq="h"))
    assert not profile.warnings


def test_an_exchange_that_was_assumed_is_named_and_can_be_set(tmp_path):
    text = "日期,代码,收盘\n2023-07-03,700,30\n2023-07-04,700,31\n"
    assert "taken for 000700.SZ. For another, set exchange" in said(tmp_path, text)
    profile = understood(tmp_path, text, exchange="HK")[1]
    assert (profile.examples, profile.timeline.calendar) == (["0700.HK"], "XHKG")


@pytest.mark.parametrize(
    "text", ["date\n2024-01-02\n2024-01-09\n", "date,fair\n2024-01-02,May\n2024-01-09,June\n"]
)
def test_a_list_of_days_becomes_a_covariate(project, text):
    save(project, "sales.csv", pd.DataFrame({"date": DATES, "y": range(60)}))
    save(project, "fair.csv", text)
    with pytest.raises(UserError, match="known_covariates=fair"):
        load(project)
    load(project, known_covariates=["fair"])
    assert table(project, "covariates").query("value == 1")["ts"].tolist() == list(DATES[[1, 8]])


def test_a_file_that_needs_more_ids_than_the_earlier_ones_says_which(project):
    rows = crossed(date=DATES[:30], store=["a", "b"], item=["x", "y"]).assign(y=np.arange(120) / 2)
    save(project, "first.csv", rows[:60].query("item == 'x'"))
    load(project)
    save(project, "second.csv", rows[60:])
    assert "Set columns.code=store,item." in pull(project).refused[0]
    assert load(project, columns={"code": "store,item"}).examples == ["a/x", "a/y", "b/x", "b/y"]
    assert table(project, "series")["row_count"].tolist() == [30, 15, 30, 15]


def test_runs_under_a_header_that_nothing_knows_get_their_column_of_issue(project):
    rows = crossed(Lauf=[45292, 45293], date=DATES[2:32]).assign(temp=np.arange(60) / 2)
    save(project, "sales.csv", pd.DataFrame({"date": DATES, "y": range(60)}))
    save(project, "weather.csv", rows[["date", "temp", "Lauf"]])
    with pytest.raises(UserError, match=r"columns\.issued_at=HEADER"):
        load(project, known_covariates=["temp"])
    load(project, known_covariates=["temp"], columns={"issued_at": "Lauf"})
    assert table(project, "covariates")["issued_at"].value_counts().to_dict() == dict.fromkeys(
        DATES[:2], 30
    )


def test_tables_of_actions_are_read_once_their_columns_are_settled(project):
    save(project, "bars.csv", bars([10, 9.5]))
    save(project, "actions.csv", f"代码,登记,派息\n600036,{DAYS[1]:%F},5\n")
    with pytest.raises(UserError, match=r"columns\.ex_date=HEADER"):
        load(project)
    with pytest.raises(UserError, match="actions_per_shares=10"):
        load(project, columns={"ex_date": "登记"})
    load(project, columns={"ex_date": "登记"}, actions_per_shares=10)
    assert table(project, "clean")["value"].tolist() == [9.5, 9.5]


def test_closes_under_another_header_beside_known_ones_are_named(project):
    save(project, "a.csv", bars([10, 11]))
    save(project, "b.csv", bars([5, 6], "600000.SH").rename(columns={"close": "PX"}))
    assert "columns.close=HEADER" in pull(project).notes[0]
    assert load(project, columns={"close": "PX"}).examples == ["600000.SH", "600036.SH"]


def test_a_figure_that_was_read_before_the_prices_gives_way_to_them(project):
    save(project, "alpha.csv", bars([0.9, 0.8]).rename(columns={"close": "alpha"}))
    save(project, "bars.csv", bars([10, 11]))
    with pytest.raises(UserError, match="kind=prices"):
        load(project)
    load(project, kind="prices")
    assert table(project, "clean")["value"].tolist() == [10, 11]
