"""What a kind of target must provide. It loads without PyTorch, so planning does too."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd

from cyclecast.models.data.design import Design, Sizing
from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.data.panel import Features, Panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.data.split import Split
from cyclecast.models.data.timeline import Timeline
from cyclecast.models.features.trend import default_lambda

if TYPE_CHECKING:
    from cyclecast.models.model import Model
    from cyclecast.models.targets.predictor import Predictor
    from cyclecast.models.windows.inputs import Inputs

Scores = dict[str, float]
Cells = dict[str, np.ndarray]  # by metric, [O, N, H] or 1 on an axis that it does not have


class ErrorScale(ABC):
    """Errors in units of how large they were expected to be, at the origins of some inputs."""

    states = 1  # that the series' intervals have between them
    sizing = Sizing()  # of the forecaster that it serves

    @abstractmethod
    def errors(self, block: Forecasts) -> np.ndarray:
        """[O, N, H]"""

    def own_offsets(self, block: Forecasts) -> np.ndarray | None:
        """[O, N, H, levels]: the model's own quantiles on this scale, if it gives any."""
        return None

    @abstractmethod
    def fit(self, errors: np.ndarray) -> np.ndarray:
        """[S, H, levels]: the quantiles of held-out `errors`."""

    @abstractmethod
    def with_intervals(self, block: Forecasts, offsets: np.ndarray) -> Forecasts:
        """`offsets` is [O or 1, S, H, levels]."""


class Target(ABC):
    """The class methods serve `plan`. An instance belongs to the design that it settled."""

    trends: ClassVar[tuple[Literal["hp", "none"], ...]]  # that it allows, the default first
    scales: ClassVar[tuple[Literal["training", "rolling"], ...]]
    seasonal: ClassVar[bool]
    near_tie: ClassVar[float]  # a share of the squared error
    relative = False  # its values are positive, and count as ratios: trends and errors are in logs
    forgets = False  # its features and its screen need only each series' recent rows
    baselines: tuple[str, ...] = ("naive", "ridge")  # always run, and may win
    cuts_targets: ClassVar[bool] = False  # on short data, a window may run past its part's end
    ranked = False  # forecasts are judged by how they order the series of an origin

    def __init__(self, design: Design) -> None:
        self.design = design

    @classmethod
    def default_models(cls, usual: Sequence[str], series: int) -> Sequence[str]:
        """The candidates where the user names none."""
        return usual

    @classmethod
    @abstractmethod
    def default_horizon(cls, panel: Panel) -> int: ...

    @classmethod
    def default_lookback(cls, panel: Panel) -> int:
        return 96

    @classmethod
    def hp_lambda(cls, timeline: Timeline, recipe: Recipe) -> float:
        return recipe.hp_lambda or default_lambda(timeline.step, cls.seasonal)

    @classmethod
    @abstractmethod
    def suspects(cls, panel: Panel, design: Design | None) -> np.ndarray:
        """[T, N] int8: why a reading must not be read, or 0."""

    @classmethod
    @abstractmethod
    def forecastable(cls, panel: Panel, lookback: int, history: int) -> np.ndarray:
        """[T, N] bool: the series has a whole window at this origin."""

    @classmethod
    @abstractmethod
    def settle(cls, draft: Design, panel: Panel, split: Split, recipe: Recipe) -> dict[str, Any]:
        """The parts of the design that this kind learns from the rows."""

    @classmethod
    @abstractmethod
    def decompose(cls, values: np.ndarray, hp_lambda: float, window: int) -> Features: ...

    @property
    @abstractmethod
    def reads(self) -> Sequence[str]:
        """The parts of `Features` that `encode` reads."""

    def features(self, panel: Panel) -> Features:
        """Those that came with the panel, if they were made for this design."""
        settings = self.design.hp_lambda, self.design.volatility_window
        stored = panel.features
        if stored is not None and stored.settings == settings:
            return stored
        return self.decompose(panel.values, *settings)

    @property
    @abstractmethod
    def channels(self) -> Sequence[str]:
        """The series that keep their place in every panel. None do where series come and go."""

    @abstractmethod
    def encode(self, panel: Panel, device: str = "cpu") -> Inputs: ...

    @abstractmethod
    def predictor(self, model: Model) -> Predictor:
        """The model with the side terms that it needs."""

    @abstractmethod
    def error_scale(self, inputs: Any, factors: bool, quantiles: bool) -> ErrorScale:
        """For a model that reads `factors`, or that gives `quantiles` of its own."""

    def fit_sizing(self, blocks: Iterable[Forecasts], scale: Any) -> Sizing:
        """Of a model that reads factors, from its held-out forecasts."""
        return Sizing()

    @abstractmethod
    def require_inputs(self, panel: Panel, name: str, whole_origins: bool, factors: bool) -> None:
        """Refuse a panel that lacks something that the model `name` reads."""

    @abstractmethod
    def probe(self, times: pd.DatetimeIndex, whole_origins: bool) -> Panel:
        """A few made-up series that any model of this design can read, the same every time."""

    @abstractmethod
    def by_origin(self, block: Forecasts) -> pd.DataFrame:
        """Sums and correlations at each origin, so that memory does not grow with the test."""

    @abstractmethod
    def cells(self, block: Forecasts, inputs: Any, train_rows: int) -> Cells:
        """What a scorecard averages, of a block with its intervals."""

    @abstractmethod
    def _totals(self, origins: pd.DataFrame) -> Scores:
        """The metrics of these origins that only this kind has."""

    def summarise(self, parts: Iterable[pd.DataFrame]) -> Scores:
        """The metrics of all origins together. One that is undefined is left out."""
        origins = pd.concat(list(parts))
        origins = origins[origins["count"] > 0]
        if origins.empty:
            return {}
        total = origins.sum()
        scores = {name: total[name] / total["count"] for name in ("mse", "mae")}
        scores |= self._totals(origins)
        if total["naive"]:
            scores["skill"] = round(1 - total["mse_scaled"] / total["naive"], 14)  # not -3e-17
        return {name: float(value) for name, value in scores.items()} | {"windows": len(origins)}

    def selection_loss(self, scores: Scores, by_error: bool = False) -> float:
        """Lower is better."""
        return scores.get("mse_scaled", scores.get("mse", np.inf))

    def with_benefit_of_doubt(self, loss: float) -> float:
        """A selection loss that wins the near ties."""
        return loss * (1 - self.near_tie)

    def origin_losses(self, origins: pd.DataFrame) -> pd.Series:
        """`selection_loss` at each origin of `by_origin` that has an outcome."""
        origins = origins[origins["count"] > 0]
        return origins["mse_scaled"] / origins["count"]

    def forecasts_from(self, rows: pd.DataFrame) -> Forecasts:
        """Stored rows as arrays, without any that lie beyond this design's series or steps."""
        names = self.channels or rows["series_id"].unique()
        within = rows["series_id"].isin(names) & rows["step"].isin(self.design.steps)
        return Forecasts.from_rows(rows[within], names, self.design.steps)
