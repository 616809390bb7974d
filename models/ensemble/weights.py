"""The members' weights, from their errors on validation."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import special
from scipy.optimize import nnls
from torch import Tensor

from cyclecast.models.model import Batch
from cyclecast.models.windows.samples import Windows

VALIDATION_WINDOWS = 20_000
RANKING_WINDOWS = 200_000  # a return says far less than a stretch of load
HORIZONS_FOR_HALF_TRUST = 30
PLAIN_GAIN = 0.2  # a cut in the squared error that needs no test
LEVEL, FEWEST_BLOCKS, MOST_BLOCKS = 0.025, 4, 20


@torch.no_grad()
def error_products(
    forecasts: Callable[[Batch], Tensor], valid: Windows, ranked: bool
) -> np.ndarray:
    """[origins, M, M], from M forecasts [M, B, C, H]: w·P·w is the squared error of a blend.

    Where stocks are ranked, an error that all of them share costs nothing.
    """
    parts, limit = [], valid.inputs.outcome_limit
    for batch, outcome, mask in valid.passes(RANKING_WINDOWS if ranked else VALIDATION_WINDOWS):
        errors = torch.where(mask, forecasts(batch) - outcome.clamp(-limit, limit), 0.0)
        if ranked:
            shared = errors.sum(dim=2, keepdim=True) / mask.sum(dim=1, keepdim=True).clamp(min=1)
            errors = torch.where(mask, errors - shared, 0.0)
        errors = errors.flatten(2).transpose(0, 1).double()  # [B, M, C·H]
        parts.append(errors @ errors.mT)
    return torch.cat(parts).cpu().numpy()


def blend(products: np.ndarray, prior: np.ndarray, trust: float, horizons: float) -> np.ndarray:
    """Weights that sum to one, part of the way from the prior to the best on validation.

    `horizons` is how many fit end to end in the validation rows: the fewer, the less they say.
    """
    trust *= horizons / (horizons + HORIZONS_FOR_HALF_TRUST)
    prior = prior if prior.any() else np.ones_like(prior)
    return (1 - trust) * prior / prior.sum() + trust * best_weights(products.sum(axis=0))


def beats(products: np.ndarray, weights: np.ndarray, rival: int, horizons: float) -> bool:
    """Whether the blend's error is below one member's by far, or else by more than chance."""
    own, other = products @ weights @ weights, products[:, rival, rival]
    if own.sum() < (1 - PLAIN_GAIN) * other.sum():
        return True
    count = min(int(horizons), MOST_BLOCKS, len(own))
    if count < FEWEST_BLOCKS:
        return False
    # Blocks of a horizon or more, since neighbouring origins share their targets.
    gains = np.array([block.mean() for block in np.array_split(other - own, count)])
    needed = special.stdtrit(count - 1, 1 - LEVEL) * gains.std(ddof=1) / np.sqrt(count)
    return bool(gains.mean() > needed)


def optimism(products: np.ndarray, weigh: Callable[[np.ndarray], np.ndarray]) -> float:
    """The error with each half of validation weighted from the other, over the error as fitted."""

    def error(scored: np.ndarray, seen: np.ndarray) -> float:
        weights = weigh(seen)
        return float(weights @ scored.sum(axis=0) @ weights)

    early, late = np.array_split(products, 2)
    fitted = error(products, products)
    return max((error(early, late) + error(late, early)) / fitted, 1.0) if fitted else 1.0


def best_weights(product: np.ndarray) -> np.ndarray:
    """The w ≥ 0 with sum 1 that minimises w·P·w: the direction of a least-squares solution."""
    count = len(product)
    root = np.linalg.cholesky(product / max(product.trace(), 1e-30) + 1e-10 * np.eye(count)).T
    weights, _ = nnls(np.vstack([root, np.ones(count)]), np.append(np.zeros(count), 1.0))
    return weights / weights.sum()
