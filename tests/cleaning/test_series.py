"""Regular series: the grid, gaps, time zones and covariates."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from ingestion.helpers import load, save, understood, walk

from cyclecast.assets.cleaning.timing import infer_timing
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.storage.cleaned import load_panel
from cyclecast.models.data.calendars import exchange
from cyclecast.models.errors import UserError

HOURS = pd.date_range("2024-03-01", periods=48, freq="h", unit="us")


def series(times, **columns):
    return pd.DataFrame({"time": times, "load": np.arange(len(times)), **columns})


def timing(times):
    rows = pd.DataFrame({"ts": times, "utc_offset": np.nan, "moved": True})
    found = infer_timing(rows, "series", ["load"], SourceSettings())
    return found.timeline.frequency, list(found.place(rows["ts"], rows["utc_offset"]))


@pytest.mark.parametrize("frequency", ["10s", "15min", "h", "D", "B", "7D", "MS", "ME", "QE", "YS"])
def test_the_frequency_is_inferred_despite_gaps(frequency):
    times = pd.date_range("1980-01-01 00:00", periods=40, freq=frequency, unit="us").delete(
        [3, 4, 9]
    )
    assert timing(times) == (frequency, list(times))


def test_a_wobbling_clock_still_finds_its_grid():
    wobble = pd.to_timedelta(np.random.default_rng(0).integers(-20, 20, 48), unit="s")
    assert timing(HOURS + wobble) == ("h", list(HOURS))


def test_gaps_codes_and_conflicts_are_masked_and_never_filled(project):
    rows = series(HOURS[:8]).replace({3: -9999}).drop(1)
    save(project, "a.csv", pd.concat([rows, rows.loc[[4]], rows.loc[[5]].assign(load=50)]))
    profile = load(project)
    expected = [0, np.nan, 2, np.nan, 4, np.nan, 6, 7]
    np.testing.assert_array_equal(load_panel(project.database, "d").values[:, 0], expected)
    assert (profile.gaps, sum(profile.set_aside.values())) == (3, 4)


@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
@pytest.mark.parametrize("with_offsets", [True, False])
def test_days_of_23_and_25_hours_keep_every_hour(project, day, with_offsets):
    times = pd.date_range(day, periods=72, freq="h", tz="Europe/Berlin")
    save(project, "a.csv", series(times if with_offsets else times.tz_localize(None)))
    profile = load(project, timezone=None if with_offsets else "Europe/Berlin")
    assert profile.timeline.timezone == "Europe/Berlin"
    assert load_panel(project.database, "d").values[:, 0].tolist() == list(range(72))


def test_covariates_are_kept_apart_and_known_ones_run_past_the_end(project):
    rows = series(HOURS, wind=1.0, temp=np.arange(48.0), noise=0.0)
    rows.loc[30:, ["load", "wind"]] = np.nan
    save(project, "a.csv", rows)
    save(project, "holidays.csv", "date,holiday\n2024-03-02,Founders' Day\n")
    load(project, targets=["load"], past_covariates=["wind"], known_covariates=["temp", "holiday"])
    panel = load_panel(project.database, "d")
    roles = {name: covariate.role for name, covariate in panel.covariates.items()}
    assert roles == {"wind": "past", "temp": "known", "holiday": "known"}
    assert (panel.series, len(panel.times)) == (("load",), 30)
    assert list(panel.covariates["temp"].times) == list(HOURS)
    assert panel.covariates["holiday"].values[:, 0].tolist() == [0] * 24 + [1] * 24
    with pytest.raises(UserError, match="'lod', which is no series"):
        load(project, targets=["lod"], known_covariates=["holiday"])


def test_a_grid_that_would_be_nearly_empty_is_refused_before_it_is_built(project):
    save(project, "a.csv", series(pd.date_range("2024-01-01", periods=50, freq="s")))
    save(project, "b.csv", series(pd.date_range("1970-01-01", periods=50, freq="s")))
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="longest gap is from 1970"):
            load(project)
        assert tracemalloc.get_traced_memory()[1] < 100e6  # the minutes between take 227 MB
    finally:
        tracemalloc.stop()
    assert load(project, start="2020-01-01").rows == 50


@pytest.mark.parametrize("step", ["1h", "15min"])
@pytest.mark.parametrize("day", ["2024-03-09", "2024-11-02"])
def test_rows_stamped_with_their_end_are_all_kept_when_clocks_change(project, day, step):
    starts = pd.date_range(day, periods=200, freq=step, tz="America/New_York").tz_localize(None)
    save(project, "a.csv", series(starts + pd.Timedelta(step)))
    load(project, timezone="America/New_York")
    assert load_panel(project.database, "d").values[:, 0].tolist() == list(range(200))


def test_an_hour_that_comes_twice_suggests_a_timezone(project):
    times = pd.date_range("2024-10-26", periods=72, freq="h", tz="Europe/Berlin")
    save(project, "a.csv", series(times.tz_localize(None)))
    assert "Set timezone" in load(project).warnings[0]


def following(profile, count=2):
    times = profile.timeline.following(pd.Timestamp(profile.last), count)
    return profile.timeline.local(times).strftime("%F %H").str.removesuffix(" 00").tolist()


def days_of(days, months="MS"):
    starts = pd.date_range("2015-02-01", "2023-11-01", freq=months)
    return pd.DatetimeIndex(
        [start.replace(day=min(day, start.days_in_month)) for start in starts for day in days]
    )


ANCHORED = {
    "2024-01-31": pd.date_range("2000-01-31", "2023-10-31", freq="3ME"),
    "2024-03-01": pd.date_range("2000-03-01", "2023-12-01", freq="3MS"),
    "2024-06-30": pd.date_range("2000-06-30", "2023-06-30", freq="12ME"),
    "2024-04-01": pd.date_range("2000-04-01", "2023-04-01", freq="12MS"),
    "2024-01-01": pd.date_range("2005-01-01", "2023-11-01", freq="2MS"),
    "2024-05-31": pd.date_range("2005-05-31", "2023-11-30", freq="6ME"),
    "2023-12-15": days_of([15]),
    "2023-12-30": days_of([30]),
    "2024-02-15": days_of([15], "3MS"),
    "2023-12-01": days_of([1, 15]),
    "2023-12-10": days_of([10, 20, 31]),
    "2023-12-31": pd.date_range("2020-01-05", "2023-12-03", freq="28D"),
}


@pytest.mark.parametrize("then", ANCHORED)
def test_slow_rows_keep_their_own_dates_and_their_cycle(tmp_path, then):
    times = ANCHORED[then]
    values, profile = understood(tmp_path, series(times).drop([3, 8]))
    assert list(values.index) == list(times) and not profile.warnings
    assert following(profile, 1) == [then]
    assert set(np.diff(profile.timeline.ticks(values.index))) == {1}
    assert profile.timeline.periods[0] == max(((times > "2021-12-31") & (times < "2023")).sum(), 1)


def test_a_given_multiple_of_months_keeps_the_phase_of_the_rows(tmp_path):
    times = ANCHORED["2024-01-01"]
    assert list(understood(tmp_path, series(times), frequency="2MS")[0].index) == list(times)


def test_dates_that_wander_move_to_the_end_of_their_month_with_a_note(tmp_path):
    values, profile = understood(tmp_path, series(pd.date_range("2020", periods=30, freq="BME")))
    assert values.index.is_month_end.all() and "2022-04-29 to 2022-04-30" in profile.warnings[0]


WEEKS = pd.date_range("2024-03-04", "2024-04-13", freq="h", inclusive="left")
OFFICE = WEEKS[(WEEKS.day_of_week < 5) & (WEEKS.hour >= 8) & (WEEKS.hour <= 17)]
MIDNIGHTS = WEEKS[WEEKS.hour == 0]


@pytest.mark.parametrize(
    ("times", "then"),
    [
        (OFFICE, ["2024-04-15 08", "2024-04-15 09"]),
        (OFFICE.tz_localize("Europe/Berlin"), ["2024-04-15 08", "2024-04-15 09"]),
        (
            OFFICE.union([pd.Timestamp("2024-03-09 10:00")]).delete(50),
            ["2024-04-15 08", "2024-04-15 09"],
        ),
        (MIDNIGHTS[MIDNIGHTS.day_of_week != 6], ["2024-04-13", "2024-04-15"]),
        (MIDNIGHTS[MIDNIGHTS.day_of_week.isin([0, 2, 4])], ["2024-04-15", "2024-04-17"]),
        (WEEKS[np.random.default_rng(0).random(len(WEEKS)) < 0.4], None),
    ],
)
def test_open_hours_are_learnt_from_the_rows_and_chance_gaps_are_not(tmp_path, times, then):
    profile = understood(tmp_path, series(times))[1]
    assert following(profile) == then if then else not profile.timeline.open_hours
    assert profile.rows == len(times)


def test_calendar_overrules_the_open_hours(tmp_path):
    assert following(understood(tmp_path, series(OFFICE), calendar="24/7")[1], 1) == [
        "2024-04-12 18"
    ]


def test_currency_bars_resume_on_sunday_evening(tmp_path):
    shifted = WEEKS[:-2] + pd.Timedelta("2h")
    rows = pd.DataFrame({"time": WEEKS[:-2][shifted.day_of_week < 5]})
    profile = understood(tmp_path, rows.assign(close=walk(len(rows))), "EURUSD.csv")[1]
    assert following(profile) == ["2024-04-14 22", "2024-04-14 23"]


def test_weekdays_that_lack_an_exchanges_holidays_follow_its_sessions(tmp_path):
    sessions = exchange("XSHG").between(pd.Timestamp("2023-02-22"), pd.Timestamp("2023-09-27"))
    assert following(understood(tmp_path, series(sessions))[1]) == ["2023-09-28", "2023-10-09"]
    assert (
        understood(tmp_path, series(sessions.delete(range(5, 140, 9))))[1].timeline.calendar is None
    )


@pytest.mark.parametrize("frequency", ["15min", "h", "D", "B", "MS", "QS"])
@pytest.mark.parametrize("years", [1, -1, -54, 176])
def test_a_row_with_a_mistyped_year_is_set_aside(tmp_path, frequency, years):
    times = pd.date_range(end="2023-01-01", periods=40, freq=frequency, unit="us")
    stray = times[-1 if years > 0 else 0] + pd.DateOffset(years=years)
    values, profile = understood(tmp_path, series(times.insert(20, stray)))
    assert list(values.index) == list(times)
    assert profile.set_aside == {"dated far from the other rows": 1}
    assert (years > 0) == any(f"{stray:%F}" in warning for warning in profile.warnings)


def test_a_resumption_is_accepted_once_it_lasts_and_a_stray_is_not_once_it_is_near(project):
    days = pd.date_range("2023-01-01", periods=200, unit="us")
    save(project, "0.csv", series(days[:60]))
    for count, last in ((2, 59), (3, 152)):
        save(project, "1.csv", series(days[150 : 150 + count]))
        assert load(project).last == days[last]
    save(project, "2.csv", series(days[199:]))
    assert load(project).last == days[152]
    save(project, "3.csv", series(days[153:195]))
    assert load(project).last == days[194]
