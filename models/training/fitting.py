"""The ways to fit a forecaster: from nothing, from warm weights, or its last layer alone."""

import math
import time
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from cyclecast.models.data.split import Split
from cyclecast.models.ensemble.auto import Auto
from cyclecast.models.ensemble.members import MemberInputs
from cyclecast.models.errors import TrainingError
from cyclecast.models.forecaster import Forecaster, Origins
from cyclecast.models.inputs import Inputs
from cyclecast.models.intervals import Calibration, Tracker, scaled_errors
from cyclecast.models.model import Training
from cyclecast.models.scores import Scores, by_origin, summarise
from cyclecast.models.training.loop import History, OnStep, train
from cyclecast.models.training.workers import HERE, Workers
from cyclecast.models.windows import Windows

CALIBRATION_ERRORS = 2_000_000
REFIT_STEPS, REFIT_RATE = 0.5, 0.3  # shares of a fit from nothing: the weights are warm
RECALIBRATION = {"epochs": 3, "rate": 0.01, "schedule": "constant", "warmup": 0.0, "clip": 1.0}
RECALIBRATION_WINDOWS = 4_096


def fit(
    forecaster: Forecaster,
    inputs: Inputs,
    split: Split,
    on_step: OnStep | None = None,
    fitted: Iterable[Forecaster] = (),
    workers: Workers = HERE,
) -> History:
    """Fit in place on the training origins, stopping early on the validation ones.

    `fitted` were fitted on the same rows: an ensemble copies any that is one of its members,
    and has `workers` fit the others.
    """
    if isinstance(forecaster.model, Auto):
        history = _fit_members(forecaster.model, inputs, split, on_step, list(fitted), workers)
        _record(forecaster, inputs, split.train, history)
    else:
        valid = Windows(inputs, split.valid, forecaster.whole_origins)
        history = _fit(forecaster, inputs, split.train, valid, {}, on_step=on_step)
    _mark_seen(forecaster, inputs, split.valid)
    return history


def score(forecaster: Forecaster, inputs: Inputs, origins: Origins) -> Scores:
    return summarise(
        by_origin(block, inputs.design) for block in forecaster.blocks(inputs, origins)
    )


def calibrate(forecaster: Forecaster, inputs: Inputs, origins: Origins) -> Scores:
    """Set the intervals from the errors at held-out origins, and return the scores there.

    A calibration that it has inherited is carried on through those errors instead.
    """
    design, inherited = forecaster.design, forecaster.calibration
    complete = inherited is not None and np.isfinite(inherited.offsets).all()
    tracker = Tracker(inherited, inputs) if inherited and complete else None
    keep = CALIBRATION_ERRORS / (len(origins) * len(inputs.series) * design.horizon)
    rng = np.random.default_rng(0)
    parts, errors, end = [], [], origins[-1] + design.horizon
    for block in forecaster.blocks(inputs, origins):
        parts.append(by_origin(block, design))
        if tracker:
            tracker.follow(block)
        else:
            errors.append(scaled_errors(block, inputs)[rng.random(len(block.origins)) < keep])
    if tracker:
        tracker.advance(end)
        forecaster.calibration = tracker.state
    else:
        pooled = np.concatenate(errors)
        forecaster.calibration = Calibration.from_errors(pooled, design.kind, inputs.times[end])
    _mark_seen(forecaster, inputs, origins)
    return summarise(parts)


