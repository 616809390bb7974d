"""Layers that several networks share."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from cyclecast.models.errors import UserError

NORM_EPSILON = 1e-5
INT16_VALUES = 2**16

Norm = Literal["none", "window", "changes"]


def instance_norm(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Standardise over the last axis. `normed * std + mean` undoes it."""
    mean = x.mean(dim=-1, keepdim=True)
    centred = x - mean  # two means take a tenth of the time of `var_mean` on a CPU
    std = (centred.square().mean(dim=-1, keepdim=True) + NORM_EPSILON).sqrt()
    return centred / std, mean, std


def normalise(
    past: Tensor, norm: Norm, mirror: bool = False
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """What a network reads of [..., L], and how to turn its output [..., H] into a forecast.

    "window" is instance norm. "changes" suits prices: z moves so slowly that its last step is
    lost in its level. `mirror` turns a random half of the windows upside down, so that training
    cannot learn which way its few long stretches happened to drift.
    """
    if mirror:
        sign = 2 * torch.randint_like(past[..., :1], 2) - 1
        normed, restore = normalise(sign * past, norm)
        return normed, lambda output: sign * restore(output)
    if norm == "window":
        normed, mean, std = instance_norm(past)
        return normed, lambda output: output * std + mean
    if norm == "changes":
        changes = past.diff(prepend=past[..., :1])
        return changes, lambda output: past[..., -1:] + output.cumsum(dim=-1)
    return past, lambda output: output


class Decomposition(nn.Module):
    """Splits [B, n, d] into its seasonal part and its trend, a centred moving average over n."""

    def __init__(self, width: int) -> None:
        super().__init__()
        if width < 3 or width % 2 == 0:
            raise UserError(f"moving_average must be odd and at least 3 (3, 5, 7...), not {width}.")
        self.width = width

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        half = self.width // 2
        before, after = x[:, :1].expand(-1, half + 1, -1), x[:, -1:].expand(-1, half, -1)
        precise = torch.promote_types(x.dtype, torch.float32)
        sums = torch.cat([before, x, after], dim=1).cumsum(dim=1, dtype=precise)
        trend = (sums[:, self.width :] - sums[:, : -self.width]) / self.width
        return x - trend, trend


class Dropout(nn.Module):
    """Dropout that cuts each 64-bit draw into four: drawing is most of its cost on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        return x * self._mask(x) if self.training and self.rate else x

    def added_to(self, residual: Tensor, x: Tensor) -> Tensor:
        """`residual + dropout(x)` in one pass over memory."""
        return residual.addcmul(x, self._mask(x)) if self.training and self.rate else residual + x

    def _mask(self, x: Tensor) -> Tensor:
        draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64, device=x.device)
        noise = draws.random_(-(2**63), None).view(torch.int16)[: x.numel()].view(x.shape)
        kept = noise.to(x.dtype).ge_(round((self.rate - 0.5) * INT16_VALUES))
        return kept.mul_(1 / (1 - self.rate))


def feed_forward(width: int, hidden: int, dropout: float, bias: bool = True) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(width, hidden, bias=bias),
        nn.GELU(),
        Dropout(dropout),
        nn.Linear(hidden, width, bias=bias),
        Dropout(dropout),
    )


class CircularConvolution(nn.Linear):
    """A bias-free convolution of width 3 along n of [B, n, d], which wraps at the ends."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(3 * inputs, outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1] > self.out_features:  # shift whichever side is narrower
            taps = self.weight.unflatten(1, (3, -1)).transpose(0, 1).flatten(0, 1)
            before, own, after = functional.linear(x, taps).chunk(3, dim=-1)
            return before.roll(1, dims=1) + own + after.roll(-1, dims=1)
        neighbours = torch.cat([x.roll(1, dims=1), x, x.roll(-1, dims=1)], dim=-1)
        return functional.linear(neighbours, self.weight)


class StepEmbedding(nn.Module):
    """One token for each time step, from every channel's value and the step's calendar marks."""

    def __init__(self, channels: int, marks: int, width: int) -> None:
        super().__init__()
        self.values = CircularConvolution(channels, width)
        self.marks = nn.Linear(marks, width, bias=False)
        nn.init.kaiming_normal_(self.values.weight, nonlinearity="relu")

    def forward(self, values: Tensor, marks: Tensor) -> Tensor:
        return self.values(values) + self.marks(marks)
