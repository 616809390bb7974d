"""A weighted mean of forecasters, each fitted as it would be alone."""

import math
import time
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import partial
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor

from cyclecast.models.data.split import Split
from cyclecast.models.ensemble.members import EnsembleSettings
from cyclecast.models.ensemble.weights import beats, blend, error_products, optimism
from cyclecast.models.errors import TrainingError
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.model import Batch
from cyclecast.models.saving.card import Card
from cyclecast.models.targets.target import Scores
from cyclecast.models.training.loop import History, OnStep
from cyclecast.models.training.workers import HERE, Workers
from cyclecast.models.windows.inputs import Inputs


class Ensemble(Forecaster):
    source = None

    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self.settings = EnsembleSettings.model_validate(card.settings)
        members = []
        for fit in card.members or [each.as_fit(card.seed) for each in self.settings.members]:
            member = self.build(fit.model, card.design, fit.seed, fit.settings, fit.lookback)
            member.card = member.card.model_copy(update=dict(fit))
            members.append(member)
        self._keep(members)

    @property
    def parameters(self) -> int:
        return sum(member.parameters for member in self.members)

    @property
    def whole_origins(self) -> bool:
        return any(member.whole_origins for member in self.members)

    @property
    def reads_factors(self) -> bool:
        return any(member.reads_factors for member in self.members)

    @property
    def has_last_layer(self) -> bool:
        return any(member.has_last_layer for member in self.members)

    def scaled(self, batch: Batch) -> Tensor:
        return cast(Tensor, sum(each.card.weight * each.scaled(batch) for each in self.members))

    def selection_loss(self, scores: Scores) -> float:
        """What the fitted weights gained on validation is put back. Then it is given the near
        ties, because the best of several single models owes some of its lead to luck.
        """
        return self.target.with_benefit_of_doubt(super().selection_loss(scores), self.card.optimism)

    def fit(
        self,
        inputs: Inputs,
        split: Split,
        on_step: OnStep | None = None,
        fitted: Iterable[Forecaster] = (),
        workers: Workers = HERE,
    ) -> History:
        """In order, until the budget is spent. A member that fails is left out, unless all do."""
        deadline, fitted = time.monotonic() + self.settings.seconds, list(fitted)
        jobs = [
            partial(deepcopy, twin)
            if (twin := next((other for other in fitted if _alike(member, other)), None))
            else workers.submit(_fit_member, inputs, member, split)
            for member in self.members
        ]
        history, failure, trained = History(), None, list[Forecaster]()
        for listed, job in zip(self.members, jobs, strict=True):
            if trained and time.monotonic() > deadline:
                break
            history.members += 1
            try:
                trained.append(job())
            except TrainingError as error:
                failure = error
                continue
            trained[-1].card.weight = listed.card.weight
            history.steps += trained[-1].card.steps
            if on_step:
                on_step(history.members, len(jobs))
        if failure and not trained:
            raise failure
        self._keep(trained)
        self._weigh(inputs, split.valid)
        self._mark_fitted(inputs, split.train, history)
        self._mark_seen(inputs, split.valid)
        return history

    def refit(
        self,
        inputs: Inputs,
        origins: range,
        on_step: OnStep | None = None,
        effort: float = 1.0,
        deadline: float = math.inf,
    ) -> tuple[Self, History]:
        update = partial(Forecaster.refit, effort=effort, deadline=deadline)
        return self._updated(update, inputs, origins, on_step, deadline)

    def retrain(
        self, inputs: Inputs, origins: range, on_step: OnStep | None = None
    ) -> tuple[Self, History]:
        return self._updated(Forecaster.retrain, inputs, origins, on_step)

    def recalibrate(
        self, inputs: Inputs, origins: range, on_step: OnStep | None = None
    ) -> tuple[Self, History]:
        return self._updated(Forecaster.recalibrate, inputs, origins, on_step)

    def _updated(
        self,
        update: Callable[[Forecaster, Inputs, range], tuple[Forecaster, History]],
        inputs: Inputs,
        origins: range,
        on_step: OnStep | None,
        deadline: float = math.inf,
    ) -> tuple[Self, History]:
        """A copy with the same weights. Members that miss the deadline stay as they are."""
        child, history = deepcopy(self), History()
        members = child.members
        for index, member in enumerate(members):
            members[index], own = update(member, inputs, origins)
            history.members, history.steps = index + 1, history.steps + own.steps
            if on_step:
                on_step(history.members, len(members))
            if time.monotonic() > deadline:
                break
        child._keep(members)
        child._mark_fitted(inputs, origins, history)
        return child, history

    def _weigh(self, inputs: Inputs, origins: range) -> None:
        """If `naive` is a member, it takes over unless the blend clearly beats it."""
        members, valid = self.members, self._windows(inputs, origins, whole_origins=True)
        products = error_products(
            lambda batch: torch.stack([each.scaled(batch) for each in members]),
            valid,
            self.target.ranked,
        )
        prior, horizons = (
            np.array([m.card.weight for m in members]),
            len(valid) / self.design.horizon,
        )
        weigh = partial(blend, prior=prior, trust=self.settings.trust, horizons=horizons)
        weights, self.card.optimism = weigh(products), optimism(products, weigh)
        for place, member in enumerate(members):
            if member.name == "naive" and not beats(products, weights, place, horizons):
                weights, self.card.optimism = np.eye(len(members))[place], 1.0
        for member, weight in zip(members, weights.tolist(), strict=True):
            member.card.weight = weight
        self._keep([member for member in members if member.card.weight])

    def _keep(self, members: list[Forecaster]) -> None:
        self.members, self.card.members = members, [member.card for member in members]

    def _tensors(self) -> dict[str, Tensor]:
        return {
            f"members.{index}.{name}": tensor
            for index, member in enumerate(self.members)
            for name, tensor in member._tensors().items()
        }

    def _restore(self, tensors: dict[str, Tensor], prefix: str = "") -> None:
        for index, member in enumerate(self.members):
            member._restore(tensors, f"members.{index}.")


def _fit_member(inputs: Inputs, member: Forecaster, split: Split) -> Forecaster:
    member.fit(inputs, split)
    return member


def _alike(one: Forecaster, other: Forecaster) -> bool:
    parts = {"model", "settings", "seed", "lookback", "design"}
    return all(getattr(one.card, part) == getattr(other.card, part) for part in parts)
