"""Prices as a target: detrended, scaled by their volatility, and scored as returns."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cyclecast.models.data import bars
from cyclecast.models.data.covariates import SPECIAL_TREATMENT
from cyclecast.models.data.design import Design, SeriesScaler, Sizing
from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.data.panel import Features, Panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.data.screening import screen_prices
from cyclecast.models.data.split import Split
from cyclecast.models.errors import UserError
from cyclecast.models.features import own_factors
from cyclecast.models.features.decomposition import decompose, price_sigma
from cyclecast.models.features.factor_table import FactorTable, factor_names
from cyclecast.models.targets.prices import ranking, scores, universe
from cyclecast.models.targets.target import Cells, ErrorScale, Scores, Target

if TYPE_CHECKING:
    from cyclecast.models.model import Model
    from cyclecast.models.targets.predictor import Predictor
    from cyclecast.models.targets.prices.inputs import PriceInputs

SERIES_SETTINGS = ("origin_time", "first_step", "floor", "capacity", "holidays")
PROBED_STOCKS = 12
WIDE_MARKET = 1_000  # stocks
NEAR_TIE_IN_RANK_IC = 0.005


class Prices(Target):
    trends, scales, seasonal = ("hp",), ("rolling",), False
    near_tie = 0.001
    relative = forgets = True

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.ranked = design.universe >= universe.MIN_STOCKS_TO_RANK

    @classmethod
    def default_horizon(cls, panel: Panel) -> int:
        return 5  # a trading week

    @classmethod
    def default_models(cls, usual: Sequence[str], series: int) -> Sequence[str]:
        """`auto` trains the trees in any case. On a wide market the networks double the time."""
        return [*(usual if series <= WIDE_MARKET else ["auto"]), "lightgbm"]

    @classmethod
    def suspects(cls, panel: Panel, design: Design | None) -> np.ndarray:
        return screen_prices(panel.values, panel.timeline, panel.series)

    @classmethod
    def forecastable(cls, panel: Panel, lookback: int, history: int) -> np.ndarray:
        traded = np.isfinite(panel.values)
        ready = traded & (traded.cumsum(axis=0) >= history) & ~universe.indices(panel.series)
        return ready if panel.members is None else ready & panel.members

    @classmethod
    def settle(cls, draft: Design, panel: Panel, split: Split, recipe: Recipe) -> dict[str, Any]:
        for name in recipe.changed(SERIES_SETTINGS):
            raise UserError(f"{name} is a setting of regular series, not of prices. Unset it.")
        benchmark = recipe.benchmark if recipe.benchmark in panel.series else None
        panel, ranked = universe.stocks_only(panel, benchmark), cls(draft).ranked
        training = cls.forecastable(panel, draft.lookback, draft.history)[: split.train.stop]
        columns = bars.usable(panel.bars, training)
        given = sorted(panel.covariates.keys() - {SPECIAL_TREATMENT})
        own = tuple(own_factors.describe(name, panel, split.train_rows) for name in given)
        built_in = factor_names(columns, ranked)
        _check_strategy(recipe, panel, columns, [*given, *built_in], ranked)
        return {
            "series": SeriesScaler(names=tuple(compress(panel.series, training.sum(axis=0)))),
            "bars": columns,
            "factors": (
                *built_in,
                *(n for each in own for n in own_factors.names_of(each, ranked)),
            ),
            "own": own,
            "hold": recipe.hold or 1,
            "trade_at": recipe.trade_at,
            "neutralise": tuple(recipe.neutralise),
            "exclude_st": recipe.exclude_st,
            "benchmark": benchmark,
        }

    @classmethod
    def decompose(cls, values: np.ndarray, hp_lambda: float, window: int) -> Features:
        return decompose(np.log(values), hp_lambda, partial(price_sigma, window=window))

    @property
    def channels(self) -> Sequence[str]:
        return ()

    @property
    def reads(self) -> Sequence[str]:
        return "slope", "cycle", "sigma"

    def encode(self, panel: Panel, device: str = "cpu") -> PriceInputs:
        from cyclecast.models.targets.prices.inputs import PriceInputs

        design = self.design
        panel = universe.stocks_only(panel, design.benchmark)
        ready = self.forecastable(panel, design.lookback, design.history)
        table = FactorTable(design, replace(panel, features=None), self.ranked)
        return PriceInputs(design, table, ready, self.features(panel), device)

    def predictor(self, model: Model) -> Predictor:
        from cyclecast.models.targets.prices.side_terms import with_side_terms

        return with_side_terms(model)

    def error_scale(self, inputs: PriceInputs, factors: bool, quantiles: bool) -> ErrorScale:
        from cyclecast.models.targets.prices.error_scale import PriceErrors

        return PriceErrors(inputs, factors and self.ranked)

    def fit_sizing(self, blocks: Iterable[Forecasts], scale: Any) -> Sizing:
        from cyclecast.models.targets.prices.sizing import fit_sizing

        return fit_sizing(blocks, scale, self.ranked)

    def require_inputs(self, panel: Panel, name: str, whole_origins: bool, factors: bool) -> None:
        missing = [column for column in self.design.bars if column not in panel.bars]
        absent = [own.name for own in self.design.own if own.name not in panel.covariates]
        if absent and (factors or self.design.neutralise):
            raise UserError(
                f"{name} needs {', '.join(absent)}: as columns, or as rows with a series_id such "
                f"as {panel.series[0]}/{absent[0]}."
            )
        if missing and factors:
            raise UserError(
                f"{name} needs the columns {', '.join(missing)}, with prices adjusted like "
                "`value`. `cyclecast export NAME clean` writes such rows."
            )

    def probe(self, times: pd.DatetimeIndex, whole_origins: bool) -> Panel:
        names = self.design.series.names[:PROBED_STOCKS]
        random = np.random.RandomState(0)  # NumPy never changes this stream
        steps, gap, above, below, volume = random.normal(0, 0.01, (5, len(times), len(names)))
        cells = {
            "open": gap,
            "high": np.maximum(gap, 0) + np.abs(above),
            "low": np.minimum(gap, 0) - np.abs(below),
            **dict.fromkeys(bars.ACTIVITY, 30 * volume),
        }
        made_up = {name: np.exp(cells[name]).astype(np.float32) for name in self.design.bars}
        closes = np.exp(2 * steps.cumsum(axis=0))
        return Panel("prices", self.design.timeline, times, names, closes, bars=made_up)

    def by_origin(self, block: Forecasts) -> pd.DataFrame:
        return scores.by_origin(block)

    def forecasts_from(self, rows: pd.DataFrame) -> Forecasts:
        return ranking.from_closes(super().forecasts_from(rows), self.design)

    def _totals(self, origins: pd.DataFrame) -> Scores:
        return scores.totals(origins)

    def cells(self, block: Forecasts, inputs: PriceInputs, train_rows: int) -> Cells:
        sigma = inputs.unit[inputs.times.get_indexer(block.origins)] / block.last
        cells = scores.return_cells(block, sigma[..., None] * inputs.growth)
        return cells | scores.ranking_cells(block) if self.ranked else cells

    def selection_loss(self, scores: Scores, by_error: bool = False) -> float:
        """A constant forecast ranks nothing, and so beats only a negative RankIC."""
        if self.ranked and not by_error:
            return -scores.get(self._selecting, 0.0)
        return super().selection_loss(scores)

    def with_benefit_of_doubt(self, loss: float) -> float:
        if self.ranked:
            return loss - NEAR_TIE_IN_RANK_IC
        return super().with_benefit_of_doubt(loss)

    def origin_losses(self, origins: pd.DataFrame) -> pd.Series:
        if self.ranked:
            return -origins.loc[origins["count"] > 0, self._selecting].fillna(0.0)
        return super().origin_losses(origins)

    @property
    def _selecting(self) -> str:
        """One step ahead leaves no return that a trade could earn."""
        return "tradable_rank_ic" if self.design.horizon > 1 else "rank_ic"


def _check_strategy(
    recipe: Recipe, panel: Panel, columns: tuple[str, ...], factors: list[str], ranked: bool
) -> None:
    if recipe.trade_at == "open" and ("open" not in columns or recipe.horizon == 1):
        raise UserError("trade_at=open needs an open, a high and a low, and a horizon above 1.")
    if recipe.exclude_st and SPECIAL_TREATMENT not in panel.covariates:
        raise UserError(
            "exclude_st needs a flag such as BaoStock's isST or Tushare's stock_st, and no stock "
            "has one. Name the column with columns.st=HEADER, or unset exclude_st."
        )
    if recipe.neutralise and not ranked:
        raise UserError(f"neutralise needs at least {universe.MIN_STOCKS_TO_RANK} stocks.")
    for name in set(recipe.neutralise) - set(factors):
        raise UserError(
            f"neutralise names {name}, which is no factor. List it in past_covariates, or choose "
            f"from {', '.join(factors)}."
        )
