"""Ridge regression in closed form, shared by all series.

On series it maps the window to the future after removing each channel's periodic profile and the
window's mean. On prices it maps the price and volume factors to a score for each day ahead.
"""

import torch
from pydantic import Field
from torch import Tensor

from cyclecast.models.layers.season import UsualShape
from cyclecast.models.model import Batch, Model, Settings, Task
from cyclecast.models.targets.prices.labelled import Labelled
from cyclecast.models.windows.samples import Windows

PENALTIES = (1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)  # times the inputs' variance
MOST_ROUNDS, SETTLED = 12, 0.01


class RidgeSettings(Settings):
    penalty: float | None = Field(None, gt=0)  # None picks one on validation
    max_windows: int = Field(100_000, ge=1)  # on series


class _Ridge(Model):
    Settings = RidgeSettings
    baseline = True
    weight: Tensor
    chosen_penalty: Tensor

    def __init__(self, task: Task, settings: RidgeSettings, inputs: int) -> None:
        super().__init__(task, settings)
        self.register_buffer("weight", torch.zeros(inputs, task.horizon))
        self.register_buffer("chosen_penalty", torch.tensor(settings.penalty or 1.0))

    def solve(self, train: Windows, valid: Windows | None) -> None:
        gram, moment = self._moments(train)
        spectrum, basis = torch.linalg.eigh(gram)
        variance = spectrum.mean().clamp(min=1e-12)

        def weights(penalty: float) -> Tensor:
            return basis @ (basis.T @ moment / (spectrum + penalty * variance)[:, None])

        if valid is not None and self.settings.penalty is None:
            valid_gram, valid_moment = self._moments(valid)

            def validation_error(penalty: float) -> float:  # less a constant
                weight = weights(penalty)
                return float((weight * (valid_gram @ weight - 2 * valid_moment)).sum())

            self.chosen_penalty.fill_(min(PENALTIES, key=validation_error))
        self.weight.copy_(weights(float(self.chosen_penalty)))

    def _moments(self, windows: Windows) -> tuple[Tensor, Tensor]:
        """XᵀX and XᵀY."""
        raise NotImplementedError


class FactorRidge(_Ridge):
    kinds, direct, scores_days = ("prices",), True, True

    def __init__(self, task: Task, settings: RidgeSettings) -> None:
        super().__init__(task, settings, task.factors)

    @classmethod
    def rows_read(cls, task: Task) -> int:
        return 2  # the shortest window, since the factors sum up the past

    def forward(self, batch: Batch) -> Tensor:
        return batch.factors @ self.weight

    def _moments(self, windows: Windows) -> tuple[Tensor, Tensor]:
        return Labelled(windows).moments()


class WindowRidge(_Ridge):
    kinds = ("series",)

    def __init__(self, task: Task, settings: RidgeSettings) -> None:
        super().__init__(task, settings, task.lookback)
        self.profile = UsualShape(task)
        self._filled = 0.0  # the share of the targets that were missing in the last round

    def forward(self, batch: Batch) -> Tensor:
        features, offset = self._features(batch)
        return offset + features @ self.weight

    def solve(self, train: Windows, valid: Windows | None) -> None:
        self.profile.fit(train)
        self.weight.zero_()
        for _ in range(MOST_ROUNDS):
            before, self._filled = self.weight.clone(), 0.0
            super().solve(train, valid)
            if self._filled * (self.weight - before).norm() <= SETTLED * self.weight.norm():
                break

    def _features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The regressors [B, C, L], and what is added back to the forecast."""
        plain, after = self.profile(batch)
        level = plain.mean(dim=-1, keepdim=True)
        return plain - level, after + level

    def _moments(self, windows: Windows) -> tuple[Tensor, Tensor]:
        """A missing target counts as what the last round forecasts, so rounds fit the others."""
        count = len(self.weight)
        gram = self.weight.new_zeros(count, count).double()
        moment, shares = torch.zeros_like(self.weight).double(), []
        for batch, target, mask in windows.passes(self.settings.max_windows):
            features, offset = self._features(batch)
            kept = mask.any(dim=-1)
            features, target, mask = features[kept], (target - offset)[kept], mask[kept]
            if not mask.all():
                target = torch.where(mask, target, features @ self.weight)
            gram += features.T @ features
            moment += features.T @ target
            shares.append(float((~mask).sum()) / max(mask.numel(), 1))
        self._filled = max(self._filled, sum(shares) / len(shares))
        return gram, moment
