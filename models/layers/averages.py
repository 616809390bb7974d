"""The exponentially weighted averages that both kinds of smoothing read."""

import math

import torch
from torch import Tensor

LEVEL_HALF_LIVES = (0.25, 1.5, 6, 24, 96, 300)  # in rows
SEASON_HALF_LIVES = (0.5, 2, 6)  # in cycles


def averages(length: int, half_lives: tuple[float, ...]) -> Tensor:
    """[length, K] weights, oldest first: for each half-life that fits, then for the plain mean."""
    fitting = torch.tensor([*(life for life in half_lives if life < length / 2), math.inf])
    weights = 0.5 ** (torch.arange(length - 1, -1, -1)[:, None] / fitting).clamp(max=60)
    return weights / weights.sum(dim=0)
