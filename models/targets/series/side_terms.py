"""On series: the value is the model's output plus a regression on the slope and the covariates."""

import torch
from torch import Tensor

from cyclecast.models.data.design import Design
from cyclecast.models.model import Model
from cyclecast.models.targets.predictor import SLOPE_SCALE, Predictor, WithRegression
from cyclecast.models.windows.batch import Batch


def with_side_terms(model: Model, design: Design) -> Predictor:
    known, sloped = len(design.known.names) + bool(design.events), design.trend == "hp"
    count = 4 * known + 2 * len(design.past.names) + int(sloped)
    return Predictor(model) if model.direct or not count else WithCovariates(model, count, sloped)


class WithCovariates(WithRegression):
    def __init__(self, model: Model, count: int, sloped: bool) -> None:
        super().__init__(model, model.task.channels, count, learned=False)
        self.sloped = sloped

    def terms(self, batch: Batch, output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features = batch.covariates[:, None].expand(-1, output.shape[1], -1, -1)
        if self.sloped:
            slope = (SLOPE_SCALE * batch.slope)[..., None].expand_as(output)
            features = torch.cat([slope[..., None], features], dim=-1)
        return output, features, batch.channel
