from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from panels import as_rows, trained
from scipy.stats import norm, rankdata

from cyclecast.models.data.recipe import Recipe
from cyclecast.models.data.rows import panel_from_rows
from cyclecast.models.errors import UserError
from cyclecast.models.features import factor_table, peers, rolling
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.simulate import Market
from cyclecast.models.targets.kinds import encode, plan

SHORT = {"lookback": 16, "horizon": 3, "hp_lambda": 1_600}
CELLS = arrays(float, (12, 3), elements=st.sampled_from([np.nan, -1.5, 0.0, 0.25, 2.0]))


def factors_at(design, panel, row):
    return encode(design, panel).table.factors(np.array([row]), np.arange(len(panel.series)))


@pytest.fixture(scope="module")
def gap_market():
    """An overnight gap foretells the return two days later. The closes alone say nothing."""
    panel = Market(stocks=30, sessions=600, turnover=0, suspension_rate=0).panel()
    returns = np.diff(np.log(panel.values), axis=0, prepend=np.nan)
    gap = 0.3 * np.roll(returns, -2, axis=0) + np.random.default_rng(0).normal(0, 0.01, (600, 30))
    return replace(panel, bars=panel.bars | {"open": np.exp(gap - returns).astype("f4")})


@settings(max_examples=20, derandomize=True, deadline=None)
@given(CELLS, CELLS, st.integers(1, 15))
def test_rolling_statistics_equal_those_of_each_window(x, y, window):
    found = rolling.mean(x, window), rolling.std(x, window), rolling.correlation(x, y, window)
    for row, column in np.ndindex(x.shape):
        a, b = (pd.Series(part[: row + 1, column][-window:]) for part in (x, y))
        both = a.notna() & b.notna()
        varies = min(a[both].nunique(), b[both].nunique()) > 1
        expected = a.mean(), a.std(ddof=0), a.corr(b) if varies else np.nan
        np.testing.assert_allclose([part[row, column] for part in found], expected, atol=1e-9)


@pytest.mark.parametrize(("stocks", "recipe"), [(12, {}), (12, SHORT), (1, {}), (1, SHORT)])
def test_factors_need_only_the_declared_history(stocks, recipe):
    panel = Market(stocks=stocks, sessions=1_500, suspension_rate=0.02).panel()
    design, _ = plan(panel, Recipe(**recipe))
    rows = as_rows(panel)
    recent = panel_from_rows(rows[rows.ts >= panel.times[-design.history]], design)
    table = encode(design, panel).table
    table.sigma(np.arange(1_000, 1_500), 0)  # so that the last row lies deep in a block
    expected = table.factors(np.array([1_499]), pd.Index(panel.series).get_indexer(recent.series))
    found = factors_at(design, recent, design.history - 1)
    traded = np.isfinite(recent.values[-1])
    np.testing.assert_array_equal(found[traded], expected[traded])
    assert np.mean(found[traded] != 0) > 0.9


def test_a_forecast_from_the_last_row_computes_the_factors_of_no_other(gap_market):
    forecaster, _, _ = trained(gap_market, **SHORT)
    inputs = encode(forecaster.design, gap_market)
    forecaster.predict(inputs)
    assert np.flatnonzero(inputs.table.computed).tolist() == [599]


def test_labels_are_the_normal_scores_of_each_day_ahead(monkeypatch):
    monkeypatch.setattr(factor_table, "PEER_SHARE", 0.0)
    panel = Market(stocks=12, sessions=400, turnover=0, suspension_rate=0).panel()
    panel.values[303, 0] = np.nan
    table = encode(plan(panel, Recipe(**SHORT))[0], panel).table
    labels = table.labels(np.array([300]), np.arange(12))
    first, held = (rankdata(panel.values[day] / panel.values[day - 1]) for day in (301, 302))
    later = factor_table.LATER_SHARE * np.nan_to_num(labels[:, 2])
    np.testing.assert_allclose(labels[:, 0], norm.ppf((first - 0.5) / 12), atol=0.013)
    np.testing.assert_allclose(labels[:, 1], norm.ppf((held - 0.5) / 12) + later, atol=0.015)
    assert np.argwhere(np.isnan(labels)).tolist() == [[0, 2]]


