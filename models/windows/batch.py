"""What a model reads in one pass."""

from dataclasses import dataclass, field, fields, replace
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """B samples of C channels. On prices `past` is z, the cycle over its volatility."""

    past: Tensor  # [B, C, L] scaled, oldest first, never NaN
    channel: Tensor  # [B, C] index among the training series, or -1 for a stock never seen
    present: Tensor  # [B, C] bool; False where unlisted or suspended, and `past` is then junk
    ticks: Tensor  # [B, L + H] int64 from the timestamps; `ticks % period` is the phase
    marks: Tensor  # [B, L + H, task.marks]
    slope: Tensor  # [B, C] the trend's last step, scaled like `past`; zero without a trend
    covariates: Tensor = field(default_factory=lambda: torch.zeros(0))  # [B, H, F], on series
    # On prices only: the standardised factors [B, C, task.factors] at the origin, and the return
    # [B, C] that a day's score of 1 stands for, in the stock's own σ.
    factors: Tensor = field(default_factory=lambda: torch.zeros(0))
    score_size: Tensor = field(default_factory=lambda: torch.zeros(0))

    @classmethod
    def joined(cls, batches: list[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        names = [each.name for each in fields(cls)]
        return cls(**{name: torch.cat([getattr(each, name) for each in batches]) for name in names})

    def latest(self, lookback: int) -> Self:
        """Without the rows before the last `lookback`."""
        start = self.past.shape[-1] - lookback
        return replace(
            self,
            past=self.past[..., start:],
            ticks=self.ticks[:, start:],
            marks=self.marks[:, start:],
        )
