"""The published SEMixer (arXiv 2602.16220): random attention in a multiscale mixing chain."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from cyclecast.models.errors import UserError
from cyclecast.models.layers.basic import Dropout, normalise
from cyclecast.models.layers.presets import ON_PRICES, STANDARD_TRAINING, Preset, pick_preset
from cyclecast.models.layers.token_head import (
    LONG_HORIZON,
    ON_SERIES,
    MixerSettings,
    TokenHead,
    along_tokens,
    start_at_zero,
)
from cyclecast.models.model import Batch, Model, Task

PAPER: Preset = STANDARD_TRAINING | {
    "width": 128,
    "head_tokens": 64,
    "quiet_start": False,
    "epochs": 30,
    "patience": 30,
    "batch_size": 128,
    "beta1": 0.95,
    "decay": 0.9,
    "decay_after": 4,
    "first_epoch_scale": 1 / 25,
}


class MpmcSettings(MixerSettings):
    stride: int = Field(12, ge=1)  # of the finest scale; each next scale doubles it
    patch_length: int = Field(24, ge=1)  # likewise
    scales: int = Field(4, ge=1, le=8)
    link_probability: float = Field(0.15, ge=0, le=1)  # that one token is added into another


class SemixerMpmc(Model):
    Settings = MpmcSettings

    def __init__(self, task: Task, settings: MpmcSettings) -> None:
        super().__init__(task, settings)
        _require_fit(task.lookback, settings)
        embeddings = [PatchEmbedding(task.lookback, 2**i, settings) for i in range(settings.scales)]
        counts = [len(embedding.position) for embedding in embeddings]
        self.embeddings = nn.ModuleList(embeddings)
        self.blocks = nn.ModuleList(
            MixingBlock(finer, own, settings)
            for finer, own in zip([0, *counts], counts, strict=False)
        )
        self.readout = TokenHead(task, sum(counts), settings)

    @classmethod
    def preset(cls, name: str, task: Task) -> Preset | None:
        rows = task.lookback
        stride = max(rows // 64, 1)
        paper = {"stride": stride, "patch_length": 2 * stride}
        if rows == 96:
            paper = {"stride": 6, "patch_length": 6}
        stride = max(stride, min(rows // 16, 12))
        scales = min(rows.bit_length() - 1, 4)
        patches = {"stride": stride, "patch_length": 2 * stride, "scales": scales}
        return pick_preset(name, task, PAPER | paper, ON_PRICES | patches, ON_SERIES | patches)

    @classmethod
    def benchmark_lookback(cls, preset: str, horizon: int) -> int:
        if horizon > LONG_HORIZON:
            return 384
        return 1280 if preset == "paper" else 512

    def forward(self, batch: Batch) -> Tensor:
        mirror = self.training and self.settings.mirror
        past, restore = normalise(batch.past.flatten(0, 1), self.settings.norm, mirror)
        chain: list[Tensor] = []
        for embedding, block in zip(self.embeddings, self.blocks, strict=True):
            chain.append(block(torch.cat([*chain[-1:], embedding(past)])))
        return restore(self.readout(torch.cat(chain))).unflatten(0, batch.past.shape[:2])

    def head(self) -> nn.Module:
        return self.readout.project


class PatchEmbedding(nn.Module):
    def __init__(self, lookback: int, factor: int, settings: MpmcSettings) -> None:
        super().__init__()
        self.length, self.stride = factor * settings.patch_length, factor * settings.stride
        count = (lookback + self.stride - self.length) // self.stride + 1
        self.linear = nn.Linear(self.length, settings.width)
        self.position = nn.Parameter(torch.empty(count, 1, settings.width).uniform_(-0.02, 0.02))
        self.drop = Dropout(settings.dropout)

    def forward(self, window: Tensor) -> Tensor:
        """[B, L] to [n, B, d]. With the tokens first, mixing them is one matrix product."""
        padded = functional.pad(window, (0, self.stride), mode="replicate")
        patches = padded.unfold(1, self.length, self.stride).transpose(0, 1).contiguous()
        return self.drop(self.linear(patches) + self.position)


class MixingBlock(nn.Module):
    """Mixes a scale's tokens with the finer scale's, and computes only those that are kept."""

    def __init__(self, finer: int, own: int, settings: MpmcSettings) -> None:
        super().__init__()
        self.finer, self.link_probability = finer, settings.link_probability
        self.tokens_in = nn.Linear(finer + own, finer + own)
        self.tokens_out = nn.Linear(finer + own, finer + own)
        self.drop = Dropout(settings.dropout)
        width = settings.width
        self.features = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(inplace=True), self.drop, nn.Linear(width, width)
        )
        if settings.quiet_start:
            start_at_zero(self.tokens_out, self.features[3])

    def forward(self, tokens: Tensor) -> Tensor:
        """[finer + own, B, d] to [own, B, d]."""
        weight, bias = self.tokens_in.weight, self.tokens_in.bias
        if self.training:  # W(MX) = (WM)X, and WM is the same for the whole batch
            links = (torch.rand_like(weight) < self.link_probability).to(weight.dtype)
            hidden = along_tokens(weight @ links, bias, tokens)
        else:  # every link holds its expectation, so each token sees the same sum
            summed = self.link_probability * weight.sum(dim=1, keepdim=True)
            hidden = along_tokens(summed, bias, tokens.sum(dim=0, keepdim=True))
        kept = slice(self.finer, None)
        own, hidden = tokens[kept], self.drop(hidden.relu())
        update = along_tokens(self.tokens_out.weight[kept], self.tokens_out.bias[kept], hidden)
        mixed = self.drop.added_to(own, update)
        return self.drop.added_to(mixed, self.features(mixed.flatten(0, 1)).view_as(own)).add_(own)


def _require_fit(lookback: int, settings: MpmcSettings) -> None:
    factor = 2 ** (settings.scales - 1)
    if factor * settings.patch_length > lookback:
        raise UserError(
            f"semixer_mpmc: patch_length={settings.patch_length} with scales={settings.scales} "
            f"needs a `lookback` of at least {factor * settings.patch_length}, and it is "
            f"{lookback}. Raise it, or lower `patch_length` or `scales`."
        )
    if settings.stride > settings.patch_length:
        raise UserError(
            f"semixer_mpmc: stride={settings.stride} would skip rows. "
            f"Use 1 to {settings.patch_length}, or raise `patch_length`."
        )
