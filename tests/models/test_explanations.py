from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from panels import load_panel, trained, untrained

from cyclecast.models.explanations import autoformer, emaformer, factors, semixer
from cyclecast.models.explanations.anchor_graph import check_graph, edge_consistency
from cyclecast.models.explanations.window import Window
from cyclecast.models.simulate import Market
from cyclecast.models.targets.kinds import encode

SHAPE = {"lookback": 96, "horizon": 12}


def window_of(forecaster, panel, values=None):
    panel = panel if values is None else replace(panel, values=values)
    return Window.at(forecaster, encode(forecaster.design, panel), panel.series[0])


@pytest.fixture(scope="module")
def mixer():
    panel = load_panel(channels=1, noise=0.1)
    return trained(panel, "semixer", {"steps": 20, "checks": 1}, **SHAPE)[0], panel


@pytest.mark.parametrize("name", ["semixer", "autoformer", "emaformer"])
def test_what_is_explained_is_the_real_forecast_of_a_stock(name):
    panel = Market(stocks=12, sessions=500, turnover=0).panel()
    panel.values[-20:-15, 0] = np.nan
    forecaster = trained(panel, name, {"steps": 3, "checks": 1}, lookback=24, horizon=3)[0]
    window = window_of(forecaster, panel)
    np.testing.assert_allclose(window.forecast(), forecaster.predict(panel).forecast[:3], 1e-6)
    assert len(window.times) == 24 and np.isfinite(window.values).all()
    module = {"semixer": semixer, "autoformer": autoformer, "emaformer": emaformer}[name]
    assert all(len(rows) for title, rows in module.explain(window).items() if title != "cuts")


def test_rows_on_another_device_are_explained_as_on_the_cpu():
    panel = Market(stocks=12, sessions=500).panel()
    forecaster = trained(panel, lookback=24, horizon=3)[0]
    elsewhere = encode(forecaster.design, panel, "meta")  # like a GPU's, NumPy cannot read them
    found = factors.explain(Window.at(forecaster, elsewhere, panel.series[0]))
    for title, rows in factors.explain(window_of(forecaster, panel)).items():
        pd.testing.assert_frame_equal(found[title], rows)


def test_neighbours_are_mutual_and_near_in_time_and_value(mixer):
    edges = semixer.neighbours(window_of(*mixer))
    assert set(edges.patch_length) == {6, 24}  # one patch of 96 rows has no neighbour
    pairs = set(edges[["patch_length", "anchor", "neighbour"]].itertuples(index=False, name=None))
    assert pairs == {(length, other, own) for length, own, other in pairs}
    assert (edges.anchor_level - edges.neighbour_level).abs().max() <= 0.8
    finest = edges.query("patch_length == 6")
    assert (finest.anchor_ts - finest.neighbour_ts).abs().max() == pd.Timedelta("6h")


def test_edge_consistency_equals_the_literal_mean():
    levels = np.random.default_rng(0).normal(size=30)
    near = [[j for j in (i - 6, i - 3, i + 3, i + 6) if 0 <= j < 30] for i in range(30)]
    slow = [np.exp(-np.abs(levels[i] - levels[own])).mean() for i, own in enumerate(near)]
    np.testing.assert_allclose(edge_consistency(levels[None], 3, 2)[0], slow)


@pytest.mark.parametrize("back", [1, 40, 41, 42])  # on an anchor, and between two
def test_a_planted_spike_is_flagged_and_nothing_else(mixer, back):
    forecaster, panel = mixer
    values = panel.values.copy()
    values[-back] += 6
    rows = check_graph(window_of(forecaster, panel, values), None)["anomalies"]
    assert list(rows.ts[rows.flagged]) == [panel.times[-back]]


