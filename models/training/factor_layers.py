"""On prices: the layers that give any network the factors, and their recent history."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from cyclecast.models.data.design import Design
from cyclecast.models.features.factor_history import DAILY
from cyclecast.models.model import Batch, Model
from cyclecast.models.networks.mlp import ON_PRICES, FactorMlp, MlpSettings
from cyclecast.models.targets.prices.side_terms import CycleAndFactors, DayScores

MOST_DAYS = 20
PERCEPTRON_STEPS = 10  # at most, for each of the network's
EVEN_ROWS = 50_000  # stock-days at which the regression counts half


class WithFactorLayers(CycleAndFactors):
    """The more rows there are, the less the regression on the factors counts.

    A network that reads the factors itself takes its place. For one that only continues z, a
    perceptron does, which is fitted first.
    """

    def __init__(self, model: Model, design: Design) -> None:
        super().__init__(model)
        self.factor_days = min(MOST_DAYS, model.task.lookback // 2)
        self.channel_weights = nn.Parameter(torch.zeros(len(DAILY)))
        self.perceptron, rows = None, design.universe * design.origins
        self.share = rows / (rows + EVEN_ROWS)
        if not model.scores_days:
            steps = min(ON_PRICES["steps"], PERCEPTRON_STEPS * (model.settings.steps or math.inf))
            settings = MlpSettings.model_validate(ON_PRICES | {"steps": steps})
            task = model.task.model_copy(update={"lookback": FactorMlp.rows_read(model.task)})
            self.perceptron = DayScores(FactorMlp(task, settings))

    def network_input(self, batch: Batch) -> tuple[Batch, Tensor | float]:
        """Each recent day's change in z gains a learned mix of that day's factors."""
        batch = batch.latest(self.lookback)
        mixed = (self.channel_weights @ batch.factor_history[..., -self.factor_days :]).cumsum(-1)
        added = functional.pad(mixed, (self.lookback - self.factor_days, 0))
        return replace(batch, past=batch.past + added), 0.0

    def trained_output(self, batch: Batch) -> Tensor:
        batch = self.network_input(batch)[0]
        if self.perceptron is None:
            return (1 - self.share) * batch.factors @ self.factor_weights + self.model(batch)
        with torch.no_grad():
            scores = self.perceptron.trained_output(batch)
        return super().trained_output(batch).lerp(scores.float(), self.share)
