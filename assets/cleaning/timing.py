"""Infers a dataset's frequency, calendar and time zone from the times of its rows."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cyclecast.assets.cleaning.anchors import (
    anchor_of,
    midnight_before,
    slow_timeline,
    stamps_starts,
)
from cyclecast.assets.cleaning.opening import (
    closed_on_holidays,
    find_calendar,
    market_of,
    on_sessions,
    with_open_hours,
)
from cyclecast.assets.ingestion import limits
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.models.data.calendars import exchange
from cyclecast.models.data.timeline import DAY, Timeline
from cyclecast.models.errors import UserError

# Tried in turn on times that carry offsets but no zone's name.
ZONES = (
    *("UTC", "Asia/Shanghai", "Europe/Berlin", "Europe/London", "Europe/Helsinki", "Asia/Tokyo"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("Australia/Sydney", "Australia/Adelaide", "Australia/Brisbane", "Pacific/Auckland"),
    *("Asia/Kolkata", "America/Sao_Paulo", "Europe/Moscow", "Asia/Bangkok", "Asia/Dubai"),
)
ROUND_MINUTES = (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 720)
ROUND_STEPS = [1, 2, 5, 10, 15, 20, 30, *(60 * minutes for minutes in ROUND_MINUTES)]
JITTER = 0.1  # of a step: a logger that is this early or late still means the grid time
SECOND = pd.Timedelta(seconds=1)


@dataclass
class Timing:
    timeline: Timeline
    market_timezone: str | None
    anchor: pd.Timestamp  # one time that is on the grid
    first: pd.Timestamp
    zone: str | None = None  # whose dates daily rows stamped in UTC belong to
    warnings: list[str] = field(default_factory=list)
    gathers: bool = False  # a step takes all the rows of its period, and not only one at its time
    format1: bool = False

    def place(self, ts: pd.Series, offset: pd.Series) -> pd.DatetimeIndex:
        """The grid time of each row, or NaT for a row between two."""
        timeline, step = self.timeline, self.timeline.step
        if step < DAY and timeline.calendar and not self.gathers:
            return pd.DatetimeIndex(ts)
        times = pd.DatetimeIndex(ts) if step < DAY else _dates(ts, offset, self.zone, self.gathers)
        frequency = pd.tseries.frequencies.to_offset(timeline.frequency)
        if timeline.frequency == "B" or not len(times):
            return times
        if isinstance(frequency, pd.offsets.Tick | pd.offsets.Day):
            return self._on_even_steps(times)
        return self._in_periods(times, frequency)

    def _on_even_steps(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        step = self.timeline.step.as_unit("us").to_timedelta64()
        since = (times - self.anchor).as_unit("us").to_numpy()
        if self.gathers:
            steps = -(-since // step) if step < DAY else since // step
            return pd.DatetimeIndex(self.anchor.as_unit("us").to_datetime64() + steps * step)
        early = (since + step // 2) % step - step // 2
        return (times - early).where(abs(early) <= JITTER * step).as_unit("us")

    def _in_periods(self, dates: pd.DatetimeIndex, frequency: pd.DateOffset) -> pd.DatetimeIndex:
        """Each date's week, month, quarter or year, which is stamped with its start or its end."""
        timeline = self.timeline
        if self.format1:  # which gave each date a period of its own, whatever the phase
            starts = stamps_starts(timeline.frequency)
            return (dates + DAY - frequency if starts else dates - DAY + frequency).as_unit("us")
        margin = 2 * timeline.step * max(len(timeline.days), 1)
        first = self.anchor.replace(day=1) if timeline.days else self.anchor
        periods_back = int((first - dates.min()) / timeline.step) + 2
        grid = timeline.grid(first - periods_back * frequency, dates.max() + margin).as_unit("us")
        if len(timeline.days) > 1:
            nearest = grid[grid.get_indexer(dates, method="nearest")]
            return nearest.where(self.gathers | (abs(dates - nearest) <= timeline.step / 3))
        if timeline.days:
            months = grid - pd.to_timedelta(grid.day - 1, unit="D")
            return grid[months.searchsorted(dates, side="right") - 1]
        if stamps_starts(timeline.frequency):
            return grid[grid.searchsorted(dates, side="right") - 1]
        return grid[grid.searchsorted(dates)]


