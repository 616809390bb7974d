"""A small LSTM that reads each series alone. A linear map of its last state gives the horizon.

Hochreiter and Schmidhuber, "Long Short-Term Memory", Neural Computation 9(8), 1997.
"""

from typing import Any

from pydantic import Field
from torch import Tensor, nn

from cyclecast.models.layers.basic import Norm, normalise
from cyclecast.models.layers.presets import ON_PRICES, STANDARD_TRAINING, pick_preset
from cyclecast.models.model import Batch, Loss, Model, Task, Training

PAPER = STANDARD_TRAINING | {"width": 128, "layers": 2, "norm": "none"}


class LstmSettings(Training):
    width: int = Field(32, ge=1)
    layers: int = Field(1, ge=1)
    norm: Norm = "window"
    rate: float = Field(1e-2, gt=0)
    clip: float | None = Field(1.0, gt=0)
    loss: Loss = "mae"


class Lstm(Model):
    Settings = LstmSettings
    baseline = True

    def __init__(self, task: Task, settings: LstmSettings) -> None:
        super().__init__(task, settings)
        self.lstm = nn.LSTM(1, settings.width, settings.layers, batch_first=True)
        self.projection = nn.Linear(settings.width, task.horizon)

    @classmethod
    def preset(cls, name: str, task: Task) -> dict[str, Any] | None:
        return pick_preset(name, task, paper=PAPER, on_prices=ON_PRICES)

    def forward(self, batch: Batch) -> Tensor:
        past, restore = normalise(batch.past, self.settings.norm)
        _, (state, _) = self.lstm(past.flatten(0, 1)[..., None])  # [layers, B·C, d]
        return restore(self.projection(state[-1]).unflatten(0, past.shape[:2]))

    def head(self) -> nn.Module:
        return self.projection
