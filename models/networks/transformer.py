"""The plain encoder-decoder Transformer over time steps, which gives the horizon in one pass.

Vaswani et al., "Attention Is All You Need", NeurIPS 2017, set up as in the Autoformer paper.
"""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from cyclecast.models.layers.attention import Attention, AttentionLayer
from cyclecast.models.layers.basic import Dropout, Norm, StepEmbedding, normalise
from cyclecast.models.layers.presets import ON_PRICES, STANDARD_TRAINING, pick_preset
from cyclecast.models.model import Batch, Loss, Model, Task, Training

PAPER = STANDARD_TRAINING | {
    "width": 512,
    "hidden": 2048,
    "heads": 8,
    "encoder_layers": 2,
    "dropout": 0.05,
    "norm": "none",
}
SMALL_ON_PRICES = ON_PRICES | {
    "width": 16,
    "hidden": 32,
    "heads": 1,
    "batch_size": 64,
    "steps": 200,
}
TOKENS_PER_STEP = 1_200


class TransformerSettings(Training):
    width: int = Field(32, ge=2, multiple_of=2)
    hidden: int = Field(64, ge=1)
    heads: int = Field(2, ge=1)
    encoder_layers: int = Field(1, ge=1)
    decoder_layers: int = Field(1, ge=1)
    dropout: float = Field(0.0, ge=0, lt=1)
    norm: Norm = "window"
    rate: float = Field(5e-3, gt=0)
    loss: Loss = "mae"


def _sinusoids(length: int, width: int) -> Tensor:
    angles = torch.arange(length)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


class Transformer(Model):
    Settings = TransformerSettings
    baseline = True
    layout = "joint"
    positions: Tensor

    def __init__(self, task: Task, settings: TransformerSettings) -> None:
        super().__init__(task, settings)
        width, heads, dropout = settings.width, settings.heads, settings.dropout
        self.embed_past = StepEmbedding(task.channels, task.marks, width)
        self.embed_start = StepEmbedding(task.channels, task.marks, width)
        positions = _sinusoids(task.lookback + task.horizon, width)
        self.register_buffer("positions", positions, persistent=False)
        self.dropout = Dropout(dropout)
        self.encoder, self.decoder = (
            nn.ModuleList(
                AttentionLayer(width, settings.hidden, heads, dropout) for _ in range(layers)
            )
            for layers in (settings.encoder_layers, settings.decoder_layers)
        )
        self.look_back = nn.ModuleList(Attention(width, heads, dropout) for _ in self.decoder)
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.projection = nn.Linear(width, task.channels)

    @classmethod
    def preset(cls, name: str, task: Task) -> dict[str, Any] | None:
        # Attention is quadratic in the decoder's length, so long windows go few at a time.
        windows = min(max(TOKENS_PER_STEP // (task.lookback // 2 + task.horizon), 2), 32)
        return pick_preset(name, task, PAPER, SMALL_ON_PRICES, on_series={"batch_size": windows})

    def forward(self, batch: Batch) -> Tensor:
        lookback, horizon = self.task.lookback, self.task.horizon
        past, restore = normalise(batch.past, self.settings.norm)
        past = past.transpose(1, 2)  # [B, L, C]
        encoded = self._tokens(self.embed_past, past, batch.marks[:, :lookback])
        for layer in self.encoder:
            encoded = layer(encoded, encoded)
        encoded = self.encoder_norm(encoded)
        start = functional.pad(past[:, -(lookback // 2) :], (0, 0, 0, horizon))
        x = self._tokens(self.embed_start, start, batch.marks[:, -start.shape[1] :])
        for look_back, layer in zip(self.look_back, self.decoder, strict=True):
            x = layer(look_back(x, x, causal=True), encoded)
        return restore(self.projection(self.decoder_norm(x[:, -horizon:])).transpose(1, 2))

    def head(self) -> nn.Module:
        return self.projection

    def _tokens(self, embed: StepEmbedding, values: Tensor, marks: Tensor) -> Tensor:
        return self.dropout(embed(values, marks) + self.positions[: values.shape[1]])