def infer_timing(
    times: pd.DataFrame,
    kind: str,
    series: list[str],
    settings: SourceSettings,
    format1: bool = False,
    checked: bool = True,
) -> Timing:
    """`times` holds the distinct `ts` and `utc_offset` of the rows, in order.

    A dataset of `format1` gets only the grids that release 0.1.0 knew, as its models did.
    """
    ts, offset = times["ts"], times["utc_offset"]
    step = (
        Timeline(frequency=settings.frequency).step
        if settings.frequency
        else _usual_step(ts, format1)
    )
    zone = settings.timezone or _zone(ts, offset)
    warnings = []
    if step < DAY and offset.isna().any() and offset.notna().any():
        raise UserError(
            "Some times carry a UTC offset and some do not. Set timezone for the latter."
        )
    if step < DAY and offset.notna().any() and zone is None:
        warnings.append(
            "No known zone has these UTC offsets, so clock times are UTC. Set timezone."
        )
        zone = "UTC"
    named = settings.calendar or (market_of(series) if kind == "prices" else None)
    market_zone = exchange(named).timezone if named and not named.startswith("24/") else None
    gathers = kind == "series" and bool(settings.aggregate)
    dates_zone = market_zone or (settings.timezone if gathers else None)
    if step < DAY:
        timeline = Timeline(frequency=settings.frequency or name_of(step), timezone=zone)
        placed = pd.DatetimeIndex(ts)
        dates = timeline.local(placed).normalize()
    else:
        dates = _dates(ts, offset, dates_zone, gathers)
        placed = dates.unique().sort_values()
        timeline = _given(settings.frequency, format1) or slow_timeline(placed, step, format1)
    # Currencies and futures trade round the clock, in sessions that no exchange's dates describe.
    all_day = step < DAY and not (format1 or named) and timeline.local(placed).hour.nunique() > 20
    on_calendar = step <= DAY and (settings.calendar or (kind == "prices" and not all_day))
    if on_calendar:
        # Some exports repeat the last prices on holidays, which must not pass for sessions.
        traded = dates[times["moved"].to_numpy()].unique()
        calendar = settings.calendar or find_calendar(traded, named, format1)
        if calendar == "24/5" and not settings.calendar:
            warnings.append(
                "These dates match no one exchange, so every weekday counts as a session, "
                "holidays too. Set calendar, such as calendar=XLON."
            )
        timeline = on_sessions(timeline, placed, calendar)
    anchor = (
        midnight_before(placed[0], timeline)
        if gathers and step < DAY
        else anchor_of(placed, timeline)
    )
    timing = Timing(
        timeline, market_zone or zone, anchor, placed[0], dates_zone, warnings, gathers, format1
    )
    if step > DAY and kind == "series" and not gathers:
        _note_moved_dates(timing, placed)
    if step <= DAY and not (
        on_calendar or format1 or gathers or (step == DAY and settings.frequency)
    ):
        closed = closed_on_holidays(placed) if timeline.frequency == "B" else None
        if closed:
            timing.timeline = Timeline(frequency="B", calendar=closed)
        else:
            timing.timeline = with_open_hours(timeline, timing.place(ts, offset).dropna())
    if timing.timeline.calendar not in (None, "24/5"):
        timing.zone = timing.market_timezone = _exchange_zone(
            str(timing.timeline.calendar), dates.max()
        )
    if checked:
        check_size(timing.timeline, placed, len(series), gathers)
    return timing


def _exchange_zone(calendar: str, last: pd.Timestamp) -> str:
    market = exchange(calendar)
    if last > market.last:
        raise UserError(
            f"A row is dated {last:%Y-%m-%d}. If that is a slip, correct it or set end. "
            f"{market.ran_out()}"
        )
    return market.timezone


