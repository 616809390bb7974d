"""Holding the best-scored stocks: the rule that gives the orders, and what it would have earned."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cyclecast.models.data.panel import Panel
from cyclecast.models.evaluation.costs import Costs
from cyclecast.models.features.rolling import carried_forward, normal_ranks
from cyclecast.models.targets.target import Scores

MOST_HELD, HELD_SHARE = 50, 0.2  # the default number of stocks, and its share of a small universe
USUAL_MARGIN, USUAL_ROUND_TRIP = 2.0, 0.002
MARGINS = np.arange(0, 5.1, 0.5)
CLEAR = 2.0  # standard errors
YEAR = pd.Timedelta(days=365.25)


@dataclass(frozen=True)
class Rule:
    top_k: int
    margin: float  # by which a stock must outscore the one that it replaces, in deviations

    def orders(
        self, score: np.ndarray, held: np.ndarray, traded: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The stocks to sell, worst first, and those to buy, best first. Each argument is [N].

        A holding that `traded` at the origin but has no score is sold. A suspended one stays.
        """
        # Only the order counts. Models grow surer of losers as they learn, and a long tail of
        # those would widen the deviation, and so slow the trading among the winners.
        score = normal_ranks(score[None])[0]
        scored = np.isfinite(score)
        if not scored.any() or not (deviation := score[scored].std()):
            return np.zeros(0, int), np.zeros(0, int)
        order = np.argsort(-score, kind="stable")  # those with no score come last
        offered, worst = order[(scored & ~held)[order]], order[(held & traded)[order]][::-1]
        forced = max(np.count_nonzero(~scored[worst]), held.sum() - self.top_k)
        free = self.top_k - held.sum() + len(worst[:forced])
        rivals, kept = offered[max(free, 0) :], worst[forced:]
        pairs = min(len(rivals), len(kept))
        gains = score[rivals[:pairs]] - score[kept[:pairs]]
        swaps = np.count_nonzero(gains > self.margin * deviation)
        return worst[: forced + swaps], offered[: max(free + swaps, 0)]

    def stake(self, cash: float, holdings: int) -> float:
        """What each purchase may cost, once the sales are made."""
        return cash / max(self.top_k - holdings, 1)


@dataclass(frozen=True)
class Locks:
    """Each is [T, N] bool: at the time of trading, the price stood at its limit."""

    up: np.ndarray  # so nobody sells, and it cannot be bought
    down: np.ndarray


@dataclass(frozen=True)
class Outcome:
    curve: pd.DataFrame  # one row a session
    holdings: pd.DataFrame  # `ts, series_id, weight`, after that session's trades


class Exchange:
    """Fills orders at the open or the close after their origin."""

    def __init__(
        self, panel: Panel, at: str, locks: Locks, costs: Costs, index: np.ndarray | None = None
    ) -> None:
        """`index` [T] is the benchmark's level at that time of day."""
        self.panel, self.locks, self.costs, self.index = panel, locks, costs, index
        prices, self._traded = panel.prices(at), np.isfinite(panel.values)
        self._open_for_trade = np.isfinite(prices)
        # A stock that does not trade keeps its last price.
        self._marks = carried_forward(np.where(self._open_for_trade, prices, panel.values))

    def follow(self, scores: np.ndarray, rule: Rule) -> Outcome:
        """`scores` is [T, N], NaN where there is none. Equal weights of them all pay no costs."""
        scored = np.flatnonzero(np.isfinite(scores[:-2]).any(axis=1))
        if not len(scored):
            return Outcome(pd.DataFrame(), pd.DataFrame())
        origins = np.arange(scored[0], scored[-1] + 1)
        held, cash = np.zeros(scores.shape[1]), 1.0  # held is the worth of each position
        days, weights, universe = [], [], np.zeros(len(held), bool)
        for origin in origins:
            row, score, worth = origin + 1, scores[origin], cash + held.sum()
            sell, buy = rule.orders(score, held > 0, self._traded[origin])
            ordered, (buying, selling) = len(sell) + len(buy), self.costs.at(row)
            sell = sell[self._open_for_trade[row, sell] & ~self.locks.down[row, sell]]
            sold, paid = held[sell].sum(), held[sell] @ selling[sell]
            held[sell], cash = 0.0, cash + sold - paid
            kept = int(np.count_nonzero(held))
            buy = buy[: max(rule.top_k - kept, 0)]  # a sale that failed pays for no purchase
            buy = buy[self._open_for_trade[row, buy] & ~self.locks.up[row, buy]]
            stake = rule.stake(cash, kept)
            held[buy], cash = stake / (1 + buying[buy]), cash - stake * len(buy)
            paid, turned = paid + held[buy] @ buying[buy], sold + held[buy].sum()
            weights.append(held / (cash + held.sum()))
            change = np.nan_to_num(self._marks[row + 1] / self._marks[row] - 1)
            held = held * (1 + change)
            universe = np.isfinite(score) if np.isfinite(score).any() else universe
            days.append(
                {
                    "net_return": (cash + held.sum()) / worth - 1,
                    "benchmark_return": change[universe].mean(),
                    "cost": paid / worth,
                    "turnover": turned / worth / 2,
                    "holdings": np.count_nonzero(held),
                    "orders": ordered,
                    "blocked": ordered - len(sell) - len(buy),
                }
            )
        return Outcome(self._curve(days, origins), self._holdings(np.stack(weights), origins))

    def _curve(self, days: list[dict], origins: np.ndarray) -> pd.DataFrame:
        curve, index = pd.DataFrame(days), self.index
        curve.insert(0, "ts", self.panel.times[origins + 2])
        growth = (1 + curve[["net_return", "benchmark_return"]]).cumprod()
        return curve.assign(
            value=growth["net_return"],
            benchmark=growth["benchmark_return"],
            index_return=np.nan if index is None else index[origins + 2] / index[origins + 1] - 1,
        )

    def _holdings(self, weights: np.ndarray, origins: np.ndarray) -> pd.DataFrame:
        day, column = np.nonzero(weights)
        names, times = np.array(self.panel.series, object), self.panel.times[origins + 1]
        return pd.DataFrame(
            {"ts": times[day], "series_id": names[column], "weight": weights[day, column]}
        )