@pytest.mark.parametrize("most", [500, 20])
def test_peers_are_the_other_stocks_of_the_same_industry(most, monkeypatch):
    monkeypatch.setattr(peers, "MOST_PEERS", most)
    rng, industry = np.random.default_rng(0), np.arange(60) // 15
    weights, pool = peers.peer_weights(
        rng.normal(size=(240, 4))[:, industry] + rng.normal(size=(240, 60))
    )
    assert len(pool) <= most
    fellows = (industry[:, None] == industry[pool]) & (np.arange(60)[:, None] != pool)
    np.testing.assert_allclose((weights * fellows).sum(axis=1), 1, atol=0.05)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("ridge", None),
        ("lightgbm", {"factor_share": 1.0}),
        ("mlp", {"steps": 60, "batch_size": 128}),
        ("emaformer", {"steps": 3}),
    ],
)
def test_a_signal_in_the_bars_becomes_a_ranking_of_honest_size(
    model, options, gap_market, tmp_path
):
    forecaster, inputs, split = trained(gap_market, model, options, **SHORT)
    scores = forecaster.score(inputs, split.test)
    assert scores["tradable_rank_ic"] > 0.25
    assert scores["skill"] > 0
    forecaster.save(tmp_path)
    pd.testing.assert_frame_equal(
        Forecaster.load(tmp_path).predict(inputs), forecaster.predict(inputs)
    )


def test_without_factors_a_network_misses_that_signal_and_needs_only_closes(gap_market):
    forecaster, inputs, split = trained(gap_market, "mlp", {"steps": 20, "factors": False}, **SHORT)
    assert abs(forecaster.score(inputs, split.test)["tradable_rank_ic"]) < 0.08
    one_stock = as_rows(gap_market).query("series_id == '600000.SH'")
    assert len(forecaster.predict(one_stock[["series_id", "ts", "value"]])) == 3


def test_a_ranking_model_refuses_missing_columns_and_too_few_stocks(gap_market):
    forecaster, _, _ = trained(gap_market, **SHORT)
    rows = as_rows(gap_market)
    with pytest.raises(UserError, match="needs the columns amount,"):
        forecaster.predict(rows.drop(columns="amount"))
    with pytest.raises(UserError, match="at least 7 series"):
        forecaster.predict(rows[rows.series_id.isin(gap_market.series[:6])])


def test_a_bar_that_is_adjusted_otherwise_than_its_close_is_not_read():
    panel = Market(stocks=3, sessions=400).panel()
    rows = as_rows(panel)
    mixed = panel_from_rows(rows.assign(value=0.8 * rows.value), plan(panel, Recipe())[0])
    assert plan(panel, Recipe())[0].bars == ("open", "high", "low", "amount")
    assert plan(mixed, Recipe())[0].bars == ("amount",)


@given(
    st.integers(1, 30),
    st.sampled_from([1, 7, 200]),
    st.integers(1, 40),
    st.integers(0, 99),
)
def test_the_rolling_routines_equal_those_of_pandas(rows, columns, window, seed):
    rng = np.random.default_rng(seed)
    cells = np.where(
        rng.random((rows, columns)) < 0.2, np.nan, rng.integers(9, size=(rows, columns))
    )
    frame = pd.DataFrame(cells)
    trailing = frame.rolling(window, min_periods=1)
    np.testing.assert_allclose(rolling.mean(cells, window), trailing.mean())
    np.testing.assert_array_equal(rolling.highest(cells, window), trailing.max())
    np.testing.assert_array_equal(rolling.lag(cells, window), frame.shift(window))
    np.testing.assert_array_equal(rolling.places(cells), frame.rank(axis=1))
    np.testing.assert_array_equal(rolling.carried_forward(cells), frame.ffill())
