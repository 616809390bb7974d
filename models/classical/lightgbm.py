"""Boosted trees. On prices they score each day ahead; on series they give a step's median.

Ke et al., "LightGBM: A Highly Efficient Gradient Boosting Decision Tree", NeurIPS 2017.
"""

import json
import math
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from cyclecast.models.errors import TrainingError
from cyclecast.models.layers.trees import tree_threads
from cyclecast.models.model import Batch, Model, Settings, Task
from cyclecast.models.targets.prices.labelled import Labelled
from cyclecast.models.targets.series.steps import StepRows, layout_of, rows_to_read
from cyclecast.models.windows.samples import Windows

# One booster each for the mean of the days before a trade, of those held, and of all later ones.
# The others get a share of the held days' trees, and longer steps to match.
OTHER_DAYS = 0.2
FULL_ROWS = 400_000  # fewer rows support fewer trees
ON_SERIES = {"trees": 250, "leaves": 31, "rate": 0.1, "leaf_rows": 50, "max_rows": 60_000}
LINEAR_PENALTY = 0.1


class LightgbmSettings(Settings):
    trees: int = Field(200, ge=1)
    leaves: int = Field(63, ge=2)
    rate: float = Field(0.05, gt=0, le=1)
    leaf_rows: int = Field(500, ge=1)  # the fewest in a leaf
    factor_share: float = Field(0.25, gt=0, le=1)  # that a tree sees
    random_splits: bool = True  # one random threshold for each factor, which resists noise
    max_rows: int = Field(1_000_000, ge=1)


class _Trees(Model):
    Settings = LightgbmSettings
    baseline = direct = True

    def __init__(self, task: Task, settings: LightgbmSettings) -> None:
        super().__init__(task, settings)
        self.boosters: list[Any] = []

    def _params(self, rows: int) -> dict[str, Any]:
        return {
            "num_leaves": self.settings.leaves,
            "min_data_in_leaf": min(self.settings.leaf_rows, max(rows // 20, 1)),
            "feature_fraction": self.settings.factor_share,
            "extra_trees": self.settings.random_splits,
            "bin_construct_sample_cnt": 20_000,
            "seed": self.task.seed,
            "num_threads": tree_threads(),
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }

    def get_extra_state(self) -> Tensor:
        """The trees in LightGBM's own text format, as bytes."""
        text = json.dumps([booster.model_to_string() for booster in self.boosters])
        return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        texts = json.loads(state.cpu().numpy().tobytes())
        self.boosters = [_library().Booster(model_str=text) for text in texts]


class FactorTrees(_Trees):
    kinds, scores_days = ("prices",), True

    @classmethod
    def rows_read(cls, task: Task) -> int:
        return 2  # the shortest window, since the factors sum up the past

    def forward(self, batch: Batch) -> Tensor:
        factors = batch.factors.flatten(0, 1).cpu().numpy()
        scores = np.zeros((len(factors), self.task.horizon), np.float32)
        for steps, booster in zip(self._days(), self.boosters, strict=False):
            scores[:, steps] = booster.predict(factors, num_threads=1)[:, None]
        return torch.from_numpy(scores).to(batch.past.device).unflatten(0, batch.past.shape[:2])

    def solve(self, train: Windows, valid: Windows | None) -> None:
        solved = train.inputs.solved
        key = self.settings, self.task.seed, train.rows.unique().cpu().numpy().tobytes()
        self.boosters = solved[key] = solved.get(key) or self._boost(train)

    def _days(self) -> list[slice]:
        edges = sorted({0, *self.task.held, self.task.horizon})
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def _boost(self, train: Windows) -> list[Any]:
        lightgbm, settings = _library(), self.settings
        factors, labels, weights = Labelled(train).table(settings.max_rows, self.task.seed)
        support = min(math.sqrt(len(factors) / FULL_ROWS), 1.0)
        params = self._params(len(factors)) | {"lambda_l2": 100, "max_bin": 31}
        rows = lightgbm.Dataset(factors, weight=weights / weights.mean(), params=params)
        boosters = []
        for steps in self._days():
            share = 1.0 if steps.start == self.task.held[0] else OTHER_DAYS
            rows.set_label(labels[:, steps].mean(axis=1))
            rate = {"learning_rate": min(settings.rate / math.sqrt(share), 1.0)}
            trees = math.ceil(share * support * settings.trees)
            boosters.append(lightgbm.train(params | rate, rows, trees))
        return boosters


class StepTrees(_Trees):
    """They correct a ridge regression, which can go beyond the values that training had."""

    kinds = ("series",)
    reads_steps = reads_gaps = True
    linear: Tensor

    def __init__(self, task: Task, settings: LightgbmSettings) -> None:
        super().__init__(task, settings)
        self.register_buffer("linear", torch.zeros(sum(layout_of(task)) + 1))

    @classmethod
    def rows_read(cls, task: Task) -> int:
        return rows_to_read(task)

    @classmethod
    def preset(cls, name: str, task: Task) -> dict[str, Any] | None:
        return ON_SERIES if name == "default" else None

    def forward(self, batch: Batch) -> Tensor:
        rows = self._with_guess(batch.factors.flatten(0, 2))
        corrections = (each.predict(rows.cpu().numpy(), num_threads=1) for each in self.boosters)
        median = rows[:, -1] + rows.new_tensor(sum(corrections))
        return median.unflatten(0, batch.factors.shape[:3])

    def solve(self, train: Windows, valid: Windows | None) -> None:
        lightgbm, settings, table = _library(), self.settings, StepRows(train, self.task).table
        rows, outcomes = table.rows[: settings.max_rows], table.outcomes[: settings.max_rows]
        x = functional.pad(rows.nan_to_num(), (0, 1), value=1.0)
        gram = (x.T @ x).double() + LINEAR_PENALTY * len(x) * torch.eye(x.shape[1], device=x.device)
        self.linear.copy_(torch.linalg.solve(gram, (x.T @ outcomes).double()))
        cells = self._with_guess(rows).cpu().numpy()
        params = self._params(len(rows)) | {
            "objective": "l1",
            "learning_rate": settings.rate,
            "max_bin": 63,
        }
        left = lightgbm.Dataset(cells, outcomes.cpu().numpy() - cells[:, -1], params=params)
        trees = math.ceil(settings.trees * min(math.sqrt(len(rows) / settings.max_rows), 1.0))
        self.boosters = [lightgbm.train(params, left, trees)]

    def _with_guess(self, rows: Tensor) -> Tensor:
        guess = rows.nan_to_num() @ self.linear[:-1] + self.linear[-1]
        return torch.cat([rows, guess[:, None]], dim=1)


def _library() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise TrainingError(
            f"LightGBM could not be loaded; on macOS, run `brew install libomp`. ({error})"
        ) from None
    tree_threads()  # before anything of LightGBM's can start a thread
    return lightgbm
