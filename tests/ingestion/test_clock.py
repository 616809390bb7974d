"""Times that take several columns, run across the header, or name their zone there."""

import numpy as np
import pandas as pd
import pytest
from ingestion.helpers import crossed, read, understood

from cyclecast.models.errors import UserError

MONTHS = pd.date_range("2020-01-01", periods=24, freq="MS", unit="us")
QUARTERS = pd.date_range("2020-01-01", periods=8, freq="QS", unit="us")
WEEKS = pd.date_range("2020-12-14", periods=8, freq="7D", unit="us")  # 2020 has a week 53
HALF_HOURS = pd.date_range("2023-01-10", periods=96, freq="30min", unit="us")
HOURS = pd.date_range("2023-01-10 01:00", periods=48, freq="h", unit="us")
YEARS = pd.date_range("1990-01-01", periods=12, freq="YS", unit="us")
DATES = ["2023-01-10", "2023-01-11"]
ISO = WEEKS.isocalendar().reset_index(drop=True)


def down(times, **columns):
    return pd.DataFrame(columns).assign(y=np.arange(len(times))), times


def across(times, labels, headers):
    cells = np.arange(len(times)).reshape(-1, len(headers))
    return pd.concat([pd.DataFrame(labels), pd.DataFrame(cells, columns=headers)], axis=1), times


