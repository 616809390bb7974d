from dataclasses import replace

import numpy as np
import pytest
import torch
from panels import load_panel, trained


def test_each_step_weighs_the_averages_at_its_own_phase():
    forecaster, inputs, _ = trained(
        load_panel(rows=1_200),
        "gated_smoothing",
        {"steps": 20},
        lookback=60,
        horizon=100,
        period=168,
    )
    model, batch = forecaster.model, inputs.batch(torch.tensor([900]), torch.tensor([[1]]))
    weekly, ticks = model.profile.means[1].numpy(), batch.ticks[0].numpy()
    daily = weekly.reshape(7, 24).mean(axis=0)[ticks % 24]
    beyond = weekly[ticks % 168] - daily
    window = batch.past[0, 0].numpy() - beyond[:60]
    size = window.std() + 0.05
    past = (window - window.mean()) / size
    days = past[-48:].reshape(2, 24)

    def average(rows, half_life):
        return np.average(rows, weights=0.5 ** (np.arange(len(rows))[::-1] / half_life))

    for step, found in enumerate(model(batch)[0, 0].tolist()):
        own = days[:, step % 24]
        terms = [average(past, life) for life in (0.25, 1.5, 6, 24)]
        terms += [*np.quantile(days[-1], [0.15, 0.5, 0.85], method="nearest")]
        terms += [daily[60 + step] / size, days[:, [(step - 1) % 24, (step + 1) % 24]].mean()]
        terms += [own.min(), average(own, 0.5), own.mean()]  # the lower of two is their median
        context = torch.tensor([*terms, own.std(), np.log(size)]).float().clamp(*model.bounds)
        lead = 1 + (step if step < 72 else 48 + step % 24)
        near = torch.tensor([-lead / 2, -lead / 4, -lead / 24]).exp()
        hidden = model.embed(context) + model.identities[1] + model.embed_lead(near)
        weights = model.projection(model.hidden(hidden)).detach().numpy()
        swing = 0.7 * own.mean() + 0.3 * weights @ terms
        assert found == pytest.approx(window.mean() + beyond[60 + step] + size * swing, abs=1e-4)


def test_it_beats_fixed_weights_where_calm_and_wild_spells_have_opposite_habits():
    wild = np.arange(6_000) // 200 % 2 == 1
    shocks, values = np.random.default_rng(0).normal(size=6_000) * np.where(wild, 2, 1), [0.0]
    for shock, rho in zip(shocks[1:], np.where(wild, -0.8, 0.8)[1:], strict=True):
        values.append(rho * values[-1] + shock)
    panel = replace(load_panel(rows=6_000, channels=1), values=np.array(values)[:, None])
    errors = {}
    for name, settings in {"smoothing": None, "gated_smoothing": {"steps": 300}}.items():
        forecaster, inputs, split = trained(panel, name, settings, lookback=48, horizon=1)
        errors[name] = forecaster.score(inputs, split.test)["mse"]
    assert errors["gated_smoothing"] < 0.9 * errors["smoothing"]
