"""A model with its transforms and calibration: the one path from rows to a forecast."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel, ConfigDict, NaiveDatetime
from safetensors.torch import load_file, save_file

from cyclecast.models.data.design import Design
from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.data.panel import Panel
from cyclecast.models.errors import TrainingError, UserError
from cyclecast.models.features.covariates import require_known
from cyclecast.models.features.factor_table import factor_names
from cyclecast.models.inputs import Inputs
from cyclecast.models.intervals import Calibration
from cyclecast.models.model import CALENDAR_FEATURES, Model, Task
from cyclecast.models.passes import forward_all
from cyclecast.models.predictor import Predictor
from cyclecast.models.registry import find_model, model_name, resolve_settings, source_of
from cyclecast.models.scores import ranks_stocks

FORMAT = 1
CELLS_PER_BLOCK = 500_000  # forecasts held in memory at once
Origins = Sequence[int] | np.ndarray  # rows of the panel


class Card(BaseModel):
    """All that a saved forecaster holds besides its tensors."""

    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    model: str
    settings: dict[str, Any]
    seed: int
    design: Design
    steps: int = 0  # of the latest fit
    fitted_through: NaiveDatetime | None = None  # the last target that moved a weight
    trained_through: NaiveDatetime | None = None  # the last row that it saw in any way


class Forecaster:
    def __init__(self, card: Card, model: type[Model]) -> None:
        """An untrained forecaster."""
        self.card, self.design = card, card.design
        task = _task(card.design, model.layout, card.seed)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(card.seed)
            self.model = model(task, model.Settings.model_validate(card.settings))
            self.model.assemble(card.design)
        self.predictor = Predictor(self.model, card.design).eval()
        self.calibration: Calibration | None = None

    @classmethod
    def build(
        cls, reference: str, design: Design, seed: int = 0, settings: dict[str, Any] | None = None
    ) -> Self:
        model = find_model(reference)
        task = _task(design, model.layout, seed)
        resolved = resolve_settings(reference, task, settings or {}).model_dump(mode="json")
        card = Card(model=model_name(reference), settings=resolved, seed=seed, design=design)
        return cls(card, model)

    @property
    def name(self) -> str:
        return self.card.model

    @property
    def whole_origins(self) -> bool:
        """Whether a series' forecast reads the other series at its origin."""
        layout = self.model.layout
        return layout == "tokens" or (layout == "joint" and self.design.kind == "series")

    @property
    def min_universe(self) -> int:
        """The fewest series that an origin needs."""
        return max(self.design.universe // 4, 1) if self.whole_origins or self.ranks else 1

    @cached_property
    def ranks(self) -> bool:
        """Whether it reads factors that are ranked among all the stocks of an origin."""
        return self.predictor.reads_factors and ranks_stocks(self.design)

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
        return data if isinstance(data, Inputs) else Inputs(design, data)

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

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        state = self.predictor.state_dict()
        tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in state.items()}
        if self.calibration:
            tensors |= self.calibration.tensors()
        save_file(tensors, folder / "weights.safetensors")
        (folder / "card.json").write_text(self.card.model_dump_json(indent=1), encoding="utf-8")
        if source := source_of(self.model):
            (folder / f"{self.name}.py").write_bytes(source)

    @classmethod
    def load(cls, folder: Path) -> Self:
        text = (folder / "card.json").read_text(encoding="utf-8")
        if (stored := _Header.model_validate_json(text).format) > FORMAT:
            raise UserError(f"This model has format {stored}, from a newer cyclecast. Upgrade it.")
        card = Card.model_validate_json(text)
        own_file = folder / f"{card.model}.py"
        forecaster = cls(card, find_model(str(own_file) if own_file.exists() else card.model))
        # Cloned, so that the file is not kept mapped and can be deleted.
        stored_tensors = load_file(folder / "weights.safetensors")
        tensors = {name: tensor.clone() for name, tensor in stored_tensors.items()}
        forecaster.calibration = Calibration.pop_from(tensors)
        forecaster.predictor.load_state_dict(tensors)
        return forecaster

    def _outputs(self, jobs: list[tuple[Inputs, np.ndarray]]) -> list[np.ndarray]:
        return forward_all(self.predictor, jobs, self.whole_origins)

    def _in_units(self, inputs: Inputs, rows: np.ndarray, output: np.ndarray) -> Forecasts:
        horizon, prices = self.design.horizon, self.design.kind == "prices"
        ready = inputs.ready[rows]
        if not np.isfinite(output[ready]).all():
            raise TrainingError(f"{self.name} forecast a value that is not finite.")
        output[~ready] = np.nan
        last, unit = inputs.last[rows], inputs.unit[rows][..., None] * inputs.growth
        forecast = inputs.base[rows][..., None] + output * unit
        if prices:
            forecast = np.maximum(forecast, 0.01 * last[..., None])
        ahead = rows[:, None] + np.arange(1, horizon + 1)
        times = inputs.times.to_numpy()
        actual = inputs.values[ahead].transpose(0, 2, 1)
        parts = inputs.series, times[rows], times[ahead], last, forecast, actual
        return Forecasts(self.design.kind, *parts, market_wide=self.ranks)

    def _bounded(self, block: Forecasts, inputs: Inputs, given: Calibration | None) -> Forecasts:
        state = given or self.calibration
        return state.apply(block, inputs) if state else block

    def _checked(self, inputs: Inputs, origins: Origins) -> np.ndarray:
        """The usable origins. Rows that can give no forecast are refused with the cause."""
        design, usable = self.design, self.usable(inputs, origins)
        if design.kind == "series":
            absent = [name for name in design.series.names if name not in inputs.panel.series]
            if absent and (self.whole_origins or len(absent) == len(design.series.names)):
                raise UserError(f"{self.name} needs rows of the series {', '.join(absent[:5])}.")
        missing = [name for name in design.bars if name not in inputs.panel.bars]
        if missing and self.predictor.reads_factors:
            raise UserError(
                f"{self.name} needs the columns {', '.join(missing)}, with prices adjusted like "
                "`value`. `cyclecast export NAME clean` writes such rows."
            )
        if not len(usable):
            found = inputs.ready[np.asarray(origins, dtype=int)].sum(axis=1).max(initial=0)
            raise UserError(
                f"{self.name} needs at least {self.min_universe} series with {design.history} rows "
                f"up to the origin ({design.lookback} of look-back and {design.warmup} of "
                f"warm-up), and got {found}."
            )
        require_known(inputs.panel.known, design, inputs.times[usable.max() + design.horizon])
        return usable


class _Header(BaseModel):
    format: int


def _task(design: Design, layout: str, seed: int) -> Task:
    one_stock_a_sample = design.kind == "prices" and layout == "joint"
    return Task(
        kind=design.kind,
        lookback=design.lookback,
        horizon=design.horizon,
        channels=1 if one_stock_a_sample else len(design.series.names),
        period=design.period,
        cycles=design.timeline.periods,
        marks=CALENDAR_FEATURES + len(design.known.names) + bool(design.events),
        factors=len(factor_names(design)),
        origins=design.origins,
        seed=seed,
    )