@pytest.mark.parametrize(
    ("cause", "change"), [("gap", [np.nan] * 12 + [0] * 38), ("break", [8] * 50)]
)
def test_a_planted_gap_or_break_cuts_the_graph_there(mixer, cause, change):
    forecaster, panel = mixer
    assert check_graph(window_of(forecaster, panel), None)["cuts"].empty
    values = panel.values.copy()
    values[-50:, 0] += change
    tables = check_graph(window_of(forecaster, panel, values), None)
    cut, parts = tables["cuts"].iloc[0], tables["components"]
    assert (cut.cause, cut.after <= panel.times[-50] <= cut.before) == (cause, True)
    assert not ((parts["first"] <= cut.after) & (parts["last"] >= cut.before)).any()


def test_a_tenfold_step_and_missing_hours_are_found_and_a_nightly_peak_is_no_anomaly():
    panel = load_panel(channels=1, noise=0.1)
    panel.values[:] += 20
    panel.values[panel.times.hour == 0] += 6
    forecaster = trained(panel, "semixer", {"steps": 1, "checks": 1}, screen=False, **SHAPE)[0]
    values = panel.values.copy()
    values[-80:-50] = np.nan
    assert not check_graph(window_of(forecaster, panel, values), None)["anomalies"].flagged.any()
    values[-20:] *= 10
    cuts = check_graph(window_of(forecaster, panel, values), None)["cuts"]
    times = panel.times
    assert cuts.to_numpy().tolist() == [[*times[[-81, -50]], "gap"], [*times[[-21, -20]], "break"]]


@pytest.mark.long
def test_clean_real_data_seldom_raises_an_alarm_unless_the_threshold_is_forced(real_data):
    from cyclecast.assets.refresh import read_panel

    panel = read_panel(real_data / "series" / "ETTh1.csv")
    recipe = {"horizon": 1, "screen": False}  # its stuck stretches would be true gaps
    forecaster, inputs, _ = trained(panel, "semixer", {"steps": 1, "checks": 1}, **recipe)
    windows = [Window(forecaster, inputs, row, row % 7) for row in range(9_000, 17_000, 200)]
    calibrated, forced = (
        np.mean([check_graph(each, threshold)["checks"].flagged for each in windows], axis=0)
        for threshold in (None, 0.3)
    )
    assert calibrated.max() <= 0.1 and forced[0] > 0.8


def test_only_the_stretch_that_the_head_reads_has_influence(mixer):
    panel = mixer[1]
    settings = {"steps": 5, "checks": 1, "attention": "none", "patch_lengths": [6]}
    forecaster = trained(panel, "semixer", settings, **SHAPE)[0]
    pool = forecaster.model.readout.pool.weight.data
    pool[:, :14], pool[:, 15:] = 0, 0  # the anchor between rows 44 and 45
    rows = semixer.explain(window_of(forecaster, panel))["influence"]
    assert list(rows.influence > 0) == [stretch == 5 for stretch in range(12)]


def test_a_gate_forced_short_ignores_the_coarse_scales_and_one_forced_long_does_not(mixer):
    window = window_of(*mixer)
    before = semixer.explain(window)["gate"]
    other = replace(window, forecaster=window.altered(lambda _: []))
    other.forecaster.model.scales[-1].position.data += 5
    after = semixer.explain(other)["gate"]
    assert after.short_scale.equals(before.short_scale)
    assert not np.allclose(after.long_scale, before.long_scale, rtol=1e-4)
    assert window.forecast().tolist() == before.forecast.tolist(), "the model is left as it was"


