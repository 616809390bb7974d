"""Boosted trees on the price and volume factors. They score each day ahead.

Ke et al., "LightGBM: A Highly Efficient Gradient Boosting Decision Tree", NeurIPS 2017.
"""

import json
import math
from types import ModuleType
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from cyclecast.models.errors import TrainingError
from cyclecast.models.model import Batch, Model, Settings, Task
from cyclecast.models.targets.prices.labelled import Labelled
from cyclecast.models.windows.samples import Windows

# One booster each for the first day, the second, and the mean of all later ones. The second is
# the first that can be traded; the others get a share of its trees, and longer steps to match.
STEPS = (slice(0, 1), slice(1, 2), slice(2, None))
SHARES = (0.2, 1.0, 0.2)
FULL_ROWS = 400_000  # fewer rows support fewer trees


class LightgbmSettings(Settings):
    trees: int = Field(200, ge=1)
    leaves: int = Field(63, ge=2)
    rate: float = Field(0.05, gt=0, le=1)
    leaf_rows: int = Field(500, ge=1)  # the fewest in a leaf
    factor_share: float = Field(0.25, gt=0, le=1)  # that a tree sees
    random_splits: bool = True  # one random threshold for each factor, which resists noise
    max_rows: int = Field(1_000_000, ge=1)


class Lightgbm(Model):
    Settings = LightgbmSettings
    baseline = True
    kinds, direct, scores_days = ("prices",), True, True

    def __init__(self, task: Task, settings: LightgbmSettings) -> None:
        super().__init__(task, settings)
        self.boosters: list[Any] = []

    def forward(self, batch: Batch) -> Tensor:
        factors = batch.factors.flatten(0, 1).cpu().numpy()
        scores = np.zeros((len(factors), self.task.horizon), np.float32)
        for steps, booster in zip(STEPS, self.boosters, strict=False):
            scores[:, steps] = booster.predict(factors, num_threads=1)[:, None]
        return torch.from_numpy(scores).to(batch.past.device).unflatten(0, batch.past.shape[:2])

    def solve(self, train: Windows, valid: Windows | None) -> None:
        solved = train.inputs.solved
        key = self.settings, self.task.seed, train.rows.unique().cpu().numpy().tobytes()
        self.boosters = solved[key] = solved.get(key) or self._boost(train)

    def _boost(self, train: Windows) -> list[Any]:
        lightgbm, settings = _library(), self.settings
        factors, labels, weights = Labelled(train).table(settings.max_rows, self.task.seed)
        support = min(math.sqrt(len(factors) / FULL_ROWS), 1.0)
        params = {
            "num_leaves": settings.leaves,
            "min_data_in_leaf": min(settings.leaf_rows, max(len(factors) // 20, 1)),
            "feature_fraction": settings.factor_share,
            "extra_trees": settings.random_splits,
            "lambda_l2": 100,
            "max_bin": 31,
            "bin_construct_sample_cnt": 20_000,
            "seed": self.task.seed,
            "num_threads": torch.get_num_threads(),
            "deterministic": True,
            "force_col_wise": True,
            "verbose": -1,
        }
        rows = lightgbm.Dataset(factors, weight=weights / weights.mean(), params=params)
        boosters = []
        for steps, share in list(zip(STEPS, SHARES, strict=True))[: self.task.horizon]:
            rows.set_label(labels[:, steps].mean(axis=1))
            rate = {"learning_rate": min(settings.rate / math.sqrt(share), 1.0)}
            trees = math.ceil(share * support * settings.trees)
            boosters.append(lightgbm.train(params | rate, rows, trees))
        return boosters

    def get_extra_state(self) -> Tensor:
        """The trees in LightGBM's own text format, as bytes."""
        text = json.dumps([booster.model_to_string() for booster in self.boosters])
        return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        texts = json.loads(state.cpu().numpy().tobytes())
        self.boosters = [_library().Booster(model_str=text) for text in texts]


def _library() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise TrainingError(
            f"LightGBM could not be loaded; on macOS, run `brew install libomp`. ({error})"
        ) from None
    return lightgbm