def hold_out(rivals: list[Forecaster], inputs: Inputs, short: bool = False) -> tuple[range, range]:
    """Origins to fit on, and the recent ones held out, on which no rival was fitted either.

    The hold-out is 60 origins, or five horizons if that is more, up to a tenth of the rows.
    A `short` one, after a break, leaves more of the new regime to learn from.
    """
    horizon, times = inputs.design.horizon, inputs.panel.times
    end = len(times) - horizon
    length = max(5, horizon) if short else max(60, 5 * horizon)
    start = end - max(min(length, len(times) // 10), 1)
    for rival in rivals:
        start = min(max(start, int(times.searchsorted(rival.card.fitted_through))), end - 1)
    return range(start - horizon + 1), range(start, end)


def refit(
    parent: Forecaster,
    inputs: Inputs,
    origins: range,
    *,
    effort: float = 1.0,
    deadline: float = math.inf,
    on_step: OnStep | None = None,
) -> tuple[Forecaster, History]:
    """A copy of `parent`, trained further on `origins` for a fixed number of steps."""
    if isinstance(parent.model, Auto):
        update = partial(refit, effort=effort, deadline=deadline)
        return _update_members(parent, inputs, origins, update, on_step, deadline)
    child, changes = deepcopy(parent), {}
    if isinstance(settings := parent.model.settings, Training) and not settings.full_refits:
        steps = effort * (settings.steps or parent.card.steps)
        changes = {"steps": math.ceil(REFIT_STEPS * steps), "rate": REFIT_RATE * settings.rate}
    history = _fit(child, inputs, origins, None, changes, deadline=deadline, on_step=on_step)
    return child, history


def retrain(
    parent: Forecaster, inputs: Inputs, origins: range, on_step: OnStep | None = None
) -> tuple[Forecaster, History]:
    """A network with `parent`'s settings and fresh weights, given the whole budget."""
    if isinstance(parent.model, Auto):
        return _update_members(parent, inputs, origins, retrain, on_step)
    if not isinstance(parent.model.settings, Training):  # solved from nothing every time
        return refit(parent, inputs, origins)
    child = Forecaster(parent.card.model_copy(), type(parent.model))
    child.calibration = parent.calibration
    child.predictor.gain.copy_(parent.predictor.gain)  # only validation can set it
    changes = {"steps": child.model.settings.steps or parent.card.steps}
    return child, _fit(child, inputs, origins, None, changes, on_step=on_step)


def recalibrate(
    parent: Forecaster, inputs: Inputs, origins: range, on_step: OnStep | None = None
) -> tuple[Forecaster, History]:
    """A copy of a network with only its last layer tuned, on the latest of `origins`."""
    if isinstance(parent.model, Auto):
        return _update_members(parent, inputs, origins, recalibrate, on_step)
    child = deepcopy(parent)
    if (head := child.model.head()) is None:
        return child, History()
    weights = [*head.parameters(), child.predictor.weights]
    count = max(RECALIBRATION_WINDOWS // child.design.universe, 20)
    recent = origins[-min(count, max(60, 5 * child.design.horizon)) :]
    changes = RECALIBRATION | {"steps": None, "average": 0.0}
    only = [weight for weight in weights if weight.requires_grad and weight.numel()]
    return child, _fit(child, inputs, recent, None, changes, only=only, on_step=on_step)


def _fit_members(
    auto: Auto,
    inputs: Inputs,
    split: Split,
    on_step: OnStep | None,
    fitted: list[Forecaster],
    workers: Workers,
) -> History:
    """In order, until the budget is spent. One that fails is left out, unless all do."""
    deadline = time.monotonic() + auto.settings.seconds
    history, failure = History(), None
    trained: list[int] = []
    jobs = [
        partial(deepcopy, twin)
        if (twin := next((other for other in fitted if _alike(member, other)), None))
        else workers.submit(_fit_member, inputs, member, split)
        for member in auto.members
    ]
    for index, job in enumerate(jobs):
        if trained and time.monotonic() > deadline:
            break
        history.members += 1
        try:
            member = job()
        except TrainingError as error:
            failure = error
            continue
        auto.put(index, member)
        trained.append(index)
        history.steps += member.card.steps
        if on_step:
            on_step(index + 1, len(auto.members))
    if failure and not trained:
        raise failure
    auto.to(inputs.device).combine(trained, Windows(inputs, split.valid, whole_origins=True))
    return history


def _fit_member(inputs: Inputs, member: Forecaster, split: Split) -> Forecaster:
    fit(member, MemberInputs(inputs, member.design), split)
    return member


def _alike(one: Forecaster, other: Forecaster) -> bool:
    parts = {"model", "settings", "seed", "design"}
    return one.card.model_dump(include=parts) == other.card.model_dump(include=parts)


def _update_members(
    parent: Forecaster,
    inputs: Inputs,
    origins: range,
    update: Callable[[Forecaster, Inputs, range], tuple[Forecaster, History]],
    on_step: OnStep | None,
    deadline: float = math.inf,
) -> tuple[Forecaster, History]:
    """A copy of an ensemble, with the same weights. Members that miss the deadline stay as is."""
    child, history = deepcopy(parent), History()
    auto = child.model
    assert isinstance(auto, Auto)
    for index in auto.in_use:
        member = auto.members[index]
        member, own = update(member, MemberInputs(inputs, member.design), origins)
        auto.put(index, member)
        history.members, history.steps = history.members + 1, history.steps + own.steps
        if on_step:
            on_step(history.members, len(auto.in_use))
        if time.monotonic() > deadline:
            break
    _record(child, inputs, origins, history)
    return child, history


def _fit(
    forecaster: Forecaster,
    inputs: Inputs,
    origins: range,
    valid: Windows | None,
    changes: dict[str, Any],
    **options: Any,
) -> History:
    model, predictor, card = forecaster.model, forecaster.predictor, forecaster.card
    settings, history = model.settings, History()
    gradients = isinstance(settings, Training)
    whole_origins = forecaster.whole_origins or (gradients and settings.whole_origins)
    windows = Windows(inputs, origins, whole_origins)
    if not len(windows):
        raise TrainingError(f"No series has {card.design.history} rows of history to fit on.")
    predictor.to(inputs.device)
    seed = card.seed + (0 if valid else origins.stop)  # each night's refit draws other windows
    with torch.random.fork_rng(devices=[] if inputs.device.type == "cpu" else None):
        torch.manual_seed(seed + 1)
        if gradients:
            if not predictor.prices and not options.get("only"):
                predictor.weights.zero_()  # solved afresh below, for the new weights
            if not options.get("only"):
                predictor.regress_on_factors(windows)
                model.solve(windows, valid)
            settings = settings.model_copy(update=changes)
            history = train(predictor, windows, valid, settings, seed + 2, **options)
        else:
            with torch.no_grad():
                model.solve(windows, valid)
        if not gradients or not (predictor.prices or options.get("only")):
            predictor.solve(windows)
        if predictor.scored and valid is not None:
            predictor.size(valid)
    _record(forecaster, inputs, origins, history)
    return history


def _record(forecaster: Forecaster, inputs: Inputs, origins: range, history: History) -> None:
    card = forecaster.card
    card.steps = history.steps
    card.fitted_through = _later(card.fitted_through, inputs, origins)
    _mark_seen(forecaster, inputs, origins)


def _mark_seen(forecaster: Forecaster, inputs: Inputs, origins: Origins) -> None:
    forecaster.card.trained_through = _later(forecaster.card.trained_through, inputs, origins)


def _later(before: Any, inputs: Inputs, origins: Origins) -> pd.Timestamp:
    last_target = inputs.times[origins[-1] + inputs.design.horizon]
    return max(pd.Timestamp(before), last_target) if before else last_target
