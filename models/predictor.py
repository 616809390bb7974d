"""A model together with the linear side terms that carry the trend, covariates and factors."""

import torch
from torch import Tensor, nn

from cyclecast.models.data.design import Design
from cyclecast.models.model import Batch, Model, Training
from cyclecast.models.windows import Windows

SLOPE_SCALE = 10.0  # a trend's step is about a tenth of σ
SOLVE_WINDOWS = 50_000
RETURN_LIMIT = 5.0  # in σ: one resumption after a long suspension must not steer a step
FACTOR_PENALTY = 20_000.0  # it takes this many rows to trust a factor by half
# A signal fades after it is found, and a forecast of over twice its true size is worse than none.
GAIN_SHARE, LEAST_GAIN = 0.5, 0.05


class Predictor(nn.Module):
    """On prices: a·(the model's change in z) + b·slope + c·z, at each step.

    A network adds a regression on the factors to that, and the sum is a score for each day ahead.
    Scores are put end to end and sized by `gain` to give returns.

    On series: value = the model's output + a regression on the slope and the covariates.
    The weights start at zero, so a model that has learned nothing forecasts no change in price.
    """

    gain: Tensor  # a score of 1 forecasts a day's return of this many σ
    factor_weights: Tensor  # [F, H]

    def __init__(self, model: Model, design: Design) -> None:
        super().__init__()
        self.model = model
        self.prices = design.kind == "prices"
        self.with_slope = design.trend == "hp"
        known = len(design.known.names) + bool(design.events)
        count = 3 if self.prices else self.with_slope + 4 * known + 2 * len(design.past.names)
        channels = 1 if self.prices else len(design.series.names)
        weights = torch.zeros(channels, design.horizon, 0 if model.direct else count)
        self.weights = nn.Parameter(weights, requires_grad=self.prices)
        wanted = isinstance(model.settings, Training) and model.settings.factors
        self.adds_factors = self.prices and wanted and not model.direct
        self.scored = self.adds_factors or model.scores_days
        self.register_buffer("gain", torch.tensor(GAIN_SHARE))
        factors = model.task.factors if self.adds_factors else 0
        self.register_buffer("factor_weights", torch.zeros(factors, design.horizon))

    @property
    def reads_factors(self) -> bool:
        """Itself, or through a member of an ensemble."""
        return any(part.scored for part in self.modules() if isinstance(part, Predictor))

    def forward(self, batch: Batch) -> Tensor:
        output = self.unsized(batch)
        if not self.scored:
            return output
        return self.gain * batch.score_size[..., None] * _end_to_end(output)

    def unsized(self, batch: Batch) -> Tensor:
        """[B, C, H]: what is trained. The scores if there are any, and else the forecast."""
        output = self.model(batch)
        if not self.weights.numel():
            return output
        offset, features, channel = self._terms(batch, output)
        return offset + (features * self.weights[channel]).sum(dim=-1)

    def regress_on_factors(self, train: Windows) -> None:
        """Before a network is trained, so that it has only the remainder to learn."""
        if self.adds_factors:
            gram, moment = train.factor_moments()
            gram.diagonal().add_(FACTOR_PENALTY)
            self.factor_weights.copy_(torch.linalg.solve(gram, moment))

    @torch.no_grad()
    def size(self, valid: Windows) -> None:
        """Set the gain from the slope of held-out returns on the scores."""
        moment, square = 0.0, 1e-12
        for batch, target, mask in valid.passes(SOLVE_WINDOWS):
            scores = _end_to_end(self.unsized(batch)) * mask
            outcome = target / batch.score_size[..., None].clamp(min=1e-6)
            moment += float((scores * outcome.clamp(-RETURN_LIMIT, RETURN_LIMIT)).sum())
            square += float(scores.square().sum())
        self.gain.fill_(min(max(GAIN_SHARE * moment / square, LEAST_GAIN), 1.0))

    @torch.no_grad()
    def solve(self, train: Windows) -> None:
        """Ridge regression of what the fitted model leaves over, for each channel and step."""
        if not self.weights.numel():
            return
        count = self.weights.shape[-1]
        gram = self.weights.new_zeros(*self.weights.shape, count).double()
        moment = torch.zeros_like(self.weights).double()
        for batch, target, mask in train.passes(SOLVE_WINDOWS):
            offset, features, channel = self._terms(batch, self.model(batch))
            features = (features * mask[..., None]).flatten(0, 1)  # [B·C, H, F]
            residual = (target - offset).clamp(-10, 10).flatten(0, 1)
            for index in channel.unique().tolist():
                own = channel.flatten() == index
                gram[index] += torch.einsum("bhf,bhg->hfg", features[own], features[own])
                moment[index] += torch.einsum("bhf,bh->hf", features[own], residual[own])
        penalty = torch.diag_embed(1e-3 * gram.diagonal(dim1=-2, dim2=-1) + 1.0)
        self.weights.copy_(torch.linalg.solve(gram + penalty, moment))

    def _terms(self, batch: Batch, output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The part taken as it is [B, C, H], the regressors [B, C, H, F], and whose weights."""
        slope = (SLOPE_SCALE * batch.slope)[..., None].expand_as(output)
        if self.prices:
            z = batch.past[..., -1:].expand_as(output)
            change, offset = output - z, torch.zeros_like(output)
            if self.adds_factors:
                change = output.diff(prepend=z[..., :1])
                offset = batch.factors @ self.factor_weights
            features = torch.stack([change, slope, z], dim=-1)
            return offset, features, torch.zeros_like(batch.channel)
        features = batch.covariates[:, None].expand(-1, output.shape[1], -1, -1)
        if self.with_slope:
            features = torch.cat([slope[..., None], features], dim=-1)
        return output, features, batch.channel


def _end_to_end(daily: Tensor) -> Tensor:
    """Daily moves [..., H] as changes from the origin, over the root of their length."""
    steps = torch.arange(1, daily.shape[-1] + 1, device=daily.device)
    return daily.cumsum(dim=-1) / steps.sqrt()
