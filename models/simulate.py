"""A seeded stock market whose true returns and corporate actions are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cyclecast.models.data.bars import COLUMNS, lay_out
from cyclecast.models.data.panel import Panel
from cyclecast.models.data.timeline import Timeline


@dataclass(frozen=True)
class Break:
    """From session `at` on, volatility is multiplied and returns gain a bias."""

    at: int
    volatility: float = 1.0
    bias: float = 0.0  # in standard deviations of a calm day's return


@dataclass(frozen=True)
class Market:
    """The settings of a simulation. Rates are per stock and session."""

    stocks: int = 20
    sessions: int = 1000
    seed: int = 0
    start: str = "2010-01-04"
    calendar: str | None = None  # an exchange's sessions instead of weekdays
    volatility: float = 0.02
    common: float = 0.3  # share of the variance that all stocks have in common
    tail: float = 5.0  # degrees of freedom of the Student t shocks
    garch: tuple[float, float] = (0.08, 0.90)  # (0, 0) is constant volatility
    signal: float = 0.0  # planted correlation between a stock's consecutive own returns
    shock: Break | None = None
    dividend_rate: float = 1 / 250
    split_rate: float = 1 / 1500
    suspension_rate: float = 1 / 400
    turnover: float = 0.2  # share of the stocks that list late, and half as many delist

    @property
    def timeline(self) -> Timeline:
        return Timeline(frequency="B", calendar=self.calendar)

    def bars(self) -> pd.DataFrame:
        """Unadjusted daily bars in BaoStock's layout, with the right answer in `true_value`.

        A suspended session copies the last close, with `tradestatus` 0 and no volume.
        """
        times, value, listed, trading = self._simulate()
        rng = np.random.default_rng([self.seed, 1])
        shape = value.shape
        dividend = (rng.random(shape) < self.dividend_rate) * rng.uniform(0.005, 0.04, shape)
        split = np.where(rng.random(shape) < self.split_rate, rng.choice([1.5, 2.0], shape), 1.0)
        step = np.where(trading, split / (1 - dividend), 1.0)
        close = value / step.cumprod(axis=0)
        preclose = np.vstack([close[:1], close[:-1]]) / step
        spread = trading * np.abs(rng.normal(0, self.volatility / 3, (2, *shape)))
        opening = np.sqrt(preclose * close)
        volume = trading * rng.lognormal(14, 0.5, shape).round()
        columns = {
            "open": opening,
            "high": np.maximum(opening, close) * np.exp(spread[0]),
            "low": np.minimum(opening, close) * np.exp(-spread[1]),
            "close": close,
            "preclose": preclose,
            "volume": volume,
            "amount": volume * close,
            "tradestatus": trading.astype(int),
            "true_value": value,
        }
        row, column = np.nonzero(listed)
        keys = {"date": times[row], "code": np.array(self._codes)[column], "adjustflag": 3}
        return pd.DataFrame(keys | {name: cells[listed] for name, cells in columns.items()})

    def panel(self) -> Panel:
        """The adjusted prices that cleaning `bars` should give, up to a constant per stock."""
        times, value, _, trading = self._simulate()
        rows = self.bars().query("tradestatus == 1")
        columns = {name: rows[name].to_numpy() for name in COLUMNS}
        row, column = np.nonzero(trading)
        bars = lay_out(columns, rows["close"].to_numpy(), (row, column), value.shape)
        values = np.where(trading, value, np.nan)
        return Panel("prices", self.timeline, times, self._codes, values, bars=bars)

    @property
    def _codes(self) -> tuple[str, ...]:
        return tuple(f"{600000 + stock}.SH" for stock in range(self.stocks))

    def _simulate(self) -> tuple[pd.DatetimeIndex, np.ndarray, np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self.seed, 0])
        before = pd.Timestamp(self.start) - pd.offsets.BDay()
        times = self.timeline.following(before, self.sessions).as_unit("us")
        price = rng.uniform(5, 50, self.stocks) * np.exp(self._log_returns(rng).cumsum(axis=0))
        listed, trading = self._trading_days(rng)
        # News during a suspension shows on resumption; until then the last close is repeated.
        value = pd.DataFrame(np.where(trading, price, np.nan)).ffill().bfill().to_numpy()
        return times, value, listed, trading

    def _log_returns(self, rng: np.random.Generator) -> np.ndarray:
        # Column 0 is the common factor. Each column follows its own GARCH(1, 1) of variance 1.
        noise = rng.standard_t(self.tail, (self.sessions, self.stocks + 1))
        noise *= np.sqrt((self.tail - 2) / self.tail)
        alpha, beta = self.garch
        variance = np.ones(self.stocks + 1)
        for row in noise:
            row *= np.sqrt(variance)
            variance = 1 - alpha - beta + alpha * row**2 + beta * variance
        own = noise[:, 1:]
        for session in range(1, self.sessions if self.signal else 0):
            own[session] *= np.sqrt(1 - self.signal**2)
            own[session] += self.signal * own[session - 1]
        returns = np.sqrt(self.common) * noise[:, :1] + np.sqrt(1 - self.common) * own
        if self.shock:
            after = slice(self.shock.at, None)
            returns[after] = returns[after] * self.shock.volatility + self.shock.bias
        return self.volatility * returns

    def _trading_days(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        session = np.arange(self.sessions)[:, None]
        fate = rng.random(self.stocks)
        fate[0] = 0.5  # one stock always trades, so that every session has a row
        moment = rng.integers(1, self.sessions // 2 + 1, self.stocks)
        first = np.where(fate < self.turnover, moment, 0)
        last = self.sessions - 1 - np.where(fate > 1 - self.turnover / 2, moment, 0)
        first[0], last[0] = 0, self.sessions - 1
        listed = (session >= first) & (session <= last)
        halts = rng.random(listed.shape) < self.suspension_rate
        halts[:, 0] = False
        resumes = np.maximum.accumulate(halts * (session + rng.geometric(0.2, halts.shape)))
        return listed, listed & ((session >= resumes) | (session == first))
