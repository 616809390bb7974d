"""Scores of forecasts: summed up by origin first, so that memory does not grow with the test."""

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from cyclecast.models.data.design import Design
from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.features.rolling import places

MIN_STOCKS_TO_RANK = 10
NO_CHANGE = 1e-12  # a smaller return is rounding
RANK_ICS = ["rank_ic", "tradable_rank_ic"]

Scores = dict[str, float]


def by_origin(block: Forecasts, design: Design) -> pd.DataFrame:
    """Sums and correlations at each origin. Prices are scored as returns from the origin."""
    last = block.last[..., None]
    if design.kind == "prices":
        predicted, actual = block.forecast / last - 1, block.actual / last - 1
        no_change, weight = actual, np.ones((1, 1))
    else:
        predicted, actual, no_change = block.forecast, block.actual, block.actual - last
        weight = 1 / np.array(design.series.std)[None]
    scored = np.isfinite(predicted) & np.isfinite(actual)
    error = np.where(scored, actual - predicted, 0.0)
    squared, absolute = np.square(error).sum(axis=2), np.abs(error).sum(axis=2)  # [O, N]
    naive = np.square(np.where(scored, no_change, 0.0)).sum(axis=2)
    sums = {
        "count": scored.sum(axis=(1, 2)),
        "mse": squared.sum(axis=1),
        "mae": absolute.sum(axis=1),
        "mse_scaled": (squared * weight**2).sum(axis=1),
        "mae_scaled": (absolute * weight).sum(axis=1),
        "naive": (naive * weight**2).sum(axis=1),
    }
    if design.kind == "prices":
        predicted, actual = (np.where(scored, part, np.nan) for part in (predicted, actual))
        sums |= directions(predicted, actual)
        sums |= {name: _mean(steps) for name, steps in correlations(predicted, actual).items()}
        tradable = correlations(trading_score(block)[..., None], step_returns(block)[..., 1:2])
        sums |= {f"tradable_{name}": _mean(steps) for name, steps in tradable.items()}
    return pd.DataFrame(sums, index=block.origins)


def summarise(parts: Iterable[pd.DataFrame]) -> Scores:
    """The metrics of all origins together. One that is undefined is left out."""
    origins = pd.concat(list(parts))
    origins = origins[origins["count"] > 0]
    total = origins.sum()
    if origins.empty:
        return {}
    scores = {name: total[name] / total["count"] for name in ("mse", "mae")}
    if "rises" not in origins:
        scores |= {name: total[name] / total["count"] for name in ("mse_scaled", "mae_scaled")}
    else:
        if total["calls"]:
            scores["direction_accuracy"] = total["hits"] / total["calls"]
        if total["moves"]:  # what always calling the commoner direction would score
            rising = total["rises"] / total["moves"]
            scores["direction_base_rate"] = max(rising, 1 - rising)
        scores |= origins[["ic", "tradable_ic", *RANK_ICS]].mean().dropna().to_dict()
    if total["naive"]:
        scores["skill"] = 1 - total["mse_scaled"] / total["naive"]
    return {name: float(value) for name, value in scores.items()} | {"windows": len(origins)}


def ranks_stocks(design: Design) -> bool:
    return design.kind == "prices" and design.universe >= MIN_STOCKS_TO_RANK


def selection_loss(scores: Scores, design: Design, by_error: bool = False) -> float:
    """Lower is better. A constant forecast ranks nothing, and so beats only a negative RankIC."""
    if ranks_stocks(design) and not by_error:
        return -float(np.mean([scores.get(name, 0.0) for name in _selecting(design)]))
    return scores.get("mse_scaled", scores.get("mse", np.inf))


def origin_losses(origins: pd.DataFrame, design: Design) -> pd.Series:
    """`selection_loss` at each origin of `by_origin` that has an outcome."""
    origins = origins[origins["count"] > 0]
    if ranks_stocks(design):
        return -origins[_selecting(design)].fillna(0.0).mean(axis=1)
    return origins["mse_scaled"] / origins["count"]


def directions(
    predicted: np.ndarray, actual: np.ndarray, no_change: float = NO_CHANGE
) -> dict[str, np.ndarray]:
    """An unchanged price has no direction to get right, and a forecast of no change calls none."""
    moves = np.abs(actual) > no_change
    calls = moves & (np.abs(predicted) > no_change)
    counts = {
        "moves": moves,
        "rises": moves & (actual > 0),
        "calls": calls,
        "hits": calls & (predicted * actual > 0),
    }
    return {name: cells.sum(axis=(1, 2)) for name, cells in counts.items()}


def _selecting(design: Design) -> list[str]:
    """Every step's return includes the first, which cannot be traded; so both RankICs count."""
    return RANK_ICS[: design.horizon]


def trading_score(block: Forecasts) -> np.ndarray:
    """[O, N] the forecast return from step 1 to step 2: the first that follows a trade on it.

    With a horizon of 1, the return to step 1 is all that there is.
    """
    path = np.concatenate([block.last[..., None], block.forecast[..., :2]], axis=-1)
    return path[..., -1] / path[..., -2] - 1


def step_returns(block: Forecasts) -> np.ndarray:
    """[O, N, H] the actual return from each step's eve to that step."""
    path = np.concatenate([block.last[..., None], block.actual], axis=-1)
    return path[..., 1:] / path[..., :-1] - 1


def correlations(predicted: np.ndarray, actual: np.ndarray) -> dict[str, np.ndarray]:
    """[O, H] across the stocks that have both, at each origin and step."""
    both = np.isfinite(predicted) & np.isfinite(actual)
    origins, stocks, steps = both.shape
    # Rounded, so that equal returns tie whatever the prices' scale.
    pair = [
        np.where(both, part, np.nan).transpose(0, 2, 1).reshape(-1, stocks).round(12)
        for part in (predicted, actual)
    ]
    ranks = [places(part) for part in pair]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all-NaN rows
        return {
            name: _pearson(x, y).reshape(origins, steps)
            for name, (x, y) in {"ic": pair, "rank_ic": ranks}.items()
        }


def _mean(steps: np.ndarray) -> np.ndarray:
    return pd.DataFrame(steps).mean(axis=1).to_numpy(float)


def _pearson(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    enough = np.isfinite(x).sum(axis=1) >= MIN_STOCKS_TO_RANK
    x, y = (np.nan_to_num(part - np.nanmean(part, axis=1, keepdims=True)) for part in (x, y))
    spread_x, spread_y = np.linalg.norm(x, axis=1), np.linalg.norm(y, axis=1)
    defined = enough & (np.minimum(spread_x, spread_y) > NO_CHANGE)
    return np.where(defined, (x * y).sum(axis=1) / (spread_x * spread_y), np.nan)
