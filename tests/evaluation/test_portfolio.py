import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cyclecast.assets.evaluation.locks import find_locks
from cyclecast.models.data.panel import Panel
from cyclecast.models.data.timeline import Timeline
from cyclecast.models.evaluation.portfolio import Locks, summarise_curve, top_k_curve

NAN = np.nan
# A doubles in every session, B gains 10%, and C is flat.
PRICES = np.array([2.0, 1.1, 1.0]) ** np.arange(5)[:, None]
A_THEN_B = np.array([[3, 2, 1], [1, 3, 2], [1, 3, 2], [NAN] * 3, [NAN] * 3])


def panel_of(values, names=None, start="2021-03-01"):
    times = pd.bdate_range(start, periods=len(values), unit="us")
    names = names or tuple(map(str, range(values.shape[1])))
    return Panel("prices", Timeline(frequency="B"), times, names, values)


def curve(values=PRICES, scores=A_THEN_B, up=(), down=(), top_k=1, cost=0.0):
    locks = Locks(*np.zeros((2, *values.shape), bool))
    for flags, cells in ((locks.up, up), (locks.down, down)):
        for cell in cells:
            flags[cell] = True
    return top_k_curve(panel_of(values), scores, locks, top_k, cost)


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
    assert curve(up=[(1, 0)]).net_return[0] == pytest.approx(0.1)
    assert curve(down=[(2, 0)]).net_return.tolist() == pytest.approx([1.0, 1.0, 0.1])


def test_a_suspended_stock_is_neither_bought_nor_sold_and_its_gap_counts_on_resuming():
    entry, exit_ = PRICES.copy(), PRICES.copy()
    entry[1, 0] = exit_[2, 0] = NAN
    assert curve(entry).net_return[0] == pytest.approx(0.1)
    assert curve(exit_).net_return.tolist() == pytest.approx([0.0, 3.0, 0.1])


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
        ("AAPL", "2021-03-01", {"close": 11.0}, ""),
        ("2330.TW", "2021-03-01", {"close": 11.0, "limit_up": 11.0}, "up"),
    ],
)
def test_a_lock_follows_the_vendors_limit_or_else_the_boards(code, start, bar, locked):
    panel = panel_of(np.array([[10.0], [NAN], [bar["close"]]]), (code,), start)
    blank = dict.fromkeys(["high", "low", "limit_up", "limit_down"], NAN)
    locks = find_locks(
        panel, pd.DataFrame([{"series_id": code, "ts": panel.times[2]} | blank | bar])
    )
    assert (locks.up[2, 0], locks.down[2, 0]) == (locked == "up", locked == "down")
