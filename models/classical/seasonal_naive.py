"""Each step repeats the latest value at the same phase of the cycle."""

import torch
from torch import Tensor

from cyclecast.models.model import Batch, Model, Settings, Task


class SeasonalNaive(Model):
    baseline = True

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings)
        self.direct = task.kind == "series"

    @classmethod
    def benchmark_lookback(cls, preset: str, horizon: int) -> int:
        return 336  # only the last cycle is read, and a day can be longer than 96 rows

    def forward(self, batch: Batch) -> Tensor:
        lookback, period = self.task.lookback, self.task.period
        before, after = (batch.ticks % period).split([lookback, self.task.horizon], dim=1)
        rows = torch.arange(lookback, device=before.device).expand_as(before)
        # A phase that the window does not hold keeps the last row.
        latest = before.new_full((len(before), period), lookback - 1)
        latest.scatter_reduce_(1, before, rows, "amax", include_self=False)
        return batch.past.take_along_dim(latest.gather(1, after)[:, None], dim=-1)
