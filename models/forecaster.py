"""A model with its transforms and calibration: the one path from rows to a forecast."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from cyclecast.models.data.design import Design
from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.data.panel import Panel
from cyclecast.models.data.split import Split
from cyclecast.models.errors import TrainingError, UserError
from cyclecast.models.features.covariates import require_known
from cyclecast.models.intervals.calibration import Calibration
from cyclecast.models.intervals.tracker import Tracker
from cyclecast.models.model import Batch, Model, Task
from cyclecast.models.registry import find_model, model_name, resolve_settings, source_of
from cyclecast.models.saving.card import Card
from cyclecast.models.saving.files import Saved
from cyclecast.models.targets.kinds import encode, target_of
from cyclecast.models.targets.target import ErrorScale, Scores
from cyclecast.models.training import fitting
from cyclecast.models.training.loop import History, OnStep
from cyclecast.models.training.passes import forward_all
from cyclecast.models.training.workers import HERE, Workers
from cyclecast.models.windows.inputs import Inputs
from cyclecast.models.windows.samples import Origins, Windows

CELLS_PER_BLOCK = 500_000  # forecasts held in memory at once
CALIBRATION_ERRORS = 2_000_000
PROBE_START, PROBE_NUMBERS, PROBE_TOLERANCE = pd.Timestamp("2010-01-04"), 64, 1e-3


class Forecaster:
    def __init__(self, card: Card, model: type[Model] | None = None) -> None:
        """An untrained one. An ensemble has `members` instead of a model."""
        self.card, self.design, self.target = card, card.design, target_of(card.design)
        self.calibration: Calibration | None = None
        self.members: list[Forecaster] = []
        if model:
            self.predictor = fitting.untrained(card, model)
            self.model = self.predictor.model

    @staticmethod
    def build(
        reference: str,
        design: Design,
        seed: int = 0,
        settings: dict[str, Any] | None = None,
        lookback: int | None = None,
    ) -> "Forecaster":
        found, lookback = find_model(reference, design.kind, settings), lookback or design.lookback
        task = Task.of(design, found.layout, seed, lookback)
        resolved = resolve_settings(reference, task, settings or {}).model_dump(mode="json")
        name = model_name(reference)
        return _new(
            Card(model=name, settings=resolved, seed=seed, lookback=lookback, design=design), found
        )

    @property
    def name(self) -> str:
        return self.card.model

    @property
    def source(self) -> bytes | None:
        """The file of a user's own model."""
        return source_of(type(self.model))

    @property
    def parameters(self) -> int:
        return sum(weight.numel() for weight in self.model.parameters())

    @property
    def whole_origins(self) -> bool:
        """Whether a series' forecast reads the other series at its origin."""
        layout = self.model.layout
        return layout == "tokens" or (layout == "joint" and bool(self.target.channels))

    @property
    def reads_factors(self) -> bool:
        return self.predictor.reads_factors

    @property
    def has_last_layer(self) -> bool:
        return self.predictor.by_gradient and bool(self.predictor.last_layer())

    @property
    def min_universe(self) -> int:
        """The fewest series that an origin needs."""
        crowd = self.whole_origins or (self.reads_factors and self.target.ranked)
        return max(self.design.universe // 4, 1) if crowd else 1

    # Forecasting

    def predict(
        self,
        data: pd.DataFrame | Panel | Inputs,
        origins: Origins | None = None,
        calibration: Calibration | None = None,
    ) -> pd.DataFrame:
        """Dated forecasts with intervals, from the given origins or else from the last row.

        A DataFrame holds rows of `series_id, ts, value`, covariates among them by their names.
        On prices it also needs the columns in `design.bars`, as the `clean` table has them.
        The intervals come from `calibration`, or else from the state that it was saved with.
        """
        inputs = self.inputs_from(data)
        origins = [len(inputs.panel.times) - 1] if origins is None else origins
        blocks = (self._bounded(each, inputs, calibration) for each in self.blocks(inputs, origins))
        return pd.concat([block.rows() for block in blocks], ignore_index=True)

    def predict_each(
        self, requests: Sequence[Inputs], calibration: Calibration | None = None
    ) -> list[Forecasts | UserError | TrainingError]:
        """What `predict` makes of each one's last row, or its error, in shared passes."""
        answers: dict[int, Forecasts | UserError | TrainingError] = {}
        jobs = {}
        for index, inputs in enumerate(requests):
            try:
                jobs[index] = inputs, self._checked(inputs, [len(inputs.panel.times) - 1])
            except UserError as error:
                answers[index] = error
        for (index, job), output in zip(jobs.items(), self._outputs([*jobs.values()]), strict=True):
            try:
                answers[index] = self._bounded(self._in_units(*job, output), job[0], calibration)
            except TrainingError as error:
                answers[index] = error
        return [answers[index] for index in range(len(requests))]

    def inputs_from(self, data: pd.DataFrame | Panel | Inputs) -> Inputs:
        design = self.design
        if isinstance(data, pd.DataFrame):
            data = Panel.from_rows(
                data, design.kind, design.timeline, design.past.names, design.known.names
            )
        return data if isinstance(data, Inputs) else encode(design, data)

    def usable(self, inputs: Inputs, origins: Origins) -> np.ndarray:
        """The origins at which enough series have the history that a forecast needs."""
        rows = np.asarray(origins, dtype=np.int64)
        return rows[inputs.ready[rows].sum(axis=1) >= self.min_universe]

    def blocks(self, inputs: Inputs, origins: Origins) -> Iterator[Forecasts]:
        """Forecasts from the usable origins, a bounded number at a time."""
        rows = self._checked(inputs, origins)
        size = max(CELLS_PER_BLOCK // (len(inputs.series) * self.design.horizon), 1)
        for start in range(0, len(rows), size):
            job = inputs, rows[start : start + size]
            yield self._in_units(*job, *self._outputs([job]))

    def scaled(self, batch: Batch) -> Tensor:
        """[B, C, H]: the forecast, before it is decoded."""
        return self.predictor.on(batch.past.device)(batch.latest(self.card.lookback))

    def error_scale(self, inputs: Inputs) -> ErrorScale:
        return self.target.error_scale(inputs, self.reads_factors and self.target.ranked)

    def tracker(self, inputs: Inputs, state: Calibration) -> Tracker:
        return Tracker(state, inputs, self.error_scale(inputs))

    # Fitting

    def fit(
        self,
        inputs: Inputs,
        split: Split,
        on_step: OnStep | None = None,
        fitted: Iterable["Forecaster"] = (),
        workers: Workers = HERE,
    ) -> History:
        """Fit in place on the training origins, stopping early on the validation ones.

        `fitted` were fitted on the same rows: an ensemble copies any that is one of its members,
        and has `workers` fit the others.
        """
        history = self._fit(inputs, split.train, split.valid, {}, on_step=on_step)
        self._mark_seen(inputs, split.valid)
        return history

    def refit(
        self,
        inputs: Inputs,
        origins: range,
        on_step: OnStep | None = None,
        effort: float = 1.0,
        deadline: float = math.inf,
    ) -> tuple[Self, History]:
        """A copy, trained further on `origins` for a fixed number of steps."""
        child = deepcopy(self)
        changes = fitting.warm_changes(self.model.settings, self.card.steps, effort)
        return child, child._fit(inputs, origins, None, changes, on_step=on_step, deadline=deadline)

    def retrain(
        self, inputs: Inputs, origins: range, on_step: OnStep | None = None
    ) -> tuple[Self, History]:
        """A copy with fresh weights, given the whole budget."""
        if not self.predictor.by_gradient:  # it is solved from nothing every time
            return self.refit(inputs, origins)
        child = type(self)(self.card.model_copy(), type(self.model))
        child.calibration = self.calibration
        child.predictor.inherit(self.predictor)
        changes = {"steps": self.model.settings.steps or self.card.steps}
        return child, child._fit(inputs, origins, None, changes, on_step=on_step)

    def recalibrate(
        self, inputs: Inputs, origins: range, on_step: OnStep | None = None
    ) -> tuple[Self, History]:
        """A copy with only its last layer tuned, on the latest of `origins`."""
        child = deepcopy(self)
        if not self.has_last_layer:
            return child, History()
        recent, changes = fitting.recent(origins, self.design), fitting.RECALIBRATION
        return child, child._fit(inputs, recent, None, changes, last_layer=True, on_step=on_step)

    def hold_out(
        self, inputs: Inputs, rival: "Forecaster | None" = None, short: bool = False
    ) -> tuple[range, range]:
        """Origins to refit on, and recent ones on which neither it nor `rival` was fitted."""
        fitted = [each.card.fitted_through for each in (self, rival or self)]
        return fitting.hold_out(inputs.panel.times, self.design.horizon, fitted, short)

    def score(self, inputs: Inputs, origins: Origins) -> Scores:
        return self.target.summarise(map(self.target.by_origin, self.blocks(inputs, origins)))

    def selection_loss(self, scores: Scores) -> float:
        """Its loss on validation, as the choice of a champion counts it."""
        return self.target.selection_loss(scores)

    def calibrate(self, inputs: Inputs, origins: Origins) -> Scores:
        """Set the intervals from the errors at held-out origins, and return the scores there.

        A calibration that it has inherited is carried on through those errors instead.
        """
        inherited, scale, horizon = self.calibration, self.error_scale(inputs), self.design.horizon
        complete = inherited is not None and np.isfinite(inherited.offsets).all()
        tracker = self.tracker(inputs, inherited) if inherited and complete else None
        keep = CALIBRATION_ERRORS / (len(origins) * len(inputs.series) * horizon)
        rng, parts, errors, end = np.random.default_rng(0), [], [], origins[-1] + horizon
        for block in self.blocks(inputs, origins):
            parts.append(self.target.by_origin(block))
            if tracker:
                tracker.follow(block)
            else:
                errors.append(scale.errors(block)[rng.random(len(block.origins)) < keep])
        if tracker:
            tracker.advance(end)
            self.calibration = tracker.state
        else:
            offsets = scale.offsets(np.concatenate(errors))
            self.calibration = Calibration.start(offsets, inputs.times[end])
        self._mark_seen(inputs, origins)
        return self.target.summarise(parts)

    # Saving

    def save(self, folder: Path) -> None:
        self.card.probe = self._answer_probe().tolist()
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self._files().items():
            (folder / name).write_bytes(content)

    @staticmethod
    def load(folder: Path) -> "Forecaster":
        wanted = (
            file for file in folder.iterdir() if file.suffix in (".json", ".safetensors", ".py")
        )
        return _from_files({file.name: file.read_bytes() for file in wanted})

    def why_outdated(self) -> str:
        """Why a loaded version must be trained anew, or nothing if it need not be."""
        if self.card.flaw or not self.card.probe:
            return self.card.flaw
        try:
            saved, answer = np.array(self.card.probe), self._answer_probe()
        except (UserError, TrainingError) as error:
            return f"it no longer runs: {error}"
        tolerance = PROBE_TOLERANCE * np.abs(saved).mean() + 1e-7
        same = saved.shape == answer.shape and np.allclose(saved, answer, 0, tolerance)
        return (
            ""
            if same
            else "the installed code no longer gives the forecasts that it was saved with"
        )

    def __reduce__(self) -> tuple[Callable[..., "Forecaster"], tuple[dict[str, bytes]]]:
        """It is copied, and sent to workers, as its files. They hold a user's own model too."""
        return _from_files, (self._files(),)

    def _files(self) -> dict[str, bytes]:
        tensors = self._tensors() | (self.calibration.tensors() if self.calibration else {})
        return Saved(self.card, tensors, self.source).files()

    def _tensors(self) -> dict[str, Tensor]:
        return dict(self.predictor.state_dict())

    def _restore(self, tensors: dict[str, Tensor], prefix: str = "") -> None:
        self.predictor.load_state_dict({name: tensors[prefix + name] for name in self._tensors()})

    def _answer_probe(self) -> np.ndarray:
        """Some of its scaled forecasts of a few made-up series."""
        design = self.design
        times = design.timeline.following(PROBE_START, design.history + design.horizon).as_unit(
            "us"
        )
        inputs = self.target.encode(self.target.probe(times, self.whole_origins))
        [output] = self._outputs([(inputs, np.array([design.history - 1]))])
        answer = np.nan_to_num(output[:, inputs.ready[design.history - 1]].ravel())
        return answer[:: max(len(answer) // PROBE_NUMBERS, 1)]

    # The steps of the above

    def _windows(self, inputs: Inputs, origins: Origins, whole_origins: bool = False) -> Windows:
        return Windows(inputs, origins, whole_origins or self.whole_origins, self.card.lookback)

    def _fit(
        self, inputs: Inputs, origins: range, valid: range | None, changes: dict, **options: Any
    ) -> History:
        # A joint model has settled what a sample is: on prices, one stock.
        asked = (
            getattr(self.model.settings, "whole_origins", False) and self.model.layout != "joint"
        )
        train = self._windows(inputs, origins, asked)
        held_out = None if valid is None else self._windows(inputs, valid)
        seed = self.card.seed + (0 if valid else origins.stop)  # each refit draws other windows
        history = fitting.fit_predictor(self.predictor, train, held_out, seed, changes, **options)
        self._mark_fitted(inputs, origins, history)
        return history

    def _mark_fitted(self, inputs: Inputs, origins: range, history: History) -> None:
        self.card.steps = history.steps
        self.card.fitted_through = _later(self.card.fitted_through, inputs, origins)
        self._mark_seen(inputs, origins)

    def _mark_seen(self, inputs: Inputs, origins: Origins) -> None:
        self.card.trained_through = _later(self.card.trained_through, inputs, origins)

    def _outputs(self, jobs: list[tuple[Inputs, np.ndarray]]) -> list[np.ndarray]:
        return forward_all(self.scaled, [(self._windows(*job), job[1]) for job in jobs])

    def _in_units(self, inputs: Inputs, rows: np.ndarray, output: np.ndarray) -> Forecasts:
        ready = inputs.ready[rows]
        if not np.isfinite(output[ready]).all():
            raise TrainingError(f"{self.name} forecast a value that is not finite.")
        output[~ready] = np.nan
        ahead, times = (
            rows[:, None] + np.arange(1, self.design.horizon + 1),
            inputs.times.to_numpy(),
        )
        forecast, actual = inputs.decode(rows, output), inputs.values[ahead].transpose(0, 2, 1)
        return Forecasts(
            inputs.series, times[rows], times[ahead], inputs.last[rows], forecast, actual
        )

    def _bounded(self, block: Forecasts, inputs: Inputs, given: Calibration | None) -> Forecasts:
        state = given or self.calibration
        return state.apply(block, self.error_scale(inputs)) if state else block

    def _checked(self, inputs: Inputs, origins: Origins) -> np.ndarray:
        """The usable origins. Rows that can give no forecast are refused with the cause."""
        design, usable = self.design, self.usable(inputs, origins)
        self.target.require_inputs(inputs.panel, self.name, self.whole_origins, self.reads_factors)
        if not len(usable):
            found = inputs.ready[np.asarray(origins, dtype=int)].sum(axis=1).max(initial=0)
            raise UserError(
                f"{self.name} needs at least {self.min_universe} series with {design.history} rows "
                f"up to the origin ({design.lookback} of look-back and {design.warmup} of "
                f"warm-up), and got {found}."
            )
        require_known(inputs.panel.known, design, inputs.times[usable.max() + design.horizon])
        return usable


def _new(card: Card, found: Any) -> Forecaster:
    return found(card) if issubclass(found, Forecaster) else Forecaster(card, found)


def _from_files(files: dict[str, bytes]) -> Forecaster:
    saved = Saved.from_files(files)
    card = saved.card
    forecaster = _new(card, find_model(card.model, card.design.kind, card.settings, saved.source))
    forecaster.calibration = Calibration.pop_from(saved.tensors)
    forecaster._restore(saved.tensors)
    return forecaster


def _later(before: Any, inputs: Inputs, origins: Origins) -> pd.Timestamp:
    last_target = inputs.times[origins[-1] + inputs.design.horizon]
    return max(pd.Timestamp(before), last_target) if before else last_target
