"""Suspensions, adjustment, jumps and membership."""

import numpy as np
import pandas as pd
import pytest
from ingestion.helpers import DAYS, bars, load, save, table, walk

from cyclecast.assets.checks import counts
from cyclecast.assets.cleaning.jumps import find_jumps
from cyclecast.assets.config import DatasetSettings
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.storage.cleaned import load_panel
from cyclecast.models.errors import UserError
from cyclecast.models.simulate import Market


def values(project):
    return table(project, "clean")["value"].to_numpy()


@pytest.mark.parametrize("calendar", ["XSHG", None])
def test_a_simulated_market_is_recovered_exactly(project, calendar, monkeypatch):
    monkeypatch.setattr("cyclecast.assets.storage.market.GROUP_ROWS", 3000)
    market = Market(20, 400, calendar=calendar, suspension_rate=0.02)
    save(project, "bars.csv", market.bars())
    profile, truth = load(project), market.panel()
    panel = load_panel(project.database, "d")
    assert (panel.timeline, panel.series) == (truth.timeline, truth.series)
    ratio = panel.values / truth.values
    np.testing.assert_array_equal(np.isnan(panel.values), np.isnan(truth.values))
    np.testing.assert_allclose(np.nanmin(ratio, axis=0), np.nanmax(ratio, axis=0))
    assert profile.suspensions == (market.bars()["tradestatus"] == 0).sum()


