from dataclasses import replace

import numpy as np
import pytest
import torch
from panels import load_panel, trained
from scipy.signal import lfilter


def test_each_step_is_a_regression_on_averages_at_its_own_phase():
    forecaster, inputs, _ = trained(
        load_panel(rows=800), "smoothing", {"profile": False}, lookback=60, horizon=30
    )
    model, batch = forecaster.model, inputs.batch(torch.tensor([500]), torch.tensor([[1]]))
    window = batch.past[0, 0].numpy()
    swings = window[-48:].reshape(2, 24) - window[-48:].reshape(2, 24).mean(axis=1, keepdims=True)

    def average(rows, half_life):
        return np.average(rows, weights=0.5 ** (np.arange(len(rows))[::-1] / half_life))

    for step, found in enumerate(model(batch)[0, 0]):
        levels = [average(window, life) - window.mean() for life in (0.25, 1.5, 6, 24)]
        seasons = [average(swings[:, step % 24], life) for life in (0.5, np.inf)]
        beside = swings[:, [(step - 1) % 24, (step + 1) % 24]].mean()
        weights = model.weight[1, step % 24, :, step // 24].numpy()
        expected = window.mean() + weights @ [*levels, 0, *seasons, beside]
        assert float(found) == pytest.approx(expected, abs=1e-4)


def test_channels_with_opposite_habits_each_come_near_their_best_possible_error():
    shocks = np.random.default_rng(0).normal(size=(2, 3_000))
    values = [lfilter([1], [1, -rho], own) for rho, own in zip((0.9, -0.7), shocks, strict=True)]
    panel = replace(load_panel(rows=3_000, channels=2), values=np.column_stack(values))
    forecaster, inputs, split = trained(panel, "smoothing", lookback=48, horizon=1)
    assert forecaster.score(inputs, split.test)["mse"] < 1.15  # the shocks' variance is 1