@pytest.mark.parametrize("period", [12, 16])
def test_a_planted_period_is_among_autoformers_delays_and_in_its_seasonal_part(period):
    panel = load_panel(channels=1)
    cycle, ramp = np.sin(2 * np.pi * np.arange(1_200) / period), np.arange(1_200) / 200
    panel.values[:, 0] = cycle + ramp + np.random.default_rng(0).normal(0, 0.05, 1_200)
    forecaster = trained(panel, "autoformer", {"steps": 60, "checks": 1}, **SHAPE)[0]
    window = window_of(forecaster, panel)
    tables = autoformer.explain(window)
    first = tables["delays"].query("layer == 'encoder 1'")
    assert period in set(first.rows_back) and set(first.cycle) == {period}
    history, ahead = (tables["parts"].query("of == @of") for of in ("history", "forecast"))
    np.testing.assert_allclose(history.value, window.values, rtol=1e-5)
    np.testing.assert_allclose(history.trend[12:-12], ramp[-84:-12], atol=0.25)
    own = forecaster.model(window.batch)[0, 0].detach().numpy()
    np.testing.assert_allclose(ahead.value, window.in_units(own), rtol=1e-5)


def test_the_attention_shown_is_the_one_that_the_layer_applies():
    panel = load_panel(channels=4)
    forecaster = trained(panel, "emaformer", {"steps": 10, "heads": 1}, **SHAPE)[0]
    layer, x = forecaster.model.encoder[0].attention, torch.randn(1, 4, 64)
    visible = torch.tensor([[True, True, False, True]])
    weights = emaformer.attention(layer, x, x, visible)(torch.arange(4))
    expected = layer.norm(x + layer.out(weights @ layer.value(x)))
    torch.testing.assert_close(layer(x, x, visible), expected)

    torch.nn.init.zeros_(layer.key.weight)  # every channel is then read alike
    tables = emaformer.explain(window_of(forecaster, panel))
    np.testing.assert_allclose(tables["entropy"].bits, 2, rtol=1e-5)
    np.testing.assert_allclose(tables["attention"].weight, [0.25] * 16, rtol=1e-5)


@pytest.mark.parametrize("backbone", ["reformer", "informer"])
def test_the_attention_of_a_sparse_backbone_is_shown_too(backbone):
    model = untrained("emaformer", {"backbone": backbone, "heads": 1})
    layer, x, visible = (
        model.encoder[0].attention,
        torch.randn(1, 40, 64),
        torch.arange(40)[None] > 0,
    )
    weights = emaformer.attention(layer, x, x, visible)(torch.arange(40))
    expected = layer.norm(x + layer.out(weights @ layer.value(x)))
    torch.testing.assert_close(layer(x, x, visible), expected)


def test_a_correlation_that_changes_sign_is_unstable():
    first, noise = np.random.default_rng(0).normal(size=(2, 24 * 40))
    flipping = first * np.repeat(np.resize([1, 1, -1], 40), 24)
    values = np.column_stack([first, first + 0.3 * noise, flipping])
    values[:24, 1], values[30, 1] = 0.1, np.nan
    pairs = emaformer.correlation_stability(values)
    slow = [np.corrcoef(block[:, :2].T)[0, 1] for block in np.split(values, 40)[2:]]
    assert (pairs.blocks[1], pairs.variation[1]) == (
        38,
        pytest.approx(np.std(slow) / np.mean(slow)),
    )
    assert pairs.variation[1] < 0.1 and pairs.variation[2] > 1


@pytest.mark.parametrize(
    ("moving", "needed"), [(False, "no embedding at all"), (True, emaformer.NO_HISTORY)]
)
@pytest.mark.long
def test_the_ablation_finds_the_part_that_the_data_needs(moving, needed):
    """A fixed daily shape under noise is known from the phase alone; a cycle of 7 rows is not."""
    panel = load_panel(rows=900, channels=2, noise=0.2 if moving else 1.0)
    if moving:
        panel.values[:] += 3 * np.sin(2 * np.pi * np.arange(900) / 7)[:, None] * [1, 10]
    settings = {"steps": 60, "width": 16, "hidden": 16, "checks": 1, "rate": 0.01}
    table = emaformer.ablation(*trained(panel, "emaformer", settings, lookback=8, horizon=6))
    assert len(table) == 7
    assert table.set_index("variant").change.idxmax() == needed
