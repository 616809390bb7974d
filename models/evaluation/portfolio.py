"""What holding the best-scored stocks would have earned. A scorecard, not a trading simulator."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cyclecast.models.data.panel import Panel
from cyclecast.models.targets.target import Scores

MOST_HELD, HELD_SHARE = 50, 0.2  # the default number of stocks, and its share of a small universe
REPLACED_SHARE = 0.1  # of the holdings, at most, in one session
YEAR = pd.Timedelta(days=365.25)


@dataclass(frozen=True)
class Locks:
    """Each is [T, N] bool: the bar closed at its price limit."""

    up: np.ndarray  # so nobody sells, and it cannot be bought
    down: np.ndarray


def default_top_k(universe: int) -> int:
    return max(min(MOST_HELD, int(HELD_SHARE * universe)), 1)


def top_k_curve(
    panel: Panel, scores: np.ndarray, locks: Locks, top_k: int, cost: float
) -> pd.DataFrame:
    """One row a session. `scores` is [T, N], NaN where there is no forecast.

    A score from the close of row t is traded at the close of t + 1, and earns from then on. A
    stock that does not trade keeps its last price. The benchmark holds every stock that has a
    score in equal weights, at no cost.
    """
    values = panel.values
    scored = np.flatnonzero(np.isfinite(scores[:-2]).any(axis=1))
    if not len(scored):
        return pd.DataFrame()
    price = np.full(values.shape[1], np.nan)
    held, cash, days = np.zeros(values.shape[1]), 1.0, []  # held is the worth of each position
    for origin in range(scored[0], scored[-1] + 1):
        row, score, worth = origin + 1, scores[origin], cash + held.sum()
        trading = np.isfinite(values[row])
        sell, buy = _orders(
            score, held > 0, trading & ~locks.up[row], trading & ~locks.down[row], top_k
        )
        sold = held[sell].sum()
        held[sell], cash = 0.0, cash + sold * (1 - cost)
        spent = cash * len(buy) / max(top_k - np.count_nonzero(held), 1)
        held[buy], cash = spent / max(len(buy), 1) / (1 + cost), cash - spent
        traded = sold + held[buy].sum()
        for known in values[origin : row + 1]:
            price = np.where(np.isnan(known), price, known)
        change = np.nan_to_num(values[row + 1] / price - 1)
        held *= 1 + change
        universe = change[np.isfinite(score)]
        days.append(
            {
                "ts": panel.times[row + 1],
                "net_return": (cash + held.sum()) / worth - 1,
                "benchmark_return": universe.mean() if len(universe) else 0.0,
                "cost": cost * traded / worth,
                "turnover": traded / worth / 2,
                "holdings": np.count_nonzero(held),
            }
        )
    curve = pd.DataFrame(days)
    growth = (1 + curve[["net_return", "benchmark_return"]]).cumprod()
    return curve.assign(value=growth["net_return"], benchmark=growth["benchmark_return"])


def summarise_curve(curve: pd.DataFrame) -> Scores:
    """Returns are means, scaled to a year. Turnover is one way, for each session."""
    if len(curve) < 2:
        return {}
    per_year = (len(curve) - 1) * (YEAR / (curve["ts"].iloc[-1] - curve["ts"].iloc[0]))
    excess = curve["net_return"] - curve["benchmark_return"]
    scores = {
        "portfolio_return": per_year * curve["net_return"].mean(),
        "benchmark_return": per_year * curve["benchmark_return"].mean(),
        "excess_return": per_year * excess.mean(),
        "max_drawdown": (1 - curve["value"] / curve["value"].cummax().clip(lower=1)).max(),
        "turnover": curve["turnover"].mean(),
    }
    if excess.std() > 0:
        scores["information_ratio"] = math.sqrt(per_year) * excess.mean() / excess.std()
    return {name: float(value) for name, value in scores.items()}


def _orders(
    score: np.ndarray, held: np.ndarray, buyable: np.ndarray, sellable: np.ndarray, top_k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The worst holdings that have left the top k make room for the best stocks on offer."""
    offered = buyable & ~held & np.isfinite(score)
    ranked = np.argsort(-score, kind="stable")  # a holding with no score comes last
    ranked = ranked[(held | offered)[ranked]]
    fallen = ranked[top_k:][::-1]
    sell = fallen[(held & sellable)[fallen]][: math.ceil(REPLACED_SHARE * top_k)]
    return sell, ranked[offered[ranked]][: top_k - held.sum() + len(sell)]
