from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from panels import load_panel

from cyclecast.assets.refresh import read_panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.data.timeline import Timeline
from cyclecast.models.errors import UserError
from cyclecast.models.evaluation.protocol import prepare, published_split, run_protocol


def shaped(rows, channels=7, frequency="h"):
    times = pd.date_range("2016-07-01", periods=rows, freq=frequency, unit="us")
    return replace(load_panel(rows, channels), timeline=Timeline(frequency=frequency), times=times)


def target_rows(origins, horizon):
    return origins[0] + 1, origins[-1] + horizon + 1


@pytest.mark.parametrize(
    ("shape", "name", "ends"),
    [
        ((17_420,), "auto", (8_640, 11_520, 14_400)),
        ((69_680, 7, "15min"), "auto", (34_560, 46_080, 57_600)),
        ((17_420, 6), "auto", (12_194, 13_936, 17_420)),
        ((17_420,), "ratio", (12_194, 13_936, 17_420)),
        ((15_000, 1), "ett", (8_640, 11_520, 14_400)),
        ((966, 7, "7D"), "auto", (676, 773, 966)),
    ],
)
def test_targets_fill_each_part_of_the_published_split_and_stay_inside_it(shape, name, ends):
    split = published_split(shaped(*shape), 24, name)
    assert target_rows(split.train, 24)[1] == split.train_rows == ends[0]
    assert target_rows(split.valid, 24) == ends[:2]
    assert target_rows(split.test, 24) == ends[1:]


def test_the_ett_split_is_refused_on_too_few_rows():
    with pytest.raises(UserError, match="takes 14,400 rows"):
        published_split(shaped(1_000), 24, "ett")


def test_scores_are_means_over_every_test_window_in_training_units():
    panel = load_panel(rows=500)
    scaled = (panel.values - panel.values[:350].mean(axis=0)) / panel.values[:350].std(axis=0)
    errors = np.array([scaled[row : row + 6] - scaled[row - 1] for row in range(400, 495)])
    scores = run_protocol(panel, "naive", Recipe(lookback=8, horizon=6), "test").scores
    assert scores["windows"] == len(errors)
    assert scores["mse_scaled"] == pytest.approx(np.square(errors).mean())
    assert scores["mae_scaled"] == pytest.approx(np.abs(errors).mean())


def test_test_rows_have_no_say_in_a_validation_score():
    panel, recipe = load_panel(rows=500), Recipe(lookback=24, horizon=6)
    before = run_protocol(panel, "ridge", recipe, "valid").scores
    panel.values[400:] *= 3
    assert run_protocol(panel, "ridge", recipe, "valid").scores == before


@pytest.mark.parametrize(
    ("rows", "preset", "lookback"),
    [(3_000, "default", 96), (3_000, "paper", 336), (400, "paper", 70)],
)
def test_an_open_look_back_is_the_models_own_within_what_the_data_allows(rows, preset, lookback):
    recipe = Recipe(horizon=6, model={"dlinear": {"preset": preset}})
    assert prepare(load_panel(rows), "dlinear", recipe)[0].design.lookback == lookback


def test_repeating_the_last_value_scores_the_published_figures_on_etth1(real_data):
    panel = read_panel(real_data / "series" / "ETTh1.csv")
    scores = run_protocol(panel, "naive", Recipe(horizon=96), "test").scores
    assert scores["windows"] == 2_785
    assert (scores["mse_scaled"], scores["mae_scaled"]) == pytest.approx((1.294, 0.713), abs=5e-4)
