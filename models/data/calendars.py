"""Exchange sessions, from exchange_calendars."""

from dataclasses import dataclass
from functools import cache

import pandas as pd

from cyclecast.models.errors import UserError

# Fixed, where an exchange sets no bounds of its own, so that a grid never depends on today's date.
EARLIEST, LATEST = pd.Timestamp("1950-01-01"), pd.Timestamp("2060-12-31")


@dataclass(frozen=True)
class Exchange:
    name: str
    timezone: str
    sessions: pd.DatetimeIndex
    early_closes: pd.Series  # the wall-clock closing time of each short session
    first: pd.Timestamp
    last: pd.Timestamp  # holidays are known up to here

    def between(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
        """The sessions in a range. Before the calendar begins, every weekday counts as one."""
        if last.normalize() > self.last:
            raise self.ran_out()
        sessions = self.sessions[self.sessions.slice_indexer(first, last)]
        if first < self.first:
            weekdays = pd.bdate_range(first, min(last, self.first - pd.Timedelta(days=1)))
            sessions = weekdays.as_unit("us").append(sessions)
        return sessions

    def ran_out(self) -> UserError:
        return UserError(
            f"The {self.name} calendar knows holidays only up to {self.last:%Y-%m-%d}. Run "
            "`pip install --upgrade exchange-calendars`, or set calendar=24/5 to count every "
            "weekday as a session."
        )


@cache
def exchange(name: str) -> Exchange:
    import exchange_calendars

    try:
        kind = type(exchange_calendars.get_calendar(name))
    except exchange_calendars.errors.InvalidCalendarName:
        raise UserError(
            f"There is no calendar named {name!r}. Use an exchange_calendars name such as XSHG, "
            "XHKG or XNYS, or 24/7 for every day, or 24/5 for weekdays."
        ) from None
    first, last = kind.bound_min() or EARLIEST, kind.bound_max() or LATEST
    calendar = kind(start=first, end=last)
    closes = calendar.closes[calendar.early_closes].dt.tz_convert(calendar.tz).dt.tz_localize(None)
    sessions = pd.DatetimeIndex(calendar.sessions.to_numpy()).as_unit("us")
    return Exchange(name, str(calendar.tz), sessions, closes, first, last)