LAYOUTS = {
    "ISO weeks": down(WEEKS, week=WEEKS.strftime("%G-W%V")),
    "year and week": down(WEEKS, year=ISO["year"], week=ISO["week"]),
    "year with week": down(WEEKS, yearweek=WEEKS.strftime("%G%V")),
    "Sunday weeks": down(
        pd.date_range("2014-12-21", periods=3, freq="7D"), YEAR=[2014, 2014, 2015], WEEK=[52, 53, 1]
    ),
    "year and quarter": down(QUARTERS, year=QUARTERS.year, quarter=QUARTERS.quarter),
    "Q1 2020": down(QUARTERS, Quarter=[f"Q{each.quarter} {each.year}" for each in QUARTERS]),
    "year and month's name": down(MONTHS, Year=MONTHS.year, Month=MONTHS.strftime("%B")),
    "M01": down(MONTHS, Year=MONTHS.year, Period=MONTHS.strftime("M%m")),
    "Jan-20": down(MONTHS, Month=MONTHS.strftime("%b-%y")),
    "day of the year": down(WEEKS, YEAR=WEEKS.year, DOY=WEEKS.day_of_year),
    "day of the year beside its name": down(
        WEEKS, year=WEEKS.year, doy=WEEKS.day_of_year, day=WEEKS.day_name()
    ),
    "date with hour": down(HOURS, MESS_DATUM=HOURS.strftime("%Y%m%d%H")),
    "settlement periods": down(
        HALF_HOURS, **crossed(SETTLEMENT_DATE=DATES, SETTLEMENT_PERIOD=range(1, 49))
    ),
    "end and start": down(
        HALF_HOURS,
        End=HALF_HOURS + pd.Timedelta("30min"),
        **{" Start": HALF_HOURS.strftime(" %FT%T")},
    ),
    "spans of the day": down(
        HALF_HOURS,
        date=HALF_HOURS.date,
        time=HALF_HOURS.strftime("%H:%M-") + HALF_HOURS.shift(1).strftime("%H:%M"),
    ),
    "months across": across(MONTHS, {"Year": [2020, 2021]}, MONTHS[:12].strftime("%b")),
    "quarters across": across(QUARTERS, {"Year": [2020, 2021]}, ["Q1", "Q2", "Q3", "Q4"]),
    "years across": across(YEARS, {"Country Name": ["Aland"], "Indicator": ["x"]}, YEARS.year),
    "dates across": across(MONTHS, {"sku": ["a"]}, MONTHS.strftime("%F")),
    "hours across": across(HOURS, {"date": DATES}, [f"h{hour}" for hour in range(1, 25)]),
    "times across": across(HOURS, {"date": DATES}, HOURS[:24].strftime("%H:%M")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_value_gets_its_time(layout):
    rows, times = LAYOUTS[layout]
    reading = read(rows.to_csv(index=False), "data/export.csv")
    assert reading.rows["ts"].tolist() == list(times)
    assert reading.rows["value"].tolist() == list(range(len(times)))
    assert reading.rows["series_id"].nunique() == 1 and not reading.rejected


@pytest.mark.parametrize("times", [WEEKS + pd.Timedelta("18h"), HALF_HOURS, WEEKS])
def test_excel_days_saved_as_floats_keep_their_time_of_day(times):
    days = (times - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")
    rows, _ = down(times, date=days)
    assert read(rows.to_parquet(), "data/export.parquet").rows["ts"].tolist() == list(times)


def test_a_total_beside_the_months_is_left_out():
    rows, _ = LAYOUTS["months across"]
    assert len(read(rows.assign(Annual=99).to_csv(index=False)).rows) == 24


def test_columns_that_only_sound_like_parts_of_the_time_change_no_date():
    rows = crossed(date=WEEKS, x=["a", "b", "c"]).assign(
        period=3, lead_time=48, promo=0.5, y=np.arange(24) / 2
    )
    rows["opened"] = rows["x"].map({"a": "2001-01-01", "b": "2002-01-01", "c": "2003-01-01"})
    reading = read(rows.to_csv(index=False), "data/a.csv", known_covariates=["promo"])
    assert reading.columns == {"date": "date", "code": "x"} and set(reading.rows["ts"]) == set(
        WEEKS
    )


@pytest.mark.parametrize("headers", ["time,valid_time", "made_on,time", "init_time,lead_hours"])
def test_a_run_gives_its_issue_and_its_times_in_several_ways(headers):
    ahead = ("1", "2") if "lead" in headers else HOURS[1:3]
    text = f"{headers},temp\n" + "".join(f"{HOURS[0]},{time},5.5\n" for time in ahead)
    rows = read(text, "data/a.csv", known_covariates=["temp"]).rows
    assert rows[["issued_at", "ts"]].values.tolist() == [[HOURS[0], time] for time in HOURS[1:3]]


def test_of_a_targets_vintages_the_last_is_used_and_the_others_are_counted():
    reading = read(
        "date,vintage,gdp\n2024-01-01,2024-05-01,2.5\n2024-01-01,2024-04-01,2.1\n", "data/a.csv"
    )
    assert reading.rows["value"].tolist() == [2.5] and reading.rejected[0]["line"].tolist() == [3]


def test_numbered_meters_beside_a_date_are_no_years():
    text = "date,2001,2002,2003,2004\n2024-01-06,1,2,3,4\n2024-01-07,1,2,3,4\n"
    assert read(text, "data/a.csv").rows["series_id"].nunique() == 4


@pytest.mark.parametrize(
    ("header", "hours"),
    [
        ("MTU (CET/CEST)", 2),
        ("time_utc", 0),
        ("Time (UTC+08:00)", 8),
        ("local (America/Chicago)", -5),
    ],
)
def test_a_zone_in_the_header_is_the_zone_of_its_times(header, hours):
    rows = read(f"{header},y\n2024-07-01 12:00,1\n2024-07-01 13:00,2\n").rows
    assert (rows["ts"][0].hour, rows["utc_offset"][0]) == (12 - hours, 60 * hours)


def test_a_column_of_local_times_beside_utc_gives_the_zone(tmp_path):
    rows = pd.DataFrame(
        {"begin_utc": HOURS, "begin_ept": HOURS - pd.Timedelta("5h"), "mw": range(48)}
    )
    values, profile = understood(tmp_path, rows)
    assert values.index.equals(HOURS) and profile.timeline.timezone == "America/New_York"


@pytest.mark.parametrize("day", ["2023-03-25", "2023-10-28"])
def test_days_of_46_and_50_settlement_periods_keep_every_one(tmp_path, day):
    times = pd.date_range(day, periods=190, freq="30min", tz="Europe/London")
    rows = pd.DataFrame({"SETTLEMENT_DATE": times.date, "ND": range(190)})
    rows["SETTLEMENT_PERIOD"] = rows.groupby("SETTLEMENT_DATE").cumcount() + 1
    values, _ = understood(tmp_path, rows, timezone="Europe/London")
    assert values["ND"].tolist() == list(range(190)) and values.index[0] == times[0].tz_convert(
        None
    )
    on_the_wall = understood(tmp_path, rows)[0]["ND"].dropna()
    assert (times[on_the_wall.astype(int)].tz_localize(None) == on_the_wall.index).all()


def test_a_comment_is_no_header_and_a_header_may_be_longer_than_its_rows():
    rows = " 2000 1 2000.04 370.0\n 2000 2 2000.12 370.2\n"
    with pytest.raises(UserError, match="no header row"):
        read(f"# Made-up monthly readings\n#\n{rows}")
    assert len(read(f"# year month decimal co2\n{rows}").rows) == 4
    reading = read('"MTU","Price","Currency","BZN|XX"\n"2022-01-10 00:00","43.1","EUR"\n')
    assert reading.rows["value"].tolist() == [43.1] and "BZN|XX" in reading.notes[0]
