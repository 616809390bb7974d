"""No change: every step repeats the last value."""

import torch
from torch import Tensor

from cyclecast.models.model import Batch, Model


class Naive(Model):
    baseline = True
    direct = True

    def forward(self, batch: Batch) -> Tensor:
        last = batch.past[..., -1:].expand(-1, -1, self.task.horizon)
        return torch.zeros_like(last) if self.task.kind == "prices" else last
