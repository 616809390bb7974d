from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from panels import as_rows, load_panel, trained, with_covariates

from cyclecast.models.data import covariates
from cyclecast.models.data.covariates import SHARED, AsOf, Covariate
from cyclecast.models.data.panel import Panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.data.timeline import Timeline
from cyclecast.models.errors import UserError
from cyclecast.models.evaluation.audit import run_audit
from cyclecast.models.features.calendar import day_flags
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.targets.kinds import encode, plan

SHAPE = {"lookback": 48, "horizon": 6}
BRIEF = {"quantile_mlp": {"steps": 200}, "lightgbm": {"trees": 40, "max_rows": 8_000}}
HOUR = np.timedelta64(1, "h")


def error_of(panel, model, **recipe):
    forecaster, inputs, split = trained(panel, model, BRIEF.get(model), **SHAPE | recipe)
    return forecaster.score(inputs, split.test)["mse_scaled"]


def sites(rows=900, count=3):
    """Each site's output follows its own weather."""
    plain = load_panel(rows, count, noise=0.05)
    weather = np.random.default_rng(1).normal(size=(rows + 6, count)).astype(np.float32)
    owners = tuple(f"site{number}" for number in range(count))
    times = plain.timeline.extended(plain.times, 6).to_numpy()
    return replace(
        plain,
        series=tuple(f"{owner}/power" for owner in owners),
        values=plain.values + weather[:rows] * 10.0 ** np.arange(count),
        covariates={"wind": Covariate("known", times, owners, weather)},
    )


@pytest.mark.parametrize("model", ["ridge", "quantile_mlp", "lightgbm"])
def test_a_series_reads_its_own_covariate_and_no_others(model):
    panel = sites()
    forecaster, inputs, split = trained(panel, model, BRIEF.get(model), **SHAPE)
    assert forecaster.score(inputs, split.test)["mse_scaled"] < 0.1  # 0.67 without it
    wind = panel.covariates["wind"]
    windier = replace(
        wind, values=wind.values + np.float32([0, 1, 0]) * (wind.times > panel.times[-1])[:, None]
    )
    before, after = (
        forecaster.predict(replace(panel, covariates={"wind": each})) for each in (wind, windier)
    )
    moved = (after.forecast - before.forecast).groupby(before.series_id).mean()
    assert moved.tolist() == [0, pytest.approx(10, rel=0.3), 0]


def test_rows_bring_covariates_under_their_owners_names(tmp_path):
    panel = sites()
    trained(panel, **SHAPE)[0].save(tmp_path)
    forecaster, wind = Forecaster.load(tmp_path), panel.covariates["wind"]
    own = pd.DataFrame(
        wind.values, pd.Index(wind.times, name="ts"), [f"{o}/wind" for o in wind.owners]
    )
    rows = pd.concat([as_rows(panel), own.reset_index().melt("ts", var_name="series_id")])
    pd.testing.assert_frame_equal(forecaster.predict(rows), forecaster.predict(panel))
    assert forecaster.why_outdated() == ""

    inputs = forecaster.inputs_from(
        rows[(rows.series_id != "site1/wind") | (rows.ts <= panel.times[-1])]
    )
    assert set(forecaster.predict(inputs).series_id) == {"site0/power", "site2/power"}
    assert "'wind' ends at" in forecaster.skipped(inputs)["site1/power"]


@pytest.mark.parametrize("model", ["ridge", "quantile_mlp"])
def test_each_label_of_a_category_has_its_own_effect(model):
    plain = load_panel(900, 1, noise=0.05)
    sky = np.random.default_rng(0).choice(["rain", "snow", "sun"], 906)
    effect = pd.Series(sky).map({"rain": 0.0, "snow": 2.0, "sun": -1.0}).to_numpy()
    panel = with_covariates(replace(plain, values=plain.values + effect[:900, None]), sky=sky)
    assert error_of(panel, model) < 0.1


def test_a_blank_that_is_common_is_a_value_of_its_own():
    rng, plain = np.random.default_rng(0), load_panel(900, 1, noise=0.05)
    discount = np.where(rng.random(906) < 0.3, rng.choice([10.0, 20.0], 906), np.nan)
    discount[-3:] = np.nan
    sales = plain.values + np.nan_to_num(discount)[:900, None] / 5
    panel = with_covariates(replace(plain, values=sales), discount=discount)
    forecaster, inputs, split = trained(panel, "quantile_mlp", BRIEF["quantile_mlp"], **SHAPE)
    assert forecaster.score(inputs, split.test)["mse_scaled"] < 0.1
    assert len(forecaster.predict(inputs)) == 6


@pytest.mark.parametrize("later", [1.0, 2.0])
def test_only_the_training_rows_say_that_a_covariate_marks_events(later):
    panel = load_panel(channels=1)
    marks = np.where(np.arange(len(panel.times)) % 50 == 0, 1.0, np.nan)
    forecaster = trained(with_covariates(panel, feast=marks))[0]
    expected = forecaster.predict(with_covariates(panel, feast=np.nan_to_num(marks)), [900])
    marks[-1] = later
    found = forecaster.predict(with_covariates(panel, feast=marks), [900])
    pd.testing.assert_frame_equal(found, expected)


