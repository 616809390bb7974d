import exchange_calendars
import pandas as pd
import pytest
from pandas import Timestamp

from cyclecast.models.data.calendars import exchange
from cyclecast.models.data.timeline import Timeline
from cyclecast.models.errors import UserError

SHANGHAI = Timeline(frequency="B", calendar="XSHG")


def test_forecast_dates_skip_the_national_day_holiday():
    following = SHANGHAI.following(Timestamp("2023-09-27"), 3)
    assert following.strftime("%m-%d").tolist() == ["09-28", "10-09", "10-10"]


def test_the_grid_reaches_back_before_the_default_window():
    sessions = exchange_calendars.get_calendar(
        "XSHG", start="1997-01-02", end="1998-12-31"
    ).sessions
    assert list(SHANGHAI.grid(sessions[0], sessions[-1])) == list(sessions)


def test_a_calendar_that_runs_out_says_what_to_do():
    with pytest.raises(UserError, match=r"knows holidays only up to .*upgrade"):
        SHANGHAI.following(exchange("XSHG").last - pd.Timedelta(days=3), 10)


def test_an_unknown_calendar_is_refused():
    with pytest.raises(UserError, match="no calendar named 'MARS'"):
        exchange("MARS")


def test_intraday_bars_stop_at_an_early_close_and_follow_summer_time():
    zone = "America/New_York"
    timeline = Timeline(frequency="3h", calendar="XNYS", timezone=zone, bars=(570, 750, 930))
    after_thanksgiving = timeline.local(timeline.following(Timestamp("2023-11-23"), 3))
    assert after_thanksgiving.strftime("%d %H:%M").tolist() == ["24 09:30", "24 12:30", "27 09:30"]
    assert timeline.following(Timestamp("2023-07-05"), 1)[0] == Timestamp("2023-07-05 13:30")


def test_the_time_after_one_that_is_off_the_grid_is_not_skipped():
    assert Timeline(frequency="B").following(Timestamp("2024-01-06"), 1)[0] == Timestamp(
        "2024-01-08"
    )
