"""A backtest's scores by step, by series and by year, and those of its intervals and ranking."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cyclecast.models.data.forecasts import LEVELS, Forecasts
from cyclecast.models.inputs import Inputs
from cyclecast.models.scores import (
    MIN_STOCKS_TO_RANK,
    Scores,
    correlations,
    ranks_stocks,
    step_returns,
    trading_score,
)

QUANTILES = np.array(list(LEVELS.values()))
FIFTH = 0.2
# Each part of the scorecard, and the axes of [O, N, H] that it sums over.
PARTS = {"step": (0, 1), "series_id": (0, 2), "year": (1, 2)}


class Scorecard:
    """Keeps sums, so that memory does not grow with the test. Prices are scored as returns."""

    def __init__(self, inputs: Inputs, train_rows: int) -> None:
        self._inputs, self._prices = inputs, inputs.design.kind == "prices"
        self._sums = dict.fromkeys(PARTS, pd.DataFrame())
        self._spreads: list[pd.Series] = []
        if not self._prices:
            training = pd.DataFrame(inputs.values[:train_rows])
            seasonal = training.diff(min(inputs.design.period, train_rows // 2)).abs().mean()
            self._seasonal_error = seasonal.where(seasonal > 0).to_numpy()[:, None]

    def add(self, block: Forecasts) -> None:
        """`block` has its intervals."""
        labels = {
            "step": np.arange(1, block.forecast.shape[-1] + 1),
            "series_id": block.series,
            "year": pd.DatetimeIndex(block.origins).year,
        }
        cells = self._price_cells(block) if self._prices else self._series_cells(block)
        sums: dict[str, dict] = {part: {} for part in PARTS}
        for name, values in cells.items():
            seen = np.isfinite(values)
            values = np.where(seen, values, 0.0)
            for part, axes in PARTS.items():
                # A correlation has no series of its own, and a peak no step.
                if (total := values.sum(axis=axes)).size == len(labels[part]):
                    sums[part] |= {("sum", name): total, ("count", name): seen.sum(axis=axes)}
        for part, columns in sums.items():
            added = pd.concat([self._sums[part], pd.DataFrame(columns, pd.Index(labels[part]))])
            self._sums[part] = added.groupby(level=0).sum()
        if ranks_stocks(self._inputs.design):
            self._spreads.append(_quantile_spread(block))

    def by(self, part: str) -> pd.DataFrame:
        """Rows of `part, metric, value`."""
        means = self._sums[part]["sum"] / self._sums[part]["count"]
        rows = means.rename_axis(part).reset_index().melt(part, var_name="metric")
        return rows.dropna()

    def overall(self) -> Scores:
        total = self._sums["year"].sum()
        scores = (total["sum"] / total["count"]).drop("decay_rank_ic", errors="ignore")
        if self._spreads:
            scores["quantile_spread"] = pd.concat(self._spreads).mean()
        return scores.dropna().to_dict()

    def _price_cells(self, block: Forecasts) -> dict[str, np.ndarray]:
        inputs, last = self._inputs, block.last[..., None]
        assert block.quantiles is not None
        predicted, actual = block.forecast / last - 1, block.actual / last - 1
        actual = np.where(np.isfinite(predicted), actual, np.nan)
        cells = _error_cells(actual - predicted)
        cells |= _interval_cells(actual, block.quantiles / last[..., None] - 1)
        cells["brier"] = np.square(block.p_rise - np.heaviside(actual, 0))
        # The textbook intervals: no change, a normal curve, and the trailing σ times √h.
        sigma = inputs.unit[inputs.times.get_indexer(block.origins)] / block.last
        gaussian = np.expm1((sigma[..., None] * inputs.growth)[..., None] * ndtri(QUANTILES))
        cells |= {f"gaussian_{name}": v for name, v in _interval_cells(actual, gaussian).items()}
        if ranks_stocks(inputs.design):
            score = np.broadcast_to(trading_score(block)[..., None], actual.shape)
            by_date = correlations(predicted, actual)
            by_date["decay_rank_ic"] = correlations(score, step_returns(block))["rank_ic"]
            cells |= {name: values[:, None] for name, values in by_date.items()}
        return cells

    def _series_cells(self, block: Forecasts) -> dict[str, np.ndarray]:
        assert block.quantiles is not None
        std, error = (
            np.array(self._inputs.design.series.std)[:, None],
            block.actual - block.forecast,
        )
        pair = [np.where(np.isnan(error), np.nan, part) for part in (block.actual, block.forecast)]
        peak = np.abs(np.subtract(*np.fmax.reduce(pair, axis=-1, keepdims=True)))
        return (
            _error_cells(error)
            | {"mse_scaled": np.square(error / std), "mase": np.abs(error) / self._seasonal_error}
            | {"peak_error": peak, "peak_error_scaled": peak / std}
            | _interval_cells(block.actual / std, block.quantiles / std[..., None])
        )


def information_ratios(origins: pd.DataFrame) -> Scores:
    """Each daily correlation of `by_origin`: its mean over its standard deviation."""
    daily = origins.filter(regex="(^|_)ic$")
    ratios = (daily.mean() / daily.std()).add_suffix("ir")
    return ratios[np.isfinite(ratios)].to_dict()


def _error_cells(error: np.ndarray) -> dict[str, np.ndarray]:
    return {"mse": np.square(error), "mae": np.abs(error)}


def _interval_cells(actual: np.ndarray, quantiles: np.ndarray) -> dict[str, np.ndarray]:
    above = actual[..., None] - quantiles
    loss = above * (QUANTILES - (above < 0))
    blank = 0 * above[..., 0]  # NaN where there is no outcome or no interval
    return {
        "coverage_90": blank + ((above[..., 0] >= 0) & (above[..., 4] <= 0)),
        "coverage_50": blank + ((above[..., 1] >= 0) & (above[..., 3] <= 0)),
        "pinball": loss.mean(axis=-1),
        "pinball_90": (loss[..., 0] + loss[..., 4]) / 2,
    }


def _quantile_spread(block: Forecasts) -> pd.Series:
    """At each origin, the tradable return of the best fifth by score, less that of the worst."""
    returns = pd.DataFrame(step_returns(block)[..., :2][..., -1])
    score = pd.DataFrame(trading_score(block)).where(returns.notna())
    count = score.count(axis=1)
    place = score.rank(axis=1).sub(0.5).div(count, axis=0)
    spread = returns[place > 1 - FIFTH].mean(axis=1) - returns[place < FIFTH].mean(axis=1)
    return spread[count >= MIN_STOCKS_TO_RANK]