# A dividend of 1 on the second day, and a 2-for-1 split on the fourth.
RAW, ADJUSTED = [20, 19, 22, 11.5, 12], np.array([9.5, 9.5, 11, 11.5, 12])
FACTOR = ADJUSTED / RAW * 3
SOURCES = {
    "previous close": ({"pre_close": [20, 19, 19, 11, 11.5]}, None),
    "change": ({"涨跌额": [0, 0, 3, 0.5, 0.5]}, None),
    "factor column": ({"adj_factor": FACTOR}, None),
    "adjusted close": ({"Adj Close": ADJUSTED}, None),
    "dividend columns": ({"dividend": [0, 1, 0, 0, 0], "split": [1, 1, 1, 2, 0]}, None),
    "daily factor file": ({}, bars(RAW, adj_factor=FACTOR).drop(columns="close")),
    "file of factor changes": (
        {},
        bars(RAW, 复权因子=FACTOR).drop(columns="close").iloc[[0, 1, 3]],
    ),
    "actions": (
        {},
        "代码,除权除息日,每10股派息,每10股送股,每10股转增\n600036,20230704,10,,\n600036,20230706,0,4,6\n",
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_adjusted_prices(project, source):
    columns, side_table = SOURCES[source]
    save(project, "prices.csv", bars(RAW, **columns))
    if side_table is not None:
        save(project, "side.csv", side_table)
    profile = load(project)
    np.testing.assert_allclose(values(project), ADJUSTED)
    assert profile.adjustment.startswith("forward") and not profile.warnings


@pytest.mark.parametrize(
    "columns", [{"factor": FACTOR}, {"Dividends": [0, 1, 0, 0, 0], "Stock Splits": [0, 0, 0, 2, 0]}]
)
def test_adjusted_prices_are_not_adjusted_twice(project, columns):
    save(project, "prices.csv", bars(ADJUSTED, **columns))
    assert load(project).adjustment.startswith("already adjusted")
    np.testing.assert_array_equal(values(project), ADJUSTED)


@pytest.mark.parametrize("adjusted", [False, True])
def test_whole_ticks_tell_whether_a_small_dividend_is_applied_already(project, adjusted):
    raw = walk(60).round(2)
    right = raw * np.where(np.arange(60) < 40, 1 - 0.07 / raw[39], 1)
    save(project, "prices.csv", bars(right.round(4) if adjusted else raw))
    save(project, "side.csv", f"code,ex_date,dividend\n600036.SH,{DAYS[40]:%F},0.07\n")
    load(project)
    np.testing.assert_allclose(values(project), right, rtol=1e-5)


def test_winds_status_of_a_new_listing_is_no_suspension(project):
    save(
        project,
        "prices.csv",
        bars([10, 11, 11, 12], S_DQ_TRADESTATUS=["N", "交易", "停牌", "交易"]),
    )
    assert (load(project).suspensions, list(values(project))) == (1, [10, 11, 12])


def test_a_table_of_actions_is_not_applied_to_prices_that_show_no_drop(project):
    save(project, "prices.csv", bars(ADJUSTED))
    save(project, "actions.csv", SOURCES["actions"][1])
    load(project)
    np.testing.assert_array_equal(values(project), ADJUSTED)


def test_actions_inside_a_suspension_take_effect_in_turn_on_resumption(project):
    save(project, "prices.csv", bars([21, 0, 0, 0, 9]))
    actions = {
        "dividend": [1, 0, 0],
        "bonus": [1, 0, 0],
        "rights": [0, 0.25, 0.25],
        "rights_price": 5,
    }
    save(
        project,
        "actions.csv",
        pd.DataFrame({"code": "600036", "ex_date": DAYS[[1, 3, 3]], **actions}),
    )
    load(project)
    np.testing.assert_allclose(values(project), [((21 - 1) / 2 + 0.25 * 5) / 1.25, 9])


def test_sources_that_disagree_are_reported(project):
    save(project, "prices.csv", bars(RAW, adj_factor=FACTOR, pre_close=[20, 20, 19, 11, 11.5]))
    assert "disagree on 1 day" in load(project).warnings[0]
    assert table(project, "disagreements")["ts"].tolist() == [DAYS[1]]


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_missing_factor_is_never_taken_as_one(project, in_a_file):
    close = np.r_[[20.0] * 20, [10.0] * 20]
    rows = bars(close, adj_factor=np.where(np.isin(range(40), [20, 39]), np.nan, 100 / close))
    save(project, "prices.csv", rows.drop(columns="adj_factor") if in_a_file else rows)
    if in_a_file:
        save(project, "factors.csv", rows.drop(columns="close").dropna())
    assert load(project).set_aside == {"no adjustment factor": 2}
    assert set(values(project)) == {10}


@pytest.mark.parametrize(
    ("columns", "settings", "label"),
    [
        ({}, {}, "unknown"),
        ({"adjustflag": 3}, {}, "NOT adjusted"),
        ({}, {"adjusted": True}, "already"),
    ],
)
def test_prices_with_no_source_are_labelled_honestly(project, columns, settings, label):
    save(project, "prices.csv", bars(RAW, **columns))
    profile = load(project, **settings)
    assert profile.adjustment.startswith(label)
    assert bool(profile.warnings) == (label != "already")


def test_raw_prices_that_cannot_be_adjusted_give_way_to_adjusted_ones(project):
    save(project, "600036_hfq.csv", bars(ADJUSTED * 7))
    save(project, "600036_raw.csv", bars(np.r_[RAW, 12]))
    load(project)
    np.testing.assert_allclose(values(project), ADJUSTED * 7)


def test_each_sign_of_a_suspension_is_recorded(project):
    rows = bars(
        [10, 0, 10, 10, 10, 10, 11],
        volume=[5, 0, 0, 0, 5, 5, 5],
        paused=[0, None, None, 1, 0, 0, 0],
    )
    save(project, "prices.csv", rows.drop(5))
    load(project)
    reasons = ["zero price", "copied bar with no volume", "status flag", "no row on a session"]
    assert table(project, "suspensions")["reason"].tolist() == reasons
    assert len(values(project)) == 3


def test_an_index_without_volume_is_not_suspended(project):
    save(project, "prices.csv", bars([10, 10, 11], volume=0))
    assert load(project).suspensions == 0


def test_holidays_listings_and_delistings_are_not_suspensions(project):
    days = pd.date_range("2023-09-01", "2023-12-29")
    sessions = Market(calendar="XSHG").timeline.grid(days[0], days[-1])
    wide = pd.DataFrame({f"60000{n}.SH": walk(len(sessions), n) for n in range(3)}, sessions)
    wide.iloc[:30, 1] = wide.iloc[10:, 2] = np.nan
    save(project, "wide.csv", wide.reindex(days, method="ffill").to_csv())
    profile = load(project)
    assert (profile.suspensions, profile.timeline.calendar) == (0, "XSHG")
    assert table(project, "series")["status"].tolist() == ["trading", "trading", "delisted"]
    assert load_panel(project.database, "d").times.equals(sessions)


def test_a_missing_day_is_not_taken_for_an_action_or_a_suspension(project):
    stocks = [
        bars([10, 11, 12, 13], f"60000{n}", pre_close=[10, 10, 11, 12]).drop(1) for n in range(3)
    ]
    save(project, "prices.csv", pd.concat(stocks))
    profile = load(project)
    assert values(project).tolist() == [10, 12, 13] * 3
    assert profile.suspensions == 0 and "Is a file missing?" in profile.warnings[-1]


def test_a_daily_bar_stamped_in_utc_keeps_its_trading_date(project):
    save(
        project,
        "prices.csv",
        bars([10, 11, 12]).assign(date=DAYS[:3].tz_localize("Asia/Shanghai").tz_convert("UTC")),
    )
    load(project)
    assert table(project, "clean")["ts"].tolist() == list(DAYS[:3])


def test_intraday_bars_lie_on_the_sessions_of_their_exchange(project):
    clock = pd.to_timedelta(["10:30:00", "11:30:00", "14:00:00", "15:00:00"])
    times = pd.DatetimeIndex([day + bar for day in DAYS[:10] for bar in clock])
    save(project, "600036.csv", pd.DataFrame({"time": times, "close": walk(40)}))
    timeline = load(project).timeline
    assert list(load_panel(project.database, "d").times) == list(times)
    assert timeline.following(times[-1], 1)[0] == DAYS[10] + clock[0]


@pytest.mark.parametrize(
    "text",
    [
        "code,date,weight\n600000,20230704,1\n600001,20230706,1\n600009,20230706,1\n",
        "code,in_date,out_date\n600000,20230704,20230706\n600001,20230706,\n",
    ],
)
def test_members_are_those_known_at_each_date(project, text):
    save(project, "prices.csv", pd.concat([bars(RAW, "600000"), bars(RAW, "600001")]))
    save(project, "index.csv", text)
    load(project)
    assert load_panel(project.database, "d").members.T.tolist() == [
        [0, 1, 1, 0, 0],
        [0, 0, 0, 1, 1],
    ]


def test_a_source_that_is_asked_for_must_exist(project):
    save(project, "prices.csv", bars(RAW))
    with pytest.raises(UserError, match="lacks the previous close"):
        load(project, adjust_from="prev_close")


def test_an_unadjusted_split_is_stored_as_a_jump_and_bad_rows_fail_the_checks(project):
    save(project, "prices.csv", bars(walk(40) / np.where(np.arange(40) < 30, 1, 2)))
    load(project)
    assert table(project, "jumps")[["ts", "cause"]].values.tolist() == [
        [DAYS[30], "like an unadjusted 2-for-1 split"]
    ]
    checks = [counts.repeated_keys, counts.non_positive_prices]
    dataset = Dataset(project, "d", DatasetSettings(paths=["prices.csv"]))
    repeat = "INSERT INTO observations SELECT * REPLACE (0 AS raw_value) FROM observations LIMIT 1"
    with project.database.write() as connection:
        connection.execute(repeat)
    for _ in range(2):  # rows that failed are looked at again
        assert [count(dataset) for count in checks] == [1, 1]
    with project.database.write() as connection:
        connection.execute("DELETE FROM observations WHERE raw_value = 0")
    assert [count(dataset) for count in checks] == [0, 0]


@pytest.mark.parametrize(
    ("own", "market", "gap", "is_fault"),
    [
        (1 / 1.5, 1.0, 1, True),
        (1 / 1.5, 1.1, 1, True),
        (1 / 1.5, 0.9, 1, True),
        (10, 1.0, 1, True),
        (1.0, 0.6, 1, False),
        (0.8, 1.0, 1, False),
        (0.8, 1.05, 1, False),
        (1 / 0.7, 0.7, 1, False),
        (0.5, 1.0, 30, False),
    ],
)
def test_only_a_lone_move_of_a_trading_stock_is_a_fault(own, market, gap, is_fault):
    returns = np.random.default_rng(0).normal(0, 0.02, (8, 50))
    position = np.tile(np.arange(50), (8, 1))
    returns[:, 0], returns[:, 40] = np.nan, np.log(market)
    returns[0, 40] += np.log(own)
    position[0, 40:] += gap - 1
    for days in (41, 50):  # later rows change nothing
        flat = [cells[:, :days].ravel() for cells in (returns, np.indices((8, 50))[0], position)]
        assert find_jumps(*flat, ["600000.SH"] * 8)["at"].tolist() == [40] * is_fault


SMALL_STEP = np.where(np.arange(60) < 30, 1, 1.02)  # too small to see among the daily moves


@pytest.mark.parametrize("vendor", ["Qlib", "Qlib with adjclose", "JoinQuant"])
def test_a_small_factor_that_the_vendor_has_applied_is_not_applied_again(project, vendor):
    true = walk(60).round(2) * SMALL_STEP
    files = {
        "Qlib": bars(true / 21.3, factor=SMALL_STEP / 21.3),
        "Qlib with adjclose": bars(true.round(2) / 21.3, factor=SMALL_STEP, adjclose=true.round(2)),
        "JoinQuant": bars(true.round(2), factor=SMALL_STEP, money=1),
    }
    save(project, "prices.csv", files[vendor])
    load(project)
    np.testing.assert_allclose(values(project), files[vendor]["close"])


def test_a_change_that_ignores_dividends_is_no_source_of_adjustment(project):
    raw = pd.Series((walk(60) / SMALL_STEP).round(2))
    save(project, "prices.csv", bars(raw, 涨跌额=raw.diff().round(2)))
    assert load(project).adjustment.startswith("unknown")
    save(project, "factors.csv", bars(raw, adj_factor=SMALL_STEP).drop(columns="close"))
    load(project)
    np.testing.assert_allclose(values(project), raw * SMALL_STEP / 1.02)


def test_a_previous_close_that_repeats_the_last_close_hides_no_split(project):
    save(project, "prices.csv", bars(RAW, adj_factor=FACTOR, pre_close=[20, *RAW[:-1]]))
    assert "disagree" in load(project).warnings[0]
    np.testing.assert_allclose(values(project), ADJUSTED)


def test_a_rally_on_one_ex_date_does_not_make_raw_prices_pass_for_adjusted(project):
    save(project, "prices.csv", bars([20, 20, 25, 25], dividend=[0, 0, 0.8, 0]))
    load(project)
    np.testing.assert_allclose(values(project), [19.2, 19.2, 25, 25])


def test_actions_on_one_day_add_up_and_a_newer_file_corrects_them(project):
    save(project, "prices.csv", bars([20, 10]))
    rows = "code,ex_date,bonus,transfer\n600036,20230704,{},\n600036,20230704,,0.6\n"
    for name, bonus in (("old.csv", 0.9), ("new.csv", 0.4)):
        save(project, name, rows.format(bonus))
    load(project)
    np.testing.assert_allclose(values(project), [10, 10])


def test_a_suspension_under_way_at_the_first_row_is_found(project):
    save(project, "prices.csv", bars([10, 10, 11], volume=[0, 0, 5], pre_close=10))
    assert load(project).suspensions == 2


def test_one_stocks_mistyped_date_does_not_become_the_latest_day(project):
    rows = Market(6, 60, turnover=0, suspension_rate=0).bars()
    stray = rows.tail(1).assign(date=pd.Timestamp("2010-09-20"))
    save(project, "bars.csv", pd.concat([rows, stray]))
    profile = load(project)
    assert (profile.last, profile.rows) == (rows.date.max(), len(rows))
    assert table(project, "quarantine").ts.tolist() == stray.date.tolist()
