"""The ways to fit one model: from nothing, from warm weights, or its last layer alone."""

import math
from datetime import datetime
from typing import Any

import pandas as pd
import torch

from cyclecast.models.data.design import Design
from cyclecast.models.errors import TrainingError
from cyclecast.models.model import Model, Settings, Task, Training
from cyclecast.models.saving.card import Card
from cyclecast.models.targets.kinds import target_of
from cyclecast.models.targets.predictor import Predictor
from cyclecast.models.training.factor_layers import WithFactorLayers
from cyclecast.models.training.loop import History, train
from cyclecast.models.training.shared_layers import Guided, WithSharedLayers
from cyclecast.models.windows.samples import Windows

REFIT_STEPS, REFIT_RATE = 0.5, 0.3  # shares of a fit from nothing: the weights are warm
RECALIBRATION = {"epochs": 3, "rate": 0.01, "schedule": "constant", "warmup": 0.0, "clip": 1.0}
RECALIBRATION |= {"steps": None, "average": 0.0}
RECALIBRATION_WINDOWS = 4_096


def untrained(card: Card, model: type[Model]) -> Predictor:
    task = Task.of(card.design, model.layout, card.seed, card.lookback)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(card.seed)  # and not a GPU's, which is not restored
        built = model(task, model.Settings.model_validate(card.settings))
        if card.settings.get("shared_layers") and not built.gives_quantiles:
            if task.kind == "series":
                return WithSharedLayers(built).eval()
            if built.settings.factors and built.scores_days == built.direct:
                return WithFactorLayers(built, card.design).eval()
    return target_of(card.design).predictor(built).eval()


def warm_changes(settings: Settings, last_steps: int, effort: float) -> dict[str, Any]:
    """To the settings of a fit from nothing, for a refit."""
    if not isinstance(settings, Training) or settings.full_refits:
        return {}
    steps = math.ceil(REFIT_STEPS * (effort * (settings.steps or last_steps)))
    return {"steps": steps, "rate": REFIT_RATE * settings.rate}


def recent(origins: range, design: Design) -> range:
    """Those that a recalibration learns from."""
    count = max(RECALIBRATION_WINDOWS // design.universe, 20)
    return origins[-min(count, max(60, 5 * design.horizon)) :]


def hold_out(
    times: pd.DatetimeIndex, design: Design, fitted_through: list[datetime | None], short: bool
) -> tuple[range, range]:
    """The hold-out is 60 origins, or five horizons if that is more, up to a tenth of the rows.

    A `short` one, after a break, leaves more of the new regime to learn from.
    """
    horizon, end = design.horizon, len(times) - design.gap
    length = max(5, horizon) if short else max(60, 5 * horizon)
    day = design.cycle_rows[0] if design.origin_time else 1  # which has one origin
    start = end - max(min(max(length, (3 if short else 14) * day), len(times) // 10), day)
    for moment in fitted_through:
        start = min(max(start, int(times.searchsorted(moment))), end - day)
    return range(start - design.gap + 1), range(start, end)


def fit_predictor(
    predictor: Predictor,
    windows: Windows,
    valid: Windows | None,
    seed: int,
    changes: dict[str, Any],
    last_layer: bool = False,
    **options: Any,
) -> History:
    """In place, with `changes` to a network's settings. `options` go to the training loop."""
    model, device, history = predictor.model, windows.inputs.device, History()
    if not len(windows):
        rows = windows.inputs.design.history
        raise TrainingError(f"No series has {rows} rows of history to fit on.")
    predictor.on(device)
    if last_layer and isinstance(predictor, WithSharedLayers):
        guided = Guided(windows, predictor)
        return fit_predictor(predictor.head, guided, None, seed, changes, True, **options)
    if not last_layer and isinstance(predictor, WithFactorLayers) and predictor.perceptron:
        rows = predictor.perceptron.lookback
        stocks = Windows(windows.inputs, windows.origins, False, rows, windows.ready)
        fit_predictor(predictor.perceptron, stocks, None, seed, {})
    settings = model.settings.model_copy(update=changes)
    with torch.random.fork_rng(devices=[] if device.type == "cpu" else None):
        torch.manual_seed(seed + 1)
        if last_layer:
            only = [weight for weight in predictor.last_layer() if weight.requires_grad]
            return train(predictor, windows, valid, settings, seed + 2, only=only, **options)
        predictor.prepare(windows)
        with torch.set_grad_enabled(predictor.by_gradient):
            rows = model.task.lookback
            model.solve(windows.reading(rows), None if valid is None else valid.reading(rows))
        if predictor.by_gradient:
            history = train(predictor, windows, valid, settings, seed + 2, **options)
        predictor.complete(windows, valid)
    if isinstance(predictor, WithSharedLayers):
        held_out = None if valid is None else Guided(valid, predictor)
        fit_predictor(predictor.head, Guided(windows, predictor), held_out, seed, {})
    return history
