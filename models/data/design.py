"""A recipe with every blank filled in from the training rows. All candidates share one."""

from datetime import datetime, time
from typing import Literal

from pydantic import BaseModel, ConfigDict

from cyclecast.models.data.covariates import SPECIAL_TREATMENT, Role
from cyclecast.models.data.panel import Kind
from cyclecast.models.data.quantiles import STANDARD_LEVELS
from cyclecast.models.data.timeline import Timeline

HOLIDAY_FLAGS = 5


class Scaler(BaseModel):
    """Mean and population standard deviation of some named columns."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    names: tuple[str, ...] = ()
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()


class SeriesScaler(Scaler):
    """A `std` of zero is unknown: the series was constant in training, or had hardly begun."""

    signed: tuple[bool, ...] = ()  # it has been negative
    whole: tuple[bool, ...] = ()  # it counts things


class Channels(Scaler):
    """Covariates. A number is one channel. A category has one a label, and one for others."""

    labels: tuple[tuple[str, ...], ...] = ()
    owned: tuple[bool, ...] = ()  # series have their own
    sparse: tuple[bool, ...] = ()  # a blank is a normal value
    events: tuple[str, ...] = ()  # those that mark some times with a 1, so that a blank is 0

    def labels_of(self, place: int) -> tuple[str, ...]:
        return self.labels[place] if self.labels else ()

    def is_sparse(self, place: int) -> bool:
        return bool(self.sparse) and self.sparse[place]

    def by_channel(self, flags: tuple[bool, ...]) -> list[bool]:
        """Each covariate's flag for each of its channels. Without flags, all are false."""
        places = range(len(self.names))
        return [
            bool(flags) and flags[place]
            for place in places
            for _ in range(len(self.labels_of(place)) + 1)
        ]

    @property
    def shared(self) -> list[bool]:
        """For each channel, whether it is the same for every series."""
        return [not owned for owned in self.by_channel(self.owned)]

    @property
    def width(self) -> int:
        return len(self.shared)


class Attributes(Channels):
    """Static ones. Those of the training series are kept, so that no request needs them."""

    figures: bytes = b""  # float32 [N, width]


class Limit(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    name: str  # of a series, an id or a column; empty for all
    value: float


class Usual(BaseModel):
    """What the screen had learnt of the series, for panels that bring only their recent rows."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    first: datetime
    last: datetime
    figures: bytes  # float32 [N, figures]


class OwnFactor(BaseModel):
    """A past covariate of stocks."""

    model_config = ConfigDict(frozen=True)

    name: str
    labels: tuple[str, ...] = ()  # the commonest, of a category
    lasts: float | None = None  # days that a figure counts for; None is until the next
    daily: bool = False  # nearly every session brings new figures


class Sizing(BaseModel):
    """What held-out rows say that a model's output stands for."""

    model_config = ConfigDict(frozen=True)

    gain: float = 1.0  # on the forecast change
    steepness: float = 1.0  # of the chance of a rise, against a normal curve's
    moves: float = 1.0  # the share of prices that changed at all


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
    series: SeriesScaler  # on prices only the names: the stocks that had a training window
    past: Channels = Channels()
    known: Channels = Channels()
    static: Attributes = Attributes()
    universe: int  # series with a window on a typical training date
    origins: int  # that it was first trained on
    bars: tuple[str, ...] = ()  # the columns besides the close that the factors read
    quantiles: tuple[float, ...] = STANDARD_LEVELS
    origin_time: time | None = None  # local; forecasts are made from this row of each day alone
    first_step: int = 1
    label_gap: int | None = None  # rows after a part's last origin whose outcomes it may use
    reach: int = 0  # rows that a model may read, if it can do without them
    holidays: str | None = None
    pretrained: str | None = None  # the name or the folder of Chronos-2, if `auto` may use it
    floors: tuple[Limit, ...] = ()
    capacities: tuple[Limit, ...] = ()
    seasonal: bool = False  # the last cycle says more about a row than the rows just before it
    last_phase: int = 0  # of the last row in the shortest cycle, where live forecasts mostly start
    pooled: bool = False  # the series are so many that they share the weights of the side terms
    most_deviations: float | None = None  # a series that strays further gets a larger unit
    screen: bool = True
    usual: Usual | None = None
    cycle_rows: tuple[int, ...] = ()  # in each of the timeline's periods; closed times have none
    factors: tuple[str, ...] = ()  # in the order that models read them
    own: tuple[OwnFactor, ...] = ()
    hold: int = 1
    trade_at: Literal["close", "open"] = "close"
    neutralise: tuple[str, ...] = ()
    exclude_st: bool = False
    benchmark: str | None = None  # if it is one of the series

    @property
    def held(self) -> range:
        """The days ahead, counted from 0, on which a stock that is bought on a forecast earns."""
        first = int(self.trade_at == "close" and self.horizon > 1)
        return range(first, first + self.hold)

    @property
    def gap(self) -> int:
        """A horizon, unless rows are so few that a window's targets are cut at a part's end."""
        return self.label_gap or self.horizon

    @property
    def steps(self) -> range:
        """Those that count."""
        return range(self.first_step, self.horizon + 1)

    @property
    def levels(self) -> tuple[float, ...]:
        """Of the quantiles that are worked out: the user's, and those that the metrics need."""
        return tuple(sorted({*STANDARD_LEVELS, *self.quantiles}))

    @property
    def roles(self) -> dict[str, Role]:
        """Of each covariate, by its name."""
        groups: dict[Role, Channels] = {
            "past": self.past,
            "known": self.known,
            "static": self.static,
        }
        of_stocks = [each.name for each in self.own]
        of_stocks += [SPECIAL_TREATMENT] if self.exclude_st else []
        roles = {name: role for role, channels in groups.items() for name in channels.names}
        return roles | dict.fromkeys(of_stocks, "past")

    @property
    def flags(self) -> int:
        """Channels that the calendar adds to the known covariates."""
        return int(bool(self.events)) + (HOLIDAY_FLAGS if self.holidays else 0)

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
