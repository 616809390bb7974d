"""One model of an ensemble: how it is listed, and the part of the window that it reads."""

from dataclasses import replace
from typing import Any, Self

from pydantic import Field
from torch import Tensor

from cyclecast.models.data.design import Design
from cyclecast.models.errors import UserError
from cyclecast.models.inputs import Inputs
from cyclecast.models.model import Batch, Settings, Task, Training
from cyclecast.models.registry import built_in_models, find_model, resolve_settings


class Member(Settings):
    model: str
    lookback: int | None = Field(None, ge=2)  # at most the ensemble's, which is the default
    seed: int = Field(0, ge=0, lt=2**16)  # added to the ensemble's
    weight: float = Field(1.0, ge=0)  # its share before validation has had its say
    settings: dict[str, Any] = Field(default_factory=dict)

    def resolved(self, task: Task, steps: int | None = None) -> Self:
        """With every setting spelled out, so that a saved version outlives a change of presets."""
        if self.model == "auto" or self.model not in built_in_models():
            raise UserError(f"A member of auto must be another built-in model, not {self.model!r}.")
        if task.kind == "prices" and find_model(self.model).layout == "joint":
            raise UserError(f"On prices, {self.model} cannot be a member of auto.")
        lookback = min(self.lookback or task.lookback, task.lookback)
        own_task = task.model_copy(update={"lookback": lookback})
        settings = resolve_settings(self.model, own_task, self.settings)
        if steps and isinstance(settings, Training):
            settings = settings.model_copy(update={"steps": steps})
        changes = {"lookback": lookback, "settings": settings.model_dump(mode="json")}
        return self.model_copy(update=changes)


def latest(batch: Batch, lookback: int) -> Batch:
    """The batch without the rows before the last `lookback`."""
    start = batch.past.shape[-1] - lookback
    return replace(
        batch,
        past=batch.past[..., start:],
        ticks=batch.ticks[:, start:],
        marks=batch.marks[:, start:],
    )


class MemberInputs(Inputs):
    """The ensemble's inputs as a member sees them. The tensors are shared."""

    def __init__(self, whole: Inputs, design: Design) -> None:
        vars(self).update(vars(whole))
        self.whole, self.design = whole, design

    def batch(self, rows: Tensor, columns: Tensor) -> Batch:
        return latest(self.whole.batch(rows, columns), self.design.lookback)
