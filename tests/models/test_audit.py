from dataclasses import replace

import numpy as np
import pytest
from panels import load_panel, own_models
from statsmodels.tsa.filters.hp_filter import hpfilter

from cyclecast.models.data import bars
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.evaluation.audit import MOST_SERIES, run_audit
from cyclecast.models.features import factor_table, trend
from cyclecast.models.intervals.tracker import Tracker
from cyclecast.models.simulate import Market
from cyclecast.models.targets.prices.target import Prices
from cyclecast.models.targets.series import target as series

MARKET = Market(stocks=12, sessions=700).panel()
RECIPE = Recipe(lookback=24, horizon=3, hp_lambda=1_600)


def failed_checks(panel, models=("naive", "ridge"), recipe=RECIPE):
    return {
        finding.check for finding in run_audit(panel, recipe, list(models)) if not finding.passed
    }


@pytest.mark.long
def test_every_model_passes_on_prices():
    findings = run_audit(MARKET, RECIPE, own_models("prices"))
    assert [finding for finding in findings if not finding.passed] == []
    assert {"ridge", "semixer", "autoformer", "emaformer"} <= set(findings[-1].model.split(", "))


def test_series_pass():
    assert not failed_checks(load_panel(), recipe=Recipe(lookback=24, horizon=3, trend="hp"))


def test_a_constant_series_passes():
    panel = load_panel()
    panel.values[:, 1] = 5.0
    assert not failed_checks(panel)


def test_a_capacity_may_name_a_series_that_the_sample_leaves_out():
    panel = load_panel(channels=MOST_SERIES + 1)
    recipe = Recipe(lookback=24, horizon=3, capacity=dict.fromkeys(panel.series, 1e4))
    assert not failed_checks(panel, recipe=recipe)


def test_a_two_sided_filter_fails(monkeypatch):
    def two_sided(values, hp_lambda):
        fitted = np.full_like(values, np.nan)
        for column, levels in enumerate(values.T):
            observed = np.isfinite(levels)
            fitted[observed, column] = hpfilter(levels[observed], hp_lambda)[1]
        return fitted, np.diff(fitted, axis=0, prepend=fitted[:1])

    monkeypatch.setattr(trend, "one_sided_hp", two_sided)
    failed = failed_checks(MARKET, ["ridge", "dlinear"])  # ridge does not read the cycle
    assert failed == {"later rows change nothing", "no skill on random walks"}


def test_an_input_that_reads_the_price_level_fails(monkeypatch):
    honest = Prices.decompose

    def with_level(values, *settings):
        features = honest(values, *settings)
        features.cycle[:] += 1e-3 * np.log(values)
        return features

    monkeypatch.setattr(Prices, "decompose", staticmethod(with_level))
    assert failed_checks(MARKET) == {"price levels change nothing"}


def test_a_factor_of_amount_over_volume_over_the_adjusted_close_fails(monkeypatch):
    honest = factor_table.PriceHistory

    def with_vwap(close, bars, *settings):
        vwap = bars.get("amount", close) / bars.get("volume", 1.0)
        return honest(close, bars | {"open": vwap / close} if bars else bars, *settings)

    monkeypatch.setattr(factor_table, "PriceHistory", with_vwap)
    monkeypatch.setattr(bars, "usable", lambda bars, _: tuple(bars))
    assert failed_checks(MARKET, ["ridge"]) == {"price levels change nothing"}


def test_a_factor_of_tomorrows_amount_fails(monkeypatch):
    tomorrow = property(lambda own: np.roll(own.bars["amount"], -1, axis=0))
    monkeypatch.setattr(factor_table.PriceHistory, "activity", tomorrow)
    assert failed_checks(MARKET, ["ridge"]) == {"later rows change nothing"}


def test_a_scaler_fitted_on_all_rows_fails(monkeypatch):
    honest = series.Series.settle

    def peeking(draft, panel, split, recipe):
        return honest(draft, panel, replace(split, train_rows=len(panel.times)), recipe)

    monkeypatch.setattr(series.Series, "settle", staticmethod(peeking))
    assert failed_checks(load_panel()) == {"later rows change nothing"}


def test_intervals_that_adapt_to_outcomes_before_they_mature_fail(monkeypatch):
    honest = Tracker.advance

    def hasty(tracker, row):
        honest(tracker, row + 3)
        tracker.row = row

    monkeypatch.setattr(Tracker, "advance", hasty)
    assert failed_checks(MARKET) == {"later rows change nothing"}


def test_a_pipeline_that_learns_nothing_fails():
    assert failed_checks(MARKET, ["naive"]) == {"a planted signal is found"}


@pytest.mark.parametrize("signal", [0.0, 0.3])
def test_the_simulator_plants_the_signal_that_it_is_asked_for(signal):
    market = Market(stocks=40, signal=signal, common=0, turnover=0, suspension_rate=0)
    returns = np.diff(np.log(market.panel().values), axis=0)
    assert np.corrcoef(returns[1:].ravel(), returns[:-1].ravel())[0, 1] == pytest.approx(
        signal, abs=0.03
    )
    assert market.bars().equals(market.bars())
