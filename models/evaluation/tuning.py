"""A seeded search of one model's settings. It reads the training and validation rows only."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import TPESampler

from cyclecast.models.data.panel import Kind
from cyclecast.models.data.split import Split
from cyclecast.models.errors import TrainingError, UserError
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.registry import find_model
from cyclecast.models.targets.target import Scores
from cyclecast.models.training.loop import History
from cyclecast.models.training.workers import HERE, Workers
from cyclecast.models.windows.inputs import Inputs

RANDOM_TRIALS = 8  # before the sampler starts to follow the results
AT_ONCE = 4  # chosen before the last ones' results are known, on a cluster or not, so both agree

# A model is searched over those of these settings that it has.
RANGES: dict[str, BaseDistribution] = {
    "steps": IntDistribution(100, 2_000, log=True),
    "rate": FloatDistribution(2e-4, 2e-2, log=True),
    "weight_decay": FloatDistribution(1e-3, 10.0, log=True),
    "dropout": FloatDistribution(0.0, 0.5),
    "loss": CategoricalDistribution(["mse", "mae", "huber"]),
    "width": CategoricalDistribution([16, 32, 64, 128]),
    "penalty": FloatDistribution(1e-4, 100.0, log=True),
}
TREE_RANGES: dict[str, BaseDistribution] = {
    "trees": IntDistribution(50, 600, log=True),
    "rate": FloatDistribution(0.01, 0.2, log=True),
    "leaves": IntDistribution(7, 127, log=True),
    "leaf_rows": IntDistribution(50, 2_000, log=True),
}


@dataclass
class Trial:
    number: int
    changes: dict[str, Any]  # to the default preset
    loss: float = math.nan  # the validation loss that picks the champion
    seconds: float = 0.0
    error: str = ""
    scores: Scores = field(default_factory=dict)
    history: History | None = None


def search_space(reference: str, kind: Kind) -> dict[str, BaseDistribution]:
    names = find_model(reference, kind).Settings.model_fields
    ranges = TREE_RANGES if reference == "lightgbm" else RANGES
    return {name: values for name, values in ranges.items() if name in names}


def search(
    reference: str,
    inputs: Inputs,
    split: Split,
    seed: int,
    given: dict[str, Any],
    trials: int,
    workers: Workers = HERE,
) -> Iterator[Trial]:
    """The preset, then the user's `given` values, then Optuna's.

    Those of `given` that are not searched hold in every trial.
    """
    space = search_space(reference, inputs.design.kind)
    fixed = {name: value for name, value in given.items() if name not in space}
    own = {name: value for name, value in given.items() if name in space}
    Forecaster.build(reference, inputs.design, seed, given)  # a user's mistake ends the search

    def start(trial: Trial) -> Callable[[], Trial]:
        try:
            forecaster = Forecaster.build(reference, inputs.design, seed, fixed | trial.changes)
        except UserError as error:
            return partial(replace, trial, error=str(error))
        return workers.submit(_run, inputs, forecaster, trial, split)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed, constant_liar=True)
    study = optuna.create_study(sampler=sampler, direction="minimize")
    starts = [{}, own] if own else [{}]
    started: deque[tuple[optuna.Trial | None, Callable[[], Trial]]] = deque()
    for number in range(trials + AT_ONCE):
        if number >= AT_ONCE:
            asked, job = started.popleft()
            trial = job()
            if asked:
                study.tell(asked, math.inf if trial.error else trial.loss)  # so it steers away
            yield trial
        if number < trials:
            asked = study.ask(space) if number >= len(starts) else None
            chosen = {k: _rounded(v) for k, v in asked.params.items()} if asked else starts[number]
            started.append((asked, start(Trial(number, chosen))))


def _run(inputs: Inputs, forecaster: Forecaster, trial: Trial, split: Split) -> Trial:
    started = time.perf_counter()
    try:
        trial.history = forecaster.fit(inputs, split)
        trial.scores = forecaster.score(inputs, split.valid)
        trial.loss = forecaster.target.selection_loss(trial.scores)
    except (TrainingError, UserError) as error:
        trial.error = str(error)
    trial.seconds = time.perf_counter() - started
    return trial


def _rounded(value: Any) -> Any:
    """Three digits: the winner is written to a file that people read."""
    return float(f"{value:.3g}") if isinstance(value, float) else value
