"""A recipe with every blank filled in from the training rows. All candidates share one."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from cyclecast.models.data.panel import Kind
from cyclecast.models.data.timeline import Timeline


class Scaler(BaseModel):
    """Mean and population standard deviation of some named columns."""

    model_config = ConfigDict(frozen=True)

    names: tuple[str, ...] = ()
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()


class Usual(BaseModel):
    """What the screen had learnt of the series, for panels that bring only their recent rows."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    first: datetime
    last: datetime
    figures: bytes  # float32 [N, figures]


class Design(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Kind
    timeline: Timeline
    lookback: int
    horizon: int
    warmup: int  # rows that the filter and σ need before a window starts
    trend: Literal["hp", "none"]
    hp_lambda: float
    scale: Literal["training", "rolling"]
    volatility_window: int
    period: int
    events: tuple[datetime, ...]
    series: Scaler  # on prices only the names: the stocks that had a training window
    past: Scaler
    known: Scaler
    universe: int  # series with a window on a typical training date
    origins: int  # that it was first trained on
    bars: tuple[str, ...] = ()  # the columns besides the close that the factors read
    screen: bool = True
    usual: Usual | None = None
    cycle_rows: tuple[int, ...] = ()  # in each of the timeline's periods; closed times have none
    factors: tuple[str, ...] = ()  # in the order that models read them

    @property
    def rows_in(self) -> dict[int, int]:
        """The rows in a cycle of so many ticks."""
        return dict(zip(self.timeline.periods, self.cycle_rows, strict=False))

    @property
    def period_rows(self) -> int:
        return self.rows_in.get(self.period, self.period)

    @property
    def history(self) -> int:
        """Rows that a series needs before it can be forecast."""
        return self.lookback + self.warmup
