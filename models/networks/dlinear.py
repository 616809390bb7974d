"""DLinear: one linear map of the window's trend and one of its seasonal part.

Zeng, Chen, Zhang and Xu, "Are Transformers Effective for Time Series Forecasting?", AAAI 2023
(arXiv 2205.13504).
"""

from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from cyclecast.models.layers.basic import Decomposition, Norm, normalise
from cyclecast.models.layers.presets import ON_PRICES, STANDARD_TRAINING, pick_preset
from cyclecast.models.model import Batch, Loss, Model, Task, Training


class DLinearSettings(Training):
    moving_average: int = 25
    norm: Norm = "none"
    steps: int | None = Field(600, ge=1)
    epochs: int = Field(30, ge=1)
    batch_size: int = Field(128, ge=1)
    rate: float = Field(3e-3, gt=0)
    loss: Loss = "mae"
    keep: Literal["best", "last"] = "last"


class DLinear(Model):
    Settings = DLinearSettings
    baseline = True

    def __init__(self, task: Task, settings: DLinearSettings) -> None:
        super().__init__(task, settings)
        self.decompose = Decomposition(settings.moving_average)
        self.projection = nn.Linear(2 * task.lookback, task.horizon)  # both maps, side by side
        # It starts from the window's mean: a random start leaves noise that takes long to unlearn.
        nn.init.constant_(self.projection.weight, 1 / task.lookback)
        nn.init.zeros_(self.projection.bias)

    @classmethod
    def preset(cls, name: str, task: Task) -> dict[str, Any] | None:
        paper = STANDARD_TRAINING | {"norm": "none", "rate": 5e-3}
        return pick_preset(name, task, paper=paper, on_prices=ON_PRICES | {"weight_decay": 3.0})

    @classmethod
    def benchmark_lookback(cls, preset: str, horizon: int) -> int:
        return 336 if preset == "paper" else 96

    def forward(self, batch: Batch) -> Tensor:
        past, restore = normalise(batch.past, self.settings.norm)
        parts = self.decompose(past.transpose(1, 2))  # two of [B, L, C]
        return restore(self.projection(torch.cat(parts, dim=1).transpose(1, 2).contiguous()))

    def head(self) -> nn.Module:
        return self.projection
