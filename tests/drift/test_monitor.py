import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from cyclecast.assets.drift.monitor import COOLDOWN, Monitor
from cyclecast.assets.drift.residuals import residuals
from cyclecast.models.data.timeline import Timeline
from cyclecast.models.simulate import Break, Market

DAYS = pd.bdate_range("2010-01-04", periods=1500).as_unit("us")
LIVE = 150


def noise(dates, series, seed=0):
    return np.random.default_rng(seed).standard_t(5, (dates, series)) * np.sqrt(0.6)


def against(forecast, actual, kind):
    rows = pd.DataFrame({"forecast": forecast.stack(), "actual": actual.stack()})
    rows = rows.rename_axis(["ts", "series_id"]).reset_index()
    return residuals(rows.assign(origin=rows["ts"], step=1), kind == "prices")


def observed(errors):
    table = pd.DataFrame(errors, DAYS[: len(errors)]).add_prefix("s")
    return against(0 * table, table, "series")


def watch(errors, faults=None, live=LIVE):
    rows = errors if isinstance(errors, pd.DataFrame) else observed(errors)
    return Monitor.seeded(rows[rows["ts"] < DAYS[live]]).update(rows, faults)


def market(sessions, shock=None):
    panel = Market(50, sessions, garch=(0, 0), shock=shock).panel()
    prices = pd.DataFrame(panel.values, panel.times, panel.series)
    return against(prices.shift(), prices, "prices")


def jump(series, ts):
    return pd.DataFrame({"series_id": series, "ts": [ts], "change": -0.5, "cause": "a split?"})


def test_a_calm_market_raises_nothing():
    assert watch(market(1200)) == []


@pytest.mark.parametrize(
    ("shock", "within", "words"),
    [
        (Break(300, volatility=3), 12, "Scale test"),
        (Break(300, bias=1), 25, "above the forecasts"),
        (Break(300, bias=-1), 25, "below the forecasts"),
    ],
)
def test_a_lasting_market_break_is_one_dated_and_explained_incident(shock, within, words):
    (incident,) = watch(market(600, shock))
    assert incident.kind == "drift"
    assert DAYS[300] <= incident.ts <= DAYS[300 + within]
    assert DAYS[294] <= incident.onset <= DAYS[306]
    assert words in incident.detail
    assert f"since {incident.onset:%Y-%m-%d}" in incident.detail


def test_one_channel_of_seven_breaks_whatever_its_units():
    errors = noise(300, 7) * np.logspace(-4, 5, 7)
    errors[200:, 0] *= 4
    (incident,) = watch(errors)
    assert "1 of 7 series (s0)" in incident.detail


def test_one_stock_of_three_hundred_does_not_retrain_everything():
    errors = noise(300, 300)
    errors[200:, 0] *= 10
    assert watch(errors) == []


def test_a_short_seed_is_enough_to_see_a_break():
    errors = noise(100, 50)
    errors[40:] *= 3
    (incident,) = watch(errors, live=20)
    assert DAYS[40] <= incident.ts <= DAYS[60]


def test_a_break_in_the_seed_raises_nothing_later():
    errors = noise(300, 20)
    errors[40:] *= 3
    assert watch(errors) == []


def test_autocorrelated_errors_with_quiet_weekends_are_calm():
    errors = lfilter([1], [1, -0.7], noise(1000, 7), axis=0)
    errors[np.arange(1000) % 7 >= 5] *= 0.3
    assert watch(errors) == []


def test_the_cooldown_delays_a_second_break_but_does_not_hide_it():
    errors = noise(300, 50)
    errors[200:] *= 3
    errors[215:] *= 3
    first, second = watch(errors)
    assert DAYS.get_loc(second.ts) - DAYS.get_loc(first.ts) == COOLDOWN
    assert DAYS[212] <= second.onset <= DAYS[218]


def test_a_huge_break_that_was_cured_does_not_blind_the_monitor():
    errors = noise(400, 7)
    errors[200:215] += 100
    errors[330:] *= 5
    first, second = watch(errors)
    assert (first.kind, second.kind) == ("drift", "drift")
    assert first.ts < DAYS[210] and DAYS[330] < second.ts < DAYS[360]


def test_the_semixer_rule_catches_spikes_that_the_clipped_tests_pass_over():
    errors = noise(300, 20)
    errors[252::8] = 7 * (-1) ** np.arange(6)[:, None]
    (incident,) = watch(errors)
    assert (incident.onset, incident.ts) == (DAYS[250], DAYS[299])
    assert incident.detail.startswith("SEMixer rule")


