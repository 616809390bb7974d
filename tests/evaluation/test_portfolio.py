from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cyclecast.assets.trading.locks import find_locks
from cyclecast.assets.trading.trades import sized_orders
from cyclecast.models.data.covariates import SPECIAL_TREATMENT, Covariate
from cyclecast.models.data.panel import Panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.data.timeline import Timeline
from cyclecast.models.evaluation.costs import Costs
from cyclecast.models.evaluation.portfolio import (
    Exchange,
    Locks,
    Rule,
    choose_rule,
    summarise_curve,
)
from cyclecast.models.simulate import Market

NAN = np.nan
# A doubles in every session, B gains 10%, and C is flat.
PRICES = np.array([2.0, 1.1, 1.0]) ** np.arange(5)[:, None]
A_THEN_B = np.array([[3, 2, 1], [1, 3, 2], [1, 3, 2], [NAN] * 3, [NAN] * 3])


def panel_of(values, names=None, start="2021-03-01"):
    times = pd.bdate_range(start, periods=len(values), unit="us")
    names = names or tuple(map(str, range(values.shape[1])))
    return Panel("prices", Timeline(frequency="B"), times, names, values)


def exchange(panel, up=(), down=(), at="close", **costs):
    locks = Locks(*np.zeros((2, *panel.values.shape), bool))
    for flags, cells in ((locks.up, up), (locks.down, down)):
        for cell in cells:
            flags[cell] = True
    return Exchange(panel, at, locks, Costs.of(Recipe(**costs), panel.series, panel.times))


def curve(values=PRICES, scores=A_THEN_B, up=(), down=(), top_k=1, cost=0.0):
    market = exchange(panel_of(values), up, down, trade_cost=cost)
    return market.follow(scores, Rule(top_k, 0.0)).curve


def test_a_score_is_traded_at_the_next_close_and_earns_only_after_it():
    values = PRICES.copy()
    values[0, 0] = 0.01  # a leap between the forecast and the trade
    found = curve(values)
    assert found.net_return.tolist() == pytest.approx([1.0, 0.1, 0.1])
    assert found.benchmark_return.tolist() == pytest.approx([1.1 / 3] * 3)
    assert found.turnover.tolist() == pytest.approx([0.5, 1, 0])
    assert found.ts[0] == pd.Timestamp("2021-03-03")


def test_each_purchase_and_each_sale_pays_the_cost():
    assert curve(cost=0.01).value.iloc[-1] == pytest.approx(2 * 1.1**2 * 0.99 / 1.01**2)


def test_a_stock_locked_up_is_not_bought_and_one_locked_down_is_not_sold():
    assert curve(up=[(1, 0)]).net_return.tolist() == pytest.approx([0.0, 0.1, 0.1])
    assert curve(down=[(2, 0)]).blocked.tolist() == [0, 2, 0]
    assert curve(down=[(2, 0)]).net_return.tolist() == pytest.approx([1.0, 1.0, 0.1])


def test_a_suspended_stock_is_neither_bought_nor_sold_and_its_gap_counts_on_resuming():
    entry, exit_ = PRICES.copy(), PRICES.copy()
    entry[1, 0] = exit_[2, 0] = NAN
    assert curve(entry).net_return[0] == 0
    assert curve(exit_).net_return.tolist() == pytest.approx([0.0, 3.0, 1.0])


@given(st.integers(0, 1_000), st.integers(1, 12))
@settings(max_examples=20, deadline=None, derandomize=True)
def test_at_constant_prices_only_the_costs_are_lost(seed, top_k):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((30, 10)) < 0.2, NAN, 7.0)
    found = curve(values, values * rng.random(values.shape), top_k=top_k, cost=0.002)
    np.testing.assert_allclose(found.net_return, -found.cost, atol=1e-12)
    assert found.holdings.max() <= top_k
    assert summarise_curve(found)["max_drawdown"] == pytest.approx(1 - found.value.iloc[-1])