def _given(frequency: str | None, format1: bool) -> Timeline | None:
    if frequency in ("SMS", "SME") and not format1:
        return Timeline(frequency="MS", days=(1, 15) if frequency == "SMS" else (15, 31))
    return Timeline(frequency=frequency) if frequency else None


def _note_moved_dates(timing: Timing, dates: pd.DatetimeIndex) -> None:
    steps = timing.place(dates.to_series(), pd.Series(np.nan, dates))
    if (moved := steps.notna() & (steps != dates)).any():
        timing.warnings.append(
            f"{moved.sum():,} date(s) are moved onto the grid, as {dates[moved][-1]:%Y-%m-%d} to "
            f"{steps[moved][-1]:%Y-%m-%d}."
        )


def _usual_step(ts: pd.Series, format1: bool) -> pd.Timedelta:
    gaps = ts.drop_duplicates().diff().dropna() / SECOND
    if gaps.empty:
        return DAY
    if gaps.median() > 0.8 * 86400:
        days = (gaps / 86400).round().clip(lower=1)
        on_some_days = days.min() == 1 or (not format1 and (days % days.min() > 0).mean() > 0.1)
        return DAY if on_some_days and days.median() <= 4 else round(days.median()) * DAY
    # The shortest common gap. If none is common, the logger's clock wobbles.
    shares = gaps.value_counts(normalize=True)
    common = shares.index[shares >= 0.2]
    usual = common.min() if len(common) else gaps.median()
    nearest = min(ROUND_STEPS, key=lambda seconds: abs(seconds - usual))
    return (nearest if abs(nearest - usual) <= JITTER * nearest else usual) * SECOND


def name_of(step: pd.Timedelta) -> str:
    return pd.tseries.frequencies.to_offset(step).freqstr


def _zone(ts: pd.Series, offset: pd.Series) -> str | None:
    zoned = offset.notna()
    utc, minutes = pd.DatetimeIndex(ts[zoned]), offset[zoned].to_numpy(float)
    for zone in ZONES if zoned.any() else ():
        ahead = utc.tz_localize("UTC").tz_convert(zone).tz_localize(None) - utc
        if (ahead / SECOND == minutes * 60).all():
            return zone
    return None


def _dates(
    ts: pd.Series, offset: pd.Series, zone: str | None, are_events: bool
) -> pd.DatetimeIndex:
    """The date on the wall clock. A time in UTC has that of `zone`, unless it is only a date."""
    minutes = offset.to_numpy(float, na_value=np.nan)
    wall = pd.DatetimeIndex(ts.to_numpy() + (np.nan_to_num(minutes) * 60).astype("m8[s]"))
    if zone and (minutes == 0).any():
        local = wall.tz_localize("UTC").tz_convert(zone).tz_localize(None)
        wall = wall.where((minutes != 0) | ((wall == wall.normalize()) & (not are_events)), local)
    return wall.normalize().as_unit("us")


def check_size(timeline: Timeline, times: pd.DatetimeIndex, series: int, gathers: bool) -> None:
    span = times[-1] - times[0]
    steps = int(span / DAY * len(timeline.bars) if timeline.bars else span / timeline.step) + 1
    sparse = steps > max(20 * len(times), 20_000) and not gathers
    if sparse or steps > limits.GRID_STEPS or steps * series > limits.GRID_CELLS:
        at = int(np.diff(times).argmax())
        raise UserError(
            f"From {times[0]} to {times[-1]} is {steps:,} steps of {timeline.frequency} for "
            f"{series:,} series, with rows at {len(times):,}. The limits are "
            f"{limits.GRID_STEPS:,} steps, {limits.GRID_CELLS:,} cells, and 20 steps for each "
            f"with a row. The longest gap is from {times[at]} to {times[at + 1]}. Correct a "
            "stray timestamp, or set start or end. If the rows are events, set frequency and "
            "aggregate."
        )
