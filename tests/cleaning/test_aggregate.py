"""Events on a round grid, against a slow reading of the rules."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ingestion.helpers import understood

START = pd.Timestamp("2024-01-01")
HOURS = pd.date_range(START, periods=24 * 6, freq="h", unit="us")


def events(seed, count=300):
    """Some share an instant, and some fall on the hour."""
    random = np.random.default_rng(seed)
    times = START + pd.to_timedelta(np.sort(random.integers(0, 1000, count)) * 6, "min")
    rows = pd.DataFrame({"time": times, "store": random.choice(["a", "b"], count)})
    return rows.assign(y=random.integers(1, 9, count) * 1.5)


def slowly(rows, method, end):
    own = rows[(rows["time"] > end - pd.Timedelta("1h")) & (rows["time"] <= end)]["y"]
    if not (rows["time"] <= end).any():
        return np.nan
    return rows[rows["time"] <= end]["y"].iloc[-1] if method == "last" else getattr(own, method)()


@pytest.mark.parametrize("method", ["sum", "mean", "last", "max"])
@settings(max_examples=3)
@given(st.integers(0, 999))
def test_each_step_holds_only_the_rows_up_to_it(tmp_path_factory, method, seed):
    rows = events(seed)
    values, _ = understood(tmp_path_factory.mktemp("events"), rows, frequency="h", aggregate=method)
    assert len(values) > 95 and (values.index == values.index.floor("h")).all()
    for store, own in rows.groupby("store"):
        np.testing.assert_allclose(
            values[store], [slowly(own, method, end) for end in values.index]
        )


def test_equal_sales_both_count_and_a_day_without_one_is_zero(tmp_path):
    days = START + pd.to_timedelta([0, 0, 1, 3, 3, 4, 5, 6], "D")
    values, _ = understood(tmp_path, pd.DataFrame({"date": days, "sales": 10}), aggregate="sum")
    assert values["sales"].tolist() == [20, 10, 0, 20, 10, 10, 10]


@pytest.mark.parametrize("method", ["sum", "difference"])
def test_a_meters_missing_row_makes_a_gap_and_its_unfinished_day_is_left_out(tmp_path, method):
    rows = pd.DataFrame({"time": HOURS, "kwh": 2.0 if method == "sum" else np.arange(144) * 2.0})
    values, _ = understood(tmp_path, rows.drop(60)[:-5], frequency="D", aggregate=method)
    np.testing.assert_array_equal(values["kwh"]["2024-01-02":], [48, np.nan, 48, 48])


def test_a_meter_that_is_reset_has_a_gap_and_no_negative_step(tmp_path):
    rows = pd.DataFrame({"time": HOURS[:6], "kwh": [5, 7, 10, 0, 1, 3]})
    values, _ = understood(tmp_path, rows, aggregate="difference")
    np.testing.assert_array_equal(values["kwh"], [2, 3, np.nan, 1, 2])


def test_an_unfinished_week_of_sales_is_no_slump(tmp_path):
    days = pd.date_range(START, periods=38).repeat(2)
    values, _ = understood(
        tmp_path, pd.DataFrame({"date": days, "sales": 1}), frequency="W", aggregate="sum"
    )
    assert values["sales"].tolist() == [14] * 5


def test_columns_have_their_own_methods_and_days_are_local(tmp_path):
    times = HOURS.tz_localize("Asia/Kolkata")
    rows = pd.DataFrame({"time": times, "kwh": 2, "peak": HOURS.hour, "temp": HOURS.hour})
    methods = {"kwh": "sum", "peak": "max"}
    values, _ = understood(tmp_path, rows, frequency="D", aggregate=methods)
    assert values.to_numpy().tolist() == [[48, 23, 11.5]] * 6


def test_events_stamped_in_utc_are_summed_by_the_days_of_the_timezone(tmp_path):
    rows = pd.DataFrame({"time": HOURS.tz_localize("UTC"), "y": (HOURS.hour + 8) // 24 + HOURS.day})
    values, _ = understood(
        tmp_path, rows, frequency="D", aggregate="mean", timezone="Asia/Shanghai"
    )
    assert values["y"].tolist() == values.index.day.tolist()


def test_a_frequency_alone_keeps_the_last_reading_and_says_so(tmp_path):
    rows = events(0).query("store == 'a'").drop_duplicates("time")
    values, profile = understood(tmp_path, rows, frequency="h")
    assert values["y"].tolist() == [slowly(rows, "last", end) for end in values.index]
    assert "the last reading" in profile.warnings[0]


def test_loggers_with_minutes_of_their_own_share_one_grid(tmp_path):
    times = (HOURS + pd.Timedelta(minutes=minutes) for minutes in (7, 27, 47))
    rows = pd.concat(
        pd.DataFrame({"time": own, "device": f"d{at}", "co2": range(144)})
        for at, own in enumerate(times)
    )
    values, _ = understood(tmp_path, rows)
    assert values.index.equals(HOURS.shift(1)) and values["d2"].tolist() == list(range(144))
