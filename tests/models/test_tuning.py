from dataclasses import replace

import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution
from panels import load_panel, trained

from cyclecast.models.data.recipe import Recipe
from cyclecast.models.errors import UserError
from cyclecast.models.evaluation import tuning
from cyclecast.models.targets.kinds import encode, plan

SHAPE = {"lookback": 24, "horizon": 4}


def trials(panel, model, count, seed=0, **given):
    design, split = plan(panel, Recipe(**SHAPE))
    return list(tuning.search(model, encode(design, panel), split, seed, given, count))


def outcomes(*arguments, **options):
    return [(trial.changes, trial.loss) for trial in trials(*arguments, **options)]


@pytest.mark.parametrize(
    ("model", "count", "given"), [("ridge", 11, {}), ("dlinear", 3, {"epochs": 1})]
)
def test_test_rows_change_no_trial_and_validation_rows_do(model, count, given):
    panel = load_panel(rows=600)
    first_test_row = plan(panel, Recipe(**SHAPE))[1].test[0]

    def spoiled_from(row):
        values = panel.values.copy()
        values[row:] *= np.random.default_rng(0).uniform(-3, 3, values[row:].shape)
        return replace(panel, values=values)

    expected = outcomes(panel, model, count, **given)
    assert outcomes(spoiled_from(first_test_row), model, count, **given) == expected
    assert outcomes(spoiled_from(first_test_row - 1), model, 1, **given) != expected[:1]


def test_the_preset_is_tried_first_then_the_users_values_then_seeded_ones():
    panel = load_panel(rows=600)
    preset, own, drawn = trials(panel, "ridge", 3, penalty=7.0)
    forecaster, inputs, split = trained(panel, **SHAPE)
    assert preset.loss == forecaster.score(inputs, split.valid)["mse_scaled"]
    assert (preset.changes, own.changes) == ({}, {"penalty": 7.0})
    assert drawn.changes != trials(panel, "ridge", 2, seed=1)[1].changes


def test_the_search_goes_on_after_a_trial_fails(monkeypatch):
    monkeypatch.setattr(tuning, "RANGES", {"rate": CategoricalDistribution([1e-3, 1e37])})
    drawn = trials(load_panel(rows=600), "dlinear", 7, epochs=1)[1:]
    assert {(each.changes["rate"], bool(each.error)) for each in drawn} == {
        (1e-3, False),
        (1e37, True),
    }


def test_a_misspelt_setting_ends_the_search():
    with pytest.raises(UserError, match="penalti"):
        trials(load_panel(rows=600), "ridge", 1, penalti=1)