@pytest.mark.parametrize(
    ("code", "start", "bar", "locked"),
    [
        ("600036.SH", "2021-03-01", {"close": 11.0, "high": 11.0}, "up"),
        ("600036.SH", "2021-03-01", {"close": 11.0}, "up"),
        ("600036.SH", "2021-03-01", {"close": 10.97, "high": 11.0}, ""),
        ("600036.SH", "2021-03-01", {"close": 9.0, "low": 9.0}, "down"),
        ("600036.SH", "2021-03-01", {"close": 9.5, "low": 9.5}, "down"),
        ("600036.SH", "2021-03-01", {"close": 10.7, "high": 10.7}, ""),
        ("600036.SH", "2021-03-01", {"close": 10.5, "high": 10.5, "limit_up": 11.0}, ""),
        ("600036.SH", "1995-03-01", {"close": 11.0}, ""),
        ("300059.SZ", "2020-03-02", {"close": 11.0}, "up"),
        ("300059.SZ", "2021-03-01", {"close": 11.0}, ""),
        ("688001.SH", "2021-03-01", {"close": 12.0}, "up"),
        ("830799.BJ", "2022-03-01", {"close": 12.0}, ""),
        ("600036.SH", "2026-07-06", {"close": 10.5, "high": 10.5}, ""),
        ("600036.SH", "2021-03-01", {"close": 10.5, "high": 10.5, "st": 1}, "up"),
        ("600036.SH", "2021-03-01", {"close": 10.5, "high": 10.5, "st": 0}, ""),
        ("600036.SH", "2026-07-06", {"close": 10.5, "high": 10.5, "st": 1}, ""),
        ("600036.SH", "2021-03-01", {"eve": 1.09, "close": 1.14, "high": 1.14}, "up"),
        ("600036.SH", "2021-03-01", {"eve": 0.84, "close": 0.76, "low": 0.76}, "down"),
        ("600036.SH", "2021-03-01", {"close": 10.2, "limit_up": 33.0, "limit_down": 27.0}, ""),
        ("600036.SH", "2021-03-01", {"close": 11.0, "limit_up": 33.0, "limit_down": 27.0}, "up"),
        ("588000.SH", "2021-03-01", {"close": 11.0}, ""),
        ("159915.SZ", "2021-03-01", {"close": 11.4}, ""),
        ("159915.SZ", "2021-03-01", {"close": 12.0}, "up"),
        ("510300.SH", "2021-03-01", {"close": 11.0}, "up"),
        ("AAPL", "2021-03-01", {"close": 11.0}, ""),
        ("2330.TW", "2021-03-01", {"close": 11.0, "limit_up": 11.0}, "up"),
    ],
)
def test_a_lock_follows_the_vendors_limit_or_else_the_boards(code, start, bar, locked):
    panel = panel_of(np.array([[bar.get("eve", 10.0)], [NAN], [bar["close"]]]), (code,), start)
    if "st" in bar:
        flags = Covariate.from_cells("past", panel.times[2:], code, [bar["st"]])
        panel = replace(panel, covariates={SPECIAL_TREATMENT: flags})
    blank = dict.fromkeys(["high", "low", "limit_up", "limit_down"], NAN)
    locks = find_locks(
        panel,
        pd.DataFrame(
            [{"series_id": code, "ts": panel.times[2], "price": bar["close"]} | blank | bar]
        ),
    )
    assert (locks.up[2, 0], locks.down[2, 0]) == (locked == "up", locked == "down")


def test_a_trade_at_the_open_earns_from_open_to_open():
    opens = np.ones(PRICES.shape, np.float32)
    opens[1, 0] = 0.5
    market = exchange(replace(panel_of(PRICES), bars={"open": opens}), at="open", trade_cost=0)
    assert market.follow(A_THEN_B, Rule(1, 0.0)).curve.net_return[0] == pytest.approx(3.0)


def test_stamp_duty_follows_the_date_and_spares_funds_and_other_markets():
    days = pd.DatetimeIndex(["2008-09-18", "2023-08-25", "2023-08-28"])
    costs = Costs.of(Recipe(buy_cost=0, sell_cost=0.01), ("600036.SH", "510300.SH", "AAPL"), days)
    paid = np.stack([costs.at(row) for row in range(3)])
    np.testing.assert_allclose(paid[..., 0], [[0.001, 0.011], [0, 0.011], [0, 0.0105]])
    assert (paid[..., 1:] == np.array([[0], [0.01]])).all()


