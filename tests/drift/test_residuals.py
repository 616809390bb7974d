import numpy as np
import pandas as pd
import pytest

from cyclecast.assets.drift.residuals import residuals

ORIGIN = pd.Timestamp("2024-01-01")


def ledger(actual, forecast, series="a", origin=ORIGIN, unit="h"):
    step = np.arange(1, len(actual) + 1)
    keys = {"series_id": series, "origin": origin, "step": step}
    ts = origin + pd.to_timedelta(step, unit)
    return pd.DataFrame(keys | {"ts": ts, "last": 100.0, "forecast": forecast, "actual": actual})


def test_a_daily_price_gives_the_error_of_its_log_return():
    (row,) = residuals(ledger([90.0], 101.0, unit="D"), relative=True).to_dict("records")
    error = np.log(90 / 100) - np.log(101 / 100)
    assert row["ts"] == pd.Timestamp("2024-01-02")
    assert (row["error"], row["size"]) == pytest.approx((error, -error))


def test_the_steps_of_a_series_origin_become_their_mean_and_root_mean_square():
    (row,) = residuals(ledger([13.0, 6.0], 10.0), relative=False).to_dict("records")
    assert row["ts"] == pd.Timestamp("2024-01-01 02:00")
    assert (row["error"], row["size"]) == pytest.approx((-0.5, np.sqrt(12.5)))


def test_intraday_prices_are_judged_on_each_bars_return_in_any_row_order():
    returns = np.array([0.01, -0.03, 0.02, 0.04])
    rows = ledger(100 * np.exp(returns.cumsum()), 100.0)[::-1]
    (row,) = residuals(rows, relative=True).to_dict("records")
    assert (row["error"], row["size"]) == pytest.approx((0.01, np.sqrt(np.mean(returns**2))))


def test_a_missing_last_reading_keeps_a_channel_with_its_cross_section():
    rows = pd.concat([ledger([1.0, 2.0], 0.0, "a"), ledger([1.0], 0.0, "b")])
    found = residuals(rows, relative=False)
    assert found["series_id"].tolist() == ["a", "b"]
    assert found["ts"].nunique() == 1


def test_rows_without_a_usable_outcome_are_dropped():
    rows = pd.concat([ledger([np.nan], 1.0, "a"), ledger([0.0], 1.0, "b"), ledger([2.0], 1.0, "c")])
    assert residuals(rows, relative=True)["series_id"].tolist() == ["c"]
    assert residuals(rows[:0], relative=True).empty