def test_series_that_appear_later_are_watched_and_those_that_left_have_no_vote():
    errors = noise(400, 60)
    errors[:200, :3] = errors[250:, 3:] = np.nan
    errors[350:] *= 4
    (incident,) = watch(errors)
    assert incident.ts > DAYS[350] and "of 3 series" in incident.detail


def test_a_channel_without_errors_is_watched_once_it_has_some():
    errors = noise(400, 2)
    errors[:200, 0] = 0
    errors[350:, 0] *= 5
    (incident,) = watch(errors)
    assert incident.ts > DAYS[350]


def test_flagged_jumps_are_data_faults_and_never_drift():
    errors = noise(250, 2)
    errors[200:206] = -20
    faults = pd.concat(jump(series, ts) for series in ("s0", "s1") for ts in DAYS[200:206])
    assert [incident.kind for incident in watch(errors)] == ["drift"]
    incidents = watch(errors, faults)
    assert [(i.ts, i.kind) for i in incidents] == [(ts, "data_fault") for ts in DAYS[200:206]]
    assert "s0 moved -50% on 2010-10-11 (a split?), with 1 more series" in incidents[0].detail


def test_a_jump_within_a_day_is_reported_with_that_days_observation():
    moment = DAYS[200] - pd.Timedelta(hours=5)
    (incident,) = watch(noise(250, 1), jump("s0", moment))
    assert (incident.onset, incident.ts) == (moment, DAYS[200])


def test_a_glitch_and_the_forecast_that_it_spoils_are_one_data_fault():
    errors = noise(350, 1)
    errors[260:262, 0] = -9999, 9999
    (incident,) = watch(errors)
    assert (incident.kind, incident.onset, incident.ts) == ("data_fault", DAYS[260], DAYS[262])


def test_one_large_error_raises_nothing():
    errors = noise(350, 1)
    errors[260] = 20
    assert watch(errors) == []


@settings(max_examples=8)
@given(st.integers(0, 100), st.lists(st.integers(0, 159), min_size=1, max_size=12))
def test_any_batches_and_restarts_give_the_same_incidents_and_state(seed, cuts):
    errors = noise(160, 6, seed)
    errors[np.random.default_rng(seed).random(errors.shape) < 0.1] = np.nan
    errors[:50, 0], errors[60, 1] = np.nan, 1e4
    errors[100:] *= 5
    rows, faults = observed(errors), jump("s2", DAYS[70])
    whole = Monitor.seeded(rows[rows["ts"] < DAYS[30]])
    saved, found = whole.to_json(), []
    for cut in [*sorted(cuts), 159, 159]:
        monitor = Monitor.from_json(saved)
        found += monitor.update(rows[rows["ts"] <= DAYS[cut]][::-1], faults)
        saved = monitor.to_json()
    assert found == whole.update(rows, faults)
    assert {incident.kind for incident in found} == {"drift", "data_fault"}
    assert saved == whole.to_json()


def test_an_incident_is_told_on_the_local_clock():
    errors = noise(260, 6)
    errors[200:] *= 5
    rows = observed(errors)
    monitor = Monitor.seeded(rows[rows["ts"] < DAYS[LIVE]])
    monitor.spelled = Timeline(frequency="h", timezone="Asia/Tokyo").spelled
    incident = monitor.update(rows)[0]
    assert incident.detail.endswith(f"since {incident.onset:%Y-%m-%d} 09:00 JST.")


def test_a_monitor_without_a_seed_learns_as_it_goes():
    errors = noise(200, 10)
    errors[150:] *= 4
    (incident,) = watch(errors, live=0)
    assert incident.ts > DAYS[150]


def test_importing_the_monitor_loads_nothing_heavy():
    code = "import sys, cyclecast.assets.drift.monitor, cyclecast.assets.drift.residuals;"
    loaded = subprocess.check_output(
        [sys.executable, "-c", code + "print(*sys.modules)"], text=True
    )
    assert not {"torch", "mlflow", "dagster", "duckdb", "scipy"} & set(loaded.split())


def test_the_crash_of_2015_is_one_of_few_incidents(real_data):
    prices = {}
    for path in (real_data / "ashare/netease_raw").glob("*.csv"):
        bars = pd.read_csv(path, encoding="gbk", index_col=0, parse_dates=True).sort_index()
        bars = bars[bars["收盘价"] > 0]
        prices[path.stem] = (bars["收盘价"] / bars["前收盘"]).cumprod()
    table = pd.DataFrame(prices).sort_index().loc["2011":"2016"]
    incidents = watch(against(table.shift(), table, "prices"), live=DAYS.searchsorted("2014"))
    assert len(incidents) <= 12
    assert any("2015-06-15" <= f"{incident.ts:%Y-%m-%d}" <= "2015-07-31" for incident in incidents)
