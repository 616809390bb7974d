"""A small perceptron beside a linear map.

On prices it reads the factors. On series it reads the window less the channel's periodic
profile, and is told the channel and the phase.
"""

import math
from collections.abc import Mapping
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from cyclecast.models.data.panel import Kind
from cyclecast.models.layers.basic import Dropout, normalise
from cyclecast.models.layers.presets import STANDARD_TRAINING, pick_preset, steps_for
from cyclecast.models.layers.season import UsualShape
from cyclecast.models.model import Batch, Model, Task, Training
from cyclecast.models.windows.batch import by_channel
from cyclecast.models.windows.samples import Windows

LINEAR_SCALE = 0.1  # slows the linear map, whose inputs are many and alike
HARMONICS = 2  # of the cycle, that tell the phase
ON_PRICES = {
    "steps": 2_000,
    "epochs": 3,
    "batch_size": 512,
    "weight_decay": 1.5,
    "checks": 1,
    "full_refits": True,
}
# Of more series, each is drawn too seldom to learn its own weights, which every step must update.
MOST_IDENTITIES = 5_000


class MlpSettings(Training):
    width: int = Field(128, ge=2)
    dropout: float = Field(0.0, ge=0, lt=1)
    profile: bool = True  # on series
    mirror: bool = False  # on series: train on windows of either sign
    identities: bool = True  # on series, weights of each one's own
    rate: float = Field(2e-3, gt=0)
    keep: Literal["best", "last"] = "last"


class _Mlp(Model):
    Settings = MlpSettings
    baseline = True

    def __init__(self, task: Task, settings: MlpSettings, inputs: int) -> None:
        super().__init__(task, settings)
        width = settings.width
        self.embed = nn.Linear(inputs, width)
        self.hidden = nn.Sequential(
            nn.ReLU(), Dropout(settings.dropout), nn.Linear(width, width // 2), nn.ReLU()
        )
        self.projection = nn.Linear(width // 2, task.horizon)
        self.linear = nn.Linear(inputs, task.horizon, bias=False)
        for weight in (*self.projection.parameters(), self.linear.weight):
            nn.init.zeros_(weight)

    @classmethod
    def preset(cls, name: str, task: Task) -> dict[str, Any] | None:
        on_series = {"batch_size": 128, "rate": 3e-3, "dropout": 0.1, "loss": "mae", "checks": 1}
        on_series["steps"] = steps_for(task, task.channels, 3_000)
        on_series["identities"] = task.channels <= MOST_IDENTITIES
        return pick_preset(name, task, STANDARD_TRAINING, ON_PRICES, on_series)

    def head(self) -> nn.Module:
        return self.projection

    def _map(self, x: Tensor, identity: Tensor | float = 0.0) -> Tensor:
        hidden = self.hidden(self.embed(x) + identity)
        return self.projection(hidden) + LINEAR_SCALE * self.linear(x)


class FactorMlp(_Mlp):
    direct = scores_days = True

    def __init__(self, task: Task, settings: MlpSettings) -> None:
        super().__init__(task, settings, task.factors)

    @classmethod
    def suits(cls, kind: Kind, settings: Mapping[str, Any]) -> bool:
        return kind == "prices" and settings.get("factors", True)

    @classmethod
    def rows_read(cls, task: Task) -> int:
        return 2  # the shortest window, since the factors sum up the past

    def forward(self, batch: Batch) -> Tensor:
        return self._map(batch.factors)


class WindowMlp(_Mlp):
    def __init__(self, task: Task, settings: MlpSettings) -> None:
        super().__init__(task, settings, task.lookback)
        series = task.kind == "series"
        self.profile = UsualShape(task) if series and settings.profile else None
        shape = task.channels, (1 + 2 * HARMONICS) * settings.width
        self.identities = (
            nn.Parameter(torch.zeros(shape)) if series and settings.identities else None
        )

    @classmethod
    def suits(cls, kind: Kind, settings: Mapping[str, Any]) -> bool:
        return not FactorMlp.suits(kind, settings)

    def forward(self, batch: Batch) -> Tensor:
        past, after = self.profile(batch) if self.profile else (batch.past, 0.0)
        past, restore = normalise(past, "window", self.training and self.settings.mirror)
        return restore(self._map(past, self._identity(batch))) + after

    def solve(self, train: Windows, valid: Windows | None) -> None:
        if self.profile:
            self.profile.fit(train)

    def _identity(self, batch: Batch) -> Tensor | float:
        """[B, C, width]: each channel's own smooth function of the first step's phase."""
        if self.identities is None:
            return 0.0
        turn = batch.ticks[:, self.task.lookback, None] % self.task.period / self.task.period
        angles = 2 * math.pi * turn * torch.arange(1, HARMONICS + 1, device=turn.device)
        waves = torch.cat([torch.ones_like(turn), angles.sin(), angles.cos()], dim=1)
        own = by_channel(self.identities, batch.channel).unflatten(2, (waves.shape[1], -1))
        return (own * waves[:, None, :, None]).sum(dim=2)
