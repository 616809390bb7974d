"""The grid of times that a dataset's rows lie on, and how it continues past the last row."""

from datetime import datetime, time
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer

from cyclecast.models.data.calendars import exchange
from cyclecast.models.errors import UserError

DAY = pd.Timedelta(days=1)
WEEK_MINUTES = 7 * 24 * 60


class Timeline(BaseModel):
    """Times are naive everywhere: trading dates for daily bars, UTC when `timezone` is set."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    frequency: str  # a pandas offset such as "10min", "h", "D", "B", "7D" or "MS"
    calendar: str | None = None  # an exchange_calendars name, whose sessions are then the grid
    timezone: str | None = None
    bars: tuple[int, ...] = ()  # within a session, each bar's minute of the day at the exchange
    # The days of the month on which rows fall, in the months of `frequency`. 31 is the last.
    days: tuple[int, ...] = ()
    # The first and last row of each open stretch of the week, in local minutes from Monday 00:00.
    open_hours: tuple[tuple[int, int], ...] = ()

    @model_serializer(mode="wrap")
    def _as_saved(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """One that has no use for the later fields is saved, and so hashed, as it always was."""
        return {k: v for k, v in serialize(self).items() if v or k not in ("days", "open_hours")}

    def grid(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
        """Every time from `first` to `last` at which a row is expected."""
        if self.days:
            times = self._days_of(
                pd.date_range(first.normalize().replace(day=1), last, freq=self.frequency)
            )
            return times[times.slice_indexer(first, last)]
        if self.calendar is None:
            return self._while_open(pd.date_range(first, last, freq=self.frequency))
        market = exchange(self.calendar)
        if not self.bars:
            return market.between(first, last)
        days = self.local(pd.DatetimeIndex([first, last])).normalize()
        times = self._bars_of(market.between(days[0], days[1]))
        return times[times.slice_indexer(first, last)]

    def following(self, last: pd.Timestamp, count: int) -> pd.DatetimeIndex:
        """The `count` grid times after `last`."""
        if self.days:
            month = last.normalize().replace(day=1)
            times = self._days_of(pd.date_range(month, periods=count + 2, freq=self.frequency))
            return times[times > last][:count]
        if self.open_hours:
            times, weeks = pd.DatetimeIndex([]), 1
            while len(times) < count:
                times = self.grid(last, last + weeks * 7 * DAY + self.step)
                times, weeks = times[times > last], 2 * weeks
                if weeks > 2**14:
                    raise UserError(f"No time after {last} is within the open hours of these rows.")
            return times[:count]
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

    def daily_at(self, times: pd.DatetimeIndex, at: time) -> np.ndarray:
        """[T] bool: each day's last of these grid times up to `at` on the local clock."""
        # A day's deadline lies between its row and the next, even where the clocks skip it.
        local = self.local(self.extended(times, 1)) - pd.Timedelta(microseconds=1)
        deadlines = (local - pd.Timedelta(at.isoformat())).normalize().to_numpy()
        return np.diff(np.maximum.accumulate(deadlines)) > np.timedelta64(0, "s")

    def _days_of(self, months: pd.DatetimeIndex) -> pd.DatetimeIndex:
        starts = months.repeat(len(self.days))
        days = np.minimum(np.tile(self.days, len(months)), starts.days_in_month)
        return (starts + pd.to_timedelta(days - 1, unit="D")).as_unit("us")

    def _while_open(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        if not self.open_hours:
            return times
        firsts, lasts = np.array(self.open_hours).T
        minutes = minute_of_week(self.local(times))
        stretch = firsts.searchsorted(minutes, side="right") - 1
        return times[(stretch >= 0) & (minutes <= lasts[stretch])]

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

    def local_moment(self, moment: datetime | str) -> pd.Timestamp:
        return self.local(pd.DatetimeIndex([moment]))[0]

    def spelled(self, moment: datetime | str) -> str:
        """For a message: on the local clock, and with the zone if there is one."""
        if self.timezone:
            return f"{pd.Timestamp(moment, tz='UTC').tz_convert(self.timezone):%Y-%m-%d %H:%M %Z}"
        return str(moment).removesuffix(" 00:00:00").removesuffix(":00")

    @property
    def step(self) -> pd.Timedelta:
        """The usual distance between rows: a day for sessions, about 30 days for months."""
        return _usual_step(self.frequency) / max(len(self.days), 1)

    def ticks(self, times: pd.DatetimeIndex) -> np.ndarray:
        """Whole steps since 1970 on the wall clock, so that `tick % period` is a phase."""
        local = self.local(times)
        if len(self.days) > 1:
            within = np.searchsorted(
                self.days, np.where(local.is_month_end, 31, local.day), "right"
            )
            return np.asarray((local.year * 12 + local.month - 1) * len(self.days) + within - 1)
        if self.step >= 28 * DAY and "W" not in self.frequency:
            return np.asarray((local.year * 12 + local.month - 1) // round(self.step / DAY / 30.4))
        return (local.to_numpy() - np.datetime64(0, "s")) // self.step.to_timedelta64()

    @property
    def periods(self) -> tuple[int, ...]:
        """The natural cycles in ticks, shortest first: a day and a week, a week, or a year."""
        days = self.step / DAY
        if len(self.days) > 1:
            return (12 * len(self.days),)
        if days < 1:
            return round(1 / days), round(7 / days)
        return (7,) if days == 1 else (max(round(365 / days), 1),)


def minute_of_week(local: pd.DatetimeIndex) -> np.ndarray:
    """From Monday 00:00. 1970 began on a Thursday."""
    return (local.to_numpy().astype("M8[m]").view(np.int64) + 3 * 24 * 60) % WEEK_MINUTES


@cache
def _usual_step(frequency: str) -> pd.Timedelta:
    return pd.Series(pd.date_range("2001-01-01", periods=10, freq=frequency)).diff().median()


_following = lru_cache(maxsize=64)(Timeline.following)  # most requests end at the same time
