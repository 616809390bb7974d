"""The head and the settings that both SEMixers share."""

import torch
from pydantic import Field
from torch import Tensor, nn

from cyclecast.models.layers.basic import Dropout, Norm
from cyclecast.models.layers.presets import Preset
from cyclecast.models.model import Loss, Task, Training

LONG_HORIZON = 192
QUIET_POOL = 0.1  # a random pool is noise that a short fit never unlearns
# Long horizons have few independent targets, which an unrestrained network memorises.
ON_SERIES: Preset = {
    "mirror": True,
    "head_dropout": 0.4,
    "dropout": 0.0,
    "weight_decay": 0.5,
    "rate": 4e-3,
}


class MixerSettings(Training):
    width: int = Field(16, ge=1)
    head_tokens: int = Field(16, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    head_dropout: float = Field(0.0, ge=0, lt=1)
    norm: Norm = "window"
    mirror: bool = False  # train on windows of either sign
    quiet_start: bool = True  # the residual branches and the head start at zero
    steps: int | None = Field(600, ge=1)
    batch_size: int = Field(64, ge=1)
    rate: float = Field(6e-3, gt=0)
    loss: Loss = "huber"


class TokenHead(nn.Module):
    """Maps the tokens linearly to a few, and all their features to the horizon."""

    def __init__(self, task: Task, tokens: int, settings: MixerSettings) -> None:
        super().__init__()
        self.pool = nn.Linear(tokens, settings.head_tokens)
        self.drop = Dropout(settings.head_dropout)
        self.project = nn.Linear(settings.head_tokens * settings.width, task.horizon)
        if settings.quiet_start:
            with torch.no_grad():
                self.pool.weight.mul_(QUIET_POOL)
                self.pool.bias.zero_()
            # On prices the output's own weight starts at zero, and two zeros would never move.
            if task.kind == "series":
                start_at_zero(self.project)

    def forward(self, tokens: Tensor) -> Tensor:
        """[n, B, d] to [B, H]."""
        pooled = along_tokens(self.pool.weight, self.pool.bias, tokens)
        return self.project(self.drop(pooled.transpose(0, 1).flatten(1)))


def along_tokens(weight: Tensor, bias: Tensor, tokens: Tensor) -> Tensor:
    """A linear map over the first axis of [n, B, d]."""
    return torch.addmm(bias[:, None], weight, tokens.flatten(1)).unflatten(1, tokens.shape[1:])


def start_at_zero(*layers: nn.Module) -> None:
    for layer in layers:
        for weight in layer.parameters():
            nn.init.zeros_(weight)