def test_a_holding_gives_way_only_by_the_margin_or_for_want_of_a_score():
    score, held = np.array([3.0, 2.0, 1.0, 0.0, NAN, NAN]), np.arange(6) >= 2
    traded = np.arange(6) != 5
    for margin, sold, bought in ((2.0, [4], [0]), (1.0, [4, 3], [0, 1])):
        sell, buy = Rule(4, margin).orders(score, held, traded)
        assert (sell.tolist(), buy.tolist()) == (sold, bought)


def test_how_bad_the_worst_stocks_look_changes_no_order():
    score, held = np.linspace(2, -2, 50), np.isin(np.arange(50), [3, 20, 30, 35])
    skewed, traded = np.where(score < -1.5, 20 * score, score), np.ones(50, bool)
    for each in (score, skewed):
        sell, buy = Rule(4, 2.0).orders(each, held, traded)
        assert (sell.tolist(), buy.tolist()) == ([35, 30], [0, 1])


def market(suspension_rate=0.01):
    panel = Market(stocks=30, sessions=250, suspension_rate=suspension_rate).panel()
    return panel, np.where(
        np.isfinite(panel.values), np.random.default_rng(0).normal(size=(250, 30)), NAN
    )


def test_the_margin_gives_the_turnover_asked_for_and_stops_trading_on_noise():
    panel, noise = market()
    # Where no price moves, chance cannot hide what the trading costs.
    free, dear = exchange(panel, trade_cost=0), exchange(panel_of(panel.values * 0 + 7))

    def turnover(where, hold=1, wanted=None):
        return where.follow(noise, choose_rule(where, noise, 6, hold, wanted)).curve.turnover.mean()

    assert turnover(free, wanted=0.3) == pytest.approx(0.3, abs=0.03)
    assert turnover(free) > 0.5
    assert turnover(free, hold=5) <= 0.2
    assert turnover(dear) < 0.05
    assert turnover(exchange(panel, trade_cost=0.005)) < turnover(free) / 5


@pytest.mark.parametrize("suspension_rate", [0, 0.01])
def test_following_the_trade_list_each_day_gives_the_backtests_portfolio(suspension_rate):
    panel, scores = market(suspension_rate)
    closes = pd.DataFrame(panel.values, panel.times, panel.series)
    # Orders are sized by the last close, so only lots differ if each session opens there.
    opens = closes.ffill().shift().bfill().where(closes.notna())
    panel = replace(panel, bars={"open": (opens / closes).to_numpy()})
    rule = Rule(6, 2.0)
    outcome = exchange(panel, at="open").follow(scores, rule)
    shares, cash = pd.Series(0.0, panel.series), 1e9
    for origin, (day, held) in enumerate(list(outcome.holdings.groupby("ts"))[:100]):
        stocks = pd.DataFrame(
            {"score": scores[origin], "price": closes.iloc[origin], "shares": shares}
        )
        orders = sized_orders(
            stocks, cash, rule, Costs.of(Recipe(), panel.series, closes.index[:1])
        )
        assert (orders.query("side == 'buy'").shares % 100 == 0).all()
        filled = orders[closes.loc[day, orders.series_id].notna().to_numpy()]
        failed_sales = (orders.side == "sell").sum() - (filled.side == "sell").sum()
        for order in filled[
            ~filled.index.isin(orders.index[len(orders) - failed_sales :])
        ].itertuples():
            sign = 1 if order.side == "buy" else -1
            shares[order.series_id] += sign * order.shares
            cash -= order.shares * opens.loc[day, order.series_id] * (sign + order.rate)
        worth = (shares * opens.fillna(closes.ffill()).loc[day])[shares > 0]
        assert worth.index.tolist() == held.series_id.tolist()
        if not suspension_rate:  # a list cannot foresee that a sale fails, and leaves other cash
            np.testing.assert_allclose(worth / (worth.sum() + cash), held.weight, atol=1e-4)
    assert outcome.curve.orders[:100].sum() > 100
