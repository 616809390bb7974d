import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.tsa.filters.hp_filter import hpfilter

from cyclecast.models.features.decomposition import PRICE_SIGMA_FLOOR
from cyclecast.models.features.trend import default_lambda, one_sided_hp, warmup_rows
from cyclecast.models.targets.kinds import TARGETS


def walks(rows, columns=3, seed=0):
    return np.random.default_rng(seed).normal(0, 0.02, (rows, columns)).cumsum(axis=0)


@pytest.mark.parametrize("hp_lambda", [6.25, 1_600, 129_600])
def test_each_value_is_the_end_of_the_two_sided_fit_to_the_rows_so_far(hp_lambda):
    values = walks(120, 2)
    trend, slope = one_sided_hp(values, hp_lambda)
    for end in range(3, len(values) + 1):
        fitted = hpfilter(values[:end, 1], hp_lambda)[1]
        assert trend[end - 1, 1] == pytest.approx(fitted[-1], abs=1e-9)
        assert slope[end - 1, 1] == pytest.approx(fitted[-1] - fitted[-2], abs=1e-9)


@pytest.mark.parametrize("hp_lambda", [1_600, 129_600])
def test_the_filter_forgets_its_start_within_the_warm_up(hp_lambda):
    values = walks(1_500)
    whole, _ = one_sided_hp(values, hp_lambda)
    late, _ = one_sided_hp(values[-warmup_rows(hp_lambda) :], hp_lambda)
    assert np.abs(whole[-1] - late[-1]).max() < 1e-4


@given(seed=st.integers(0, 999), cut=st.integers(1, 79), kind=st.sampled_from(["prices", "series"]))
def test_later_rows_change_no_earlier_feature(seed, cut, kind):
    values = np.exp(walks(80, seed=seed))
    values[np.random.default_rng(seed).random(values.shape) < 0.2] = np.nan
    whole, early = (TARGETS[kind].decompose(rows, 1_600, 5) for rows in (values, values[:cut]))
    for name in ("trend", "slope", "cycle", "sigma", "z"):
        np.testing.assert_array_equal(getattr(whole, name)[:cut], getattr(early, name))


def test_a_ragged_panel_gives_what_each_stock_gives_alone():
    prices = np.exp(walks(90))
    prices[:30, 0] = prices[40:45, 1] = prices[70:, 2] = np.nan
    features = TARGETS["prices"].decompose(prices, 1_600, 20)
    for column in range(3):
        log_price = np.log(pd.Series(prices[:, column]).dropna())
        cycle = hpfilter(log_price, 1_600)[0].iloc[-1]
        sigma = log_price.diff().iloc[-20:].std()
        assert features.z[log_price.index[-1], column] == pytest.approx(cycle / sigma)
    assert np.isnan(features.trend[40:45, 1]).all()


def test_a_flat_stretch_has_a_floored_sigma():
    assert TARGETS["prices"].decompose(np.ones((30, 1)), 1_600, 20).sigma[-1] == PRICE_SIGMA_FLOOR
    assert TARGETS["series"].decompose(np.zeros((30, 1)), 1_600, 20).z[-1] == 0


def test_the_default_lambda_leaves_a_daily_pattern_in_the_cycle():
    assert default_lambda(pd.Timedelta("1D"), seasonal=False) == 129_600
    pattern = np.sin(2 * np.pi * np.arange(4_000) / 96)[:, None]
    trend, _ = one_sided_hp(pattern, default_lambda(pd.Timedelta("15min"), seasonal=True))
    assert np.abs(trend[2_000:]).max() < 0.3
