"""The settings of an ensemble, and of its members: how they are listed."""

from typing import Any, Self

from pydantic import Field

from cyclecast.models.errors import UserError
from cyclecast.models.model import Settings, Task, Training
from cyclecast.models.registry import built_in_models, find_model, resolve_settings
from cyclecast.models.saving.card import Fit


class Member(Settings):
    model: str
    lookback: int | None = Field(None, ge=2)  # at most what the model would read alone
    seed: int = Field(0, ge=0, lt=2**16)  # added to the ensemble's
    weight: float = Field(1.0, ge=0)  # its share before validation has had its say
    settings: dict[str, Any] = Field(default_factory=dict)

    def resolved(self, task: Task, steps: int | None = None) -> Self:
        """With every setting spelled out, so that a saved version outlives a change of presets."""
        if self.model == "auto" or self.model not in built_in_models():
            raise UserError(f"A member of auto must be another built-in model, not {self.model!r}.")
        found = find_model(self.model, task.kind, self.settings)
        if task.kind == "prices" and found.layout == "joint":
            raise UserError(f"On prices, {self.model} cannot be a member of auto.")
        most = found.rows_read(task)
        lookback = min(self.lookback or most, most)
        own_task = task.model_copy(update={"lookback": lookback})
        settings = resolve_settings(self.model, own_task, self.settings)
        if steps and isinstance(settings, Training):
            settings = settings.model_copy(update={"steps": steps})
        changes = {"lookback": lookback, "settings": settings.model_dump(mode="json")}
        return self.model_copy(update=changes)

    def as_fit(self, seed: int) -> Fit:
        return Fit(**dict(self) | {"seed": seed + self.seed})


class EnsembleSettings(Settings):
    members: list[Member] = Field(min_length=1)
    trust: float = Field(ge=0, le=1)  # how far validation may move the listed weights
    seconds: float = Field(1_800, gt=0)  # no member starts after this
    count: int | None = Field(None, ge=1)  # train only the first members
    steps: int | None = Field(None, ge=1)  # of every network, instead of its own

    def resolved(self, task: Task) -> Self:
        members = [member.resolved(task, self.steps) for member in self.members[: self.count]]
        return self.model_copy(update={"members": members})
