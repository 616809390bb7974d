"""The model that users get without choosing: a weighted mean of several others."""

from functools import partial
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from cyclecast.models.data.design import Design
from cyclecast.models.ensemble import prices as _prices
from cyclecast.models.ensemble import series as _series
from cyclecast.models.ensemble.members import Member, latest
from cyclecast.models.ensemble.weights import beats, blend, error_products, flattery
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.model import Batch, Model, Settings, Task
from cyclecast.models.scores import ranks_stocks
from cyclecast.models.windows import Windows

NEAR_TIE_IN_RANK_IC = 0.005
NEAR_TIE_IN_ERROR = {"series": 0.03, "prices": 0.001}  # shares of the squared error


class AutoSettings(Settings):
    members: list[Member] = Field(min_length=1)
    trust: float = Field(ge=0, le=1)  # how far validation may move the listed weights
    seconds: float = Field(1_800, gt=0)  # no member starts after this
    count: int | None = Field(None, ge=1)  # train only the first members
    steps: int | None = Field(None, ge=1)  # of every network, instead of its own

    def resolved(self, task: Task) -> Self:
        members = [member.resolved(task, self.steps) for member in self.members[: self.count]]
        return self.model_copy(update={"members": members})


class Auto(Model):
    """`fitting` trains each member as it would train that model alone."""

    Settings = AutoSettings
    direct = True  # each member brings its own side term
    weights: Tensor  # [M]
    flattery: Tensor  # how much lower the validation error is for fitting the weights there
    member_steps: Tensor  # [M] of each member's latest fit

    def __init__(self, task: Task, settings: AutoSettings) -> None:
        super().__init__(task, settings)
        self.members: list[Forecaster] = []
        self.predictors = nn.ModuleList()  # the members' tensors, saved with the ensemble's
        self.register_buffer("weights", torch.zeros(len(settings.members)))
        self.register_buffer("flattery", torch.tensor(1.0))
        self.register_buffer("member_steps", torch.zeros(len(settings.members), dtype=torch.int64))
        self.register_load_state_dict_post_hook(Auto._restore_steps)

    @classmethod
    def preset(cls, name: str, task: Task) -> dict[str, Any] | None:
        if name != "default":
            return None
        return (_prices if task.kind == "prices" else _series).preset(task)

    @classmethod
    def benchmark_lookback(cls, preset: str, horizon: int) -> int:
        return _series.LONG

    def assemble(self, design: Design) -> None:
        for listed in self.settings.members:
            own_design = design.model_copy(update={"lookback": listed.lookback})
            seed = self.task.seed + listed.seed
            self.members.append(Forecaster.build(listed.model, own_design, seed, listed.settings))
        self.predictors.extend(member.predictor for member in self.members)
        if any(member.whole_origins for member in self.members):
            self.layout = "tokens"  # type: ignore[misc]

    @property
    def in_use(self) -> list[int]:
        return self.weights.nonzero().flatten().tolist()

    def put(self, index: int, member: Forecaster) -> None:
        """Take a newly fitted forecaster as a member."""
        self.members[index], self.predictors[index] = member, member.predictor
        self.member_steps[index] = member.card.steps

    def forward(self, batch: Batch) -> Tensor:
        in_use = self.in_use
        return torch.tensordot(self.weights[in_use], self._forecasts(batch, in_use), dims=1)

    def head(self) -> nn.Module | None:
        heads = [self.members[index].model.head() for index in self.in_use]
        return nn.ModuleList(head for head in heads if head is not None) or None

    def combine(self, trained: list[int], valid: Windows) -> None:
        """Weigh the members that were trained. `valid` holds whole origins.

        If `naive` is among them, it takes over unless the blend clearly beats it.
        """
        products = error_products(lambda batch: self._forecasts(batch, trained), valid)
        listed = [self.settings.members[index] for index in trained]
        prior = np.array([member.weight for member in listed])
        horizons = len(valid) / self.task.horizon
        weigh = partial(blend, prior=prior, trust=self.settings.trust, horizons=horizons)
        weights = weigh(products)
        self.flattery.fill_(flattery(products, weigh))
        for place, member in enumerate(listed):
            if member.model == "naive" and not beats(products, weights, place, horizons):
                weights = np.eye(len(listed))[place]
                self.flattery.fill_(1.0)
        self.weights.zero_()[trained] = torch.as_tensor(weights).to(self.weights)

    def standing(self, loss: float, design: Design) -> float:
        """Its validation loss as the choice of a champion counts it.

        What the fitted weights flatter is put back. Then it is given the near ties, because the
        best of several single models owes some of its lead to luck.
        """
        if ranks_stocks(design):
            return loss - NEAR_TIE_IN_RANK_IC
        return loss * float(self.flattery) * (1 - NEAR_TIE_IN_ERROR[design.kind])

    def _forecasts(self, batch: Batch, indices: list[int]) -> Tensor:
        members = (self.members[index] for index in indices)
        return torch.stack(
            [each.predictor(latest(batch, each.design.lookback)) for each in members]
        )

    def _restore_steps(self, _: object) -> None:
        for member, steps in zip(self.members, self.member_steps.tolist(), strict=True):
            member.card.steps = steps