def default_top_k(universe: int) -> int:
    return max(min(MOST_HELD, int(HELD_SHARE * universe)), 1)


def usual_margin(round_trip: float, hold: int) -> float:
    """The cube root of the costs over the score's size, which grows with the root of `hold`."""
    return USUAL_MARGIN * (round_trip / USUAL_ROUND_TRIP / math.sqrt(hold)) ** (1 / 3)


def choose_rule(
    exchange: Exchange, scores: np.ndarray, top_k: int, hold: int, turnover: float | None
) -> Rule:
    """From held-out `scores`: the margin that gives this `turnover`, or else that earns most.

    A year or two says little, so another margin must clearly beat the usual one. None may turn
    the holdings over more often than once in `hold` sessions.
    """
    last = int(np.flatnonzero(np.isfinite(scores).any(axis=1)).max(initial=0))
    usual = usual_margin(exchange.costs.round_trip(last), hold)
    margins = np.union1d(MARGINS, usual)
    curves = [exchange.follow(scores, Rule(top_k, margin)).curve[1:] for margin in margins]
    if len(curves[0]) < 2:
        return Rule(top_k, usual)
    turnovers = np.minimum.accumulate([curve["turnover"].mean() for curve in curves])
    if turnover is not None:
        return Rule(top_k, float(np.interp(-turnover, -turnovers, margins)))
    slowest = min(int(np.count_nonzero(turnovers > 1 / hold)), len(margins) - 1)
    start = max(int(margins.searchsorted(usual)), slowest)
    returns = np.stack([curve["net_return"] for curve in curves])
    gains = returns[slowest:] - returns[start]
    sure = gains.mean(axis=1) - CLEAR * gains.std(axis=1) / math.sqrt(gains.shape[1])
    return Rule(top_k, float(margins[slowest + sure.argmax() if sure.max() > 0 else start]))


def sessions_a_year(times: pd.Series | pd.Index) -> float:
    return (len(times) - 1) * (YEAR / (times.max() - times.min()))


def summarise_curve(curve: pd.DataFrame) -> Scores:
    """Returns are means, scaled to a year. Turnover is one way, for each session."""
    if len(curve) < 2:
        return {}
    per_year = sessions_a_year(curve["ts"])
    scores = {
        "portfolio_return": per_year * curve["net_return"].mean(),
        "benchmark_return": per_year * curve["benchmark_return"].mean(),
        "max_drawdown": (1 - curve["value"] / curve["value"].cummax().clip(lower=1)).max(),
        "turnover": curve["turnover"].mean(),
        "yearly_cost": per_year * curve["cost"].mean(),
        "blocked_orders": curve["blocked"].sum(),
    }
    for prefix, column in (("", "benchmark_return"), ("index_", "index_return")):
        if len(excess := (curve["net_return"] - curve[column]).dropna()):
            scores[f"{prefix}excess_return"] = per_year * excess.mean()
        if excess.std() > 0:
            scores[f"{prefix}information_ratio"] = (
                math.sqrt(per_year) * excess.mean() / excess.std()
            )
    return {name: float(value) for name, value in scores.items()}