def test_a_static_attribute_tells_a_new_series_how_its_kind_behaves():
    rng, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=260, unit="us")
    kinds = np.array(["cafe", "shop"] * 20)
    rare = (np.arange(263) % 60 == 20).astype(float)  # no window of the last rows holds one
    values = (
        10 + rng.normal(size=(260, 40)) + np.outer(rare[:260], np.where(kinds == "cafe", 6, -6))
    )
    names = tuple(f"s{number:02}" for number in range(40))
    kind = Covariate.from_cells("static", None, np.array(names, object), kinds)
    panel = with_covariates(
        Panel("series", Timeline(frequency="D"), times, names, values), fair=rare
    )
    panel = replace(panel, covariates=panel.covariates | {"kind": kind})
    known = replace(panel, series=names[:38], values=values[:, :38])
    forecaster, _, _ = trained(known, "quantile_mlp", {"steps": 400}, lookback=14, horizon=3)
    first = forecaster.predict(panel).query("step == 1").set_index("series_id").forecast
    assert first["s38"] > 12 > 8 > first["s39"]
    without = forecaster.predict(replace(known, covariates={"fair": panel.covariates["fair"]}))
    np.testing.assert_allclose(without.query("step == 1").forecast, first[:38], rtol=1e-5)


@given(
    st.lists(
        st.tuples(st.integers(0, 9), st.integers(-3, 12), st.booleans()),
        min_size=1,
        max_size=30,
        unique_by=lambda row: row[:2],
    )
)
def test_the_join_gives_the_latest_value_issued_by_each_origin(rows):
    start = np.datetime64("2024-01-01", "us")
    times, issues, blank = map(np.array, zip(*rows, strict=True))
    values = np.where(blank, np.nan, np.arange(len(rows)))
    covariate = Covariate.from_cells(
        "known",
        start + times * HOUR,
        SHARED,
        values,
        start + issues * HOUR / 1 - HOUR.astype("m8[m]") // 2,
    )
    join = AsOf(covariate, start + np.arange(10) * HOUR)
    for time, origin in np.ndindex(10, 10):
        known = [
            (issue, value)
            for at, issue, value in zip(times, issues, values, strict=True)
            if at == time and issue <= origin and value == value
        ]
        row = join.rows(np.array(time), origin)
        found = covariate.current[row, 0] if row >= 0 else np.nan
        np.testing.assert_equal(found, max(known)[1] if known else np.nan)


def with_weather_runs():
    """Each hour's first run knows nothing of the weather, and its last, after the fact, all."""
    plain, rng = load_panel(1_700, 1, noise=0.05), np.random.default_rng(1)
    times = plain.timeline.extended(plain.times, 6).to_numpy()
    weather = rng.normal(size=len(times))
    runs = (
        np.tile(times, 2),
        SHARED,
        np.r_[rng.normal(size=len(times)), weather],
        np.r_[times - 24 * HOUR, times],
    )
    values = plain.values + weather[:-6, None]
    return replace(plain, values=values, covariates={"heat": Covariate.from_cells("known", *runs)})


def test_a_backtest_never_reads_a_run_from_after_its_origin():
    assert error_of(with_weather_runs(), "ridge") > 0.5


def test_the_audit_fails_a_join_that_reads_the_newest_run(monkeypatch):
    def failed():
        findings = run_audit(with_weather_runs(), Recipe(**SHAPE), ["ridge"])
        return {finding.check for finding in findings if not finding.passed}

    assert not failed()
    honest = covariates.AsOf.rows
    monkeypatch.setattr(
        covariates.AsOf, "rows", lambda join, times, _: honest(join, times, join._width - 1)
    )
    assert failed() == {"later rows change nothing"}


def test_holidays_follow_the_local_date_and_know_chinas_make_up_days():
    timeline = Timeline(frequency="h", timezone="Asia/Shanghai")
    panel = replace(load_panel(), timeline=timeline)
    design, _ = plan(panel, Recipe(holidays="CN"))
    utc = pd.DatetimeIndex(["2024-09-29 02:00", "2024-09-30 15:00", "2024-09-30 16:00"])
    off, _, made_up, eve, _ = day_flags(design, timeline.local(utc)).T
    assert (off.tolist(), made_up.tolist(), eve[1]) == ([0, 0, 1], [1, 0, 0], 1)
    with pytest.raises(UserError, match="AU-VIC"):
        plan(panel, Recipe(holidays="Atlantis"))


def test_a_model_learns_what_a_holiday_does():
    times = pd.date_range("2019-01-01", "2024-12-23", unit="us")
    plain = Panel("series", Timeline(frequency="D"), times, ("load",), np.ones((len(times), 1)))
    design, _ = plan(plain, Recipe(holidays="DE"))
    values = (
        100
        - 30 * day_flags(design, times)[:, :1]
        + np.random.default_rng(0).normal(size=(len(times), 1))
    )
    forecaster, inputs, _ = trained(replace(plain, values=values), holidays="DE", horizon=4)
    np.testing.assert_allclose(forecaster.predict(inputs).forecast, [100, 70, 70, 100], atol=2)


def test_a_window_model_reads_the_shared_covariates_among_its_marks():
    panel = with_covariates(sites(), heat=np.arange(906.0))
    design, _ = plan(panel, Recipe(**SHAPE))
    batch = encode(design, panel).batch(torch.tensor([100]), torch.tensor([[0, 1]]))
    assert batch.marks.shape[-1] == 5 and batch.known_covariates.shape == (1, 2, 2, 54)
    assert batch.marks[0, :, 4].equal(batch.known_covariates[0, 1, 0])
