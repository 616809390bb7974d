import numpy as np
import pandas as pd
import pytest
from panels import load_panel, trained

from cyclecast.models.evaluation.walk_forward import training_origins, walk_forward


@pytest.fixture(scope="module")
def fitted():
    forecaster, inputs, split = trained(load_panel(), horizon=6, lookback=24)
    return forecaster, inputs, np.array(split.test)


def test_each_fold_is_refitted_up_to_the_row_before_its_first_origin(fitted):
    forecaster, inputs, origins = fitted
    before = forecaster.card.model_copy()
    folds = list(walk_forward(forecaster, inputs, origins, 3, None))
    assert len(folds) == 3
    for refitted, block in folds:
        assert refitted.card.trained_through == block.origins[0] - pd.Timedelta("1h")
        assert refitted.card.fitted_through == refitted.card.trained_through
    assert np.array_equal(np.concatenate([b.origins for _, b in folds]), inputs.times[origins])
    assert forecaster.card == before


def test_no_folds_scores_the_model_as_trained(fitted):
    forecaster, inputs, origins = fitted
    [(_, block)] = walk_forward(forecaster, inputs, origins, 0, None)
    assert np.array_equal(block.forecast, next(forecaster.blocks(inputs, origins)).forecast)


def test_a_rolling_window_keeps_the_latest_matured_origins():
    assert training_origins(100, 5, None) == range(95)
    assert training_origins(100, 5, 30) == range(65, 95)
