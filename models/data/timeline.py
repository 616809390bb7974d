"""The grid of times that a dataset's rows lie on, and how it continues past the last row."""

from functools import cache, lru_cache

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from cyclecast.models.data.calendars import exchange

DAY = pd.Timedelta(days=1)


class Timeline(BaseModel):
    """Times are naive everywhere: trading dates for daily bars, UTC when `timezone` is set."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    frequency: str  # a pandas offset such as "10min", "h", "D", "B", "7D" or "MS"
    calendar: str | None = None  # an exchange_calendars name, whose sessions are then the grid
    timezone: str | None = None
    bars: tuple[int, ...] = ()  # within a session, each bar's minute of the day at the exchange

    def grid(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
        """Every time from `first` to `last` at which a row is expected."""
        if self.calendar is None:
            return pd.date_range(first, last, freq=self.frequency)
        market = exchange(self.calendar)
        if not self.bars:
            return market.between(first, last)
        days = self.local(pd.DatetimeIndex([first, last])).normalize()
        times = self._bars_of(market.between(days[0], days[1]))
        return times[times.slice_indexer(first, last)]

    def following(self, last: pd.Timestamp, count: int) -> pd.DatetimeIndex:
        """The `count` grid times after `last`."""
        if self.calendar is None:
            times = pd.date_range(last, periods=count + 1, freq=self.frequency)
            return times[times > last][:count]
        market = exchange(self.calendar)
        start = last.normalize() - DAY
        sessions = market.between(min(start, market.last), market.last)[: count + 3]
        times = self._bars_of(sessions) if self.bars else sessions
        times = times[times > last][:count]
        if len(times) < count:
            raise market.ran_out()
        return times

    def extended(self, times: pd.DatetimeIndex, count: int) -> pd.DatetimeIndex:
        """`times`, and the `count` that follow them."""
        return pd.DatetimeIndex(np.concatenate([times, _following(self, times[-1], count)]))

    def _bars_of(self, sessions: pd.DatetimeIndex) -> pd.DatetimeIndex:
        days = sessions.repeat(len(self.bars))
        times = days + pd.to_timedelta(np.tile(self.bars, len(sessions)), unit="min")
        closes = exchange(str(self.calendar)).early_closes.reindex(days).to_numpy()
        times = times[~(times > closes)].as_unit("us")
        return times.tz_localize(self.timezone).tz_convert(None) if self.timezone else times

    def local(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """Wall-clock times, which daily and weekly habits follow."""
        if self.timezone is None:
            return times
        return times.tz_localize("UTC").tz_convert(self.timezone).tz_localize(None)

    @property
    def step(self) -> pd.Timedelta:
        """The usual distance between rows: a day for sessions, about 30 days for months."""
        return _usual_step(self.frequency)

    def ticks(self, times: pd.DatetimeIndex) -> np.ndarray:
        """Whole steps since 1970 on the wall clock, so that `tick % period` is a phase."""
        local = self.local(times)
        if self.step >= 28 * DAY:
            return np.asarray((local.year * 12 + local.month - 1) // round(self.step / DAY / 30.4))
        return (local.to_numpy() - np.datetime64(0, "s")) // self.step.to_timedelta64()

    @property
    def periods(self) -> tuple[int, ...]:
        """The natural cycles in ticks, shortest first: a day and a week, a week, or a year."""
        days = self.step / DAY
        if days < 1:
            return round(1 / days), round(7 / days)
        return (7,) if days == 1 else (max(round(365 / days), 1),)


@cache
def _usual_step(frequency: str) -> pd.Timedelta:
    return pd.Series(pd.date_range("2001-01-01", periods=10, freq=frequency)).diff().median()


_following = lru_cache(maxsize=64)(Timeline.following)  # most requests end at the same time
