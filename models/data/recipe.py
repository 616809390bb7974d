"""The settings that decide what is forecast, and how."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

BACKTEST_SETTINGS = {"folds", "window", "top_k", "trade_cost"}


class Recipe(BaseModel):
    """What every model of a dataset shares. None means: pick it from the data."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    lookback: int | None = Field(None, ge=2, le=10_000)
    horizon: int | None = Field(None, ge=1, le=5_000)
    seed: int = Field(0, ge=0, lt=2**31)
    test_start: datetime | None = None
    folds: int = Field(4, ge=0, le=1_000)  # refits in the backtest; 0 scores a model as trained
    window: int | None = Field(None, ge=20)  # origins that a fold is fitted on; None is all before
    top_k: int | None = Field(None, ge=1)  # stocks in the backtest's portfolio
    trade_cost: float = Field(0.001, ge=0, lt=0.1)  # share of the worth of each purchase and sale
    trend: Literal["hp", "none"] | None = None  # prices always use "hp"
    hp_lambda: float | None = Field(None, gt=0, le=1e12)
    scale: Literal["training", "rolling"] | None = None  # prices always use "rolling"
    volatility_window: int = Field(20, ge=2, le=1_000)
    screen: bool = True  # keep suspect readings from the models
    period: int | None = Field(None, ge=1, le=100_000)
    events: list[datetime] = []  # days flagged to the models that read calendar features
    device: Literal["auto", "cpu", "cuda"] = "auto"
    model: dict[str, dict[str, Any]] = {}  # each model's own settings, and its `preset`
