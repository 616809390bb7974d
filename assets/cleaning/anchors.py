"""Where in their period rows fall: at half past, on the 15th, at the end of a fiscal quarter."""

from calendar import month_abbr

import numpy as np
import pandas as pd

from cyclecast.models.data.timeline import DAY, Timeline

MONTH_DAYS = 30.44
MOSTLY = 0.9
LAST_DAY = 31


def slow_timeline(dates: pd.DatetimeIndex, step: pd.Timedelta, format1: bool) -> Timeline:
    """For distinct dates, in order, that are usually a day or more apart."""
    weekdays = dates.day_of_week.nunique()
    if step == DAY:
        on_weekdays = len(dates) > 5 and (dates.day_of_week < 5).mean() > 0.98
        return Timeline(frequency="B" if on_weekdays else "D")
    if step == 7 * DAY and weekdays > 1:  # the last session of each week
        return Timeline(frequency=f"W-{dates.day_name().value_counts().index[0][:3].upper()}")
    months = round(step / DAY / MONTH_DAYS)
    if format1:
        unit = {1: "M", 3: "Q", 12: "Y"}.get(months) if step >= 28 * DAY else None
        if unit and (step > 28 * DAY or weekdays > 1):
            return Timeline(frequency=unit + ("S" if np.median(dates.day) <= 15 else "E"))
        return Timeline(frequency=f"{step.days}D")
    in_weeks = weekdays == 1 and not (np.diff(dates) % step.to_timedelta64()).any()
    if step >= 28 * DAY and abs(step / DAY - months * MONTH_DAYS) <= 3 and not in_weeks:
        return _by_months(dates, months)
    count = round(MONTH_DAYS * DAY / step)
    if count in (2, 3) and len(dates) > 2 * count and (days := _usual_days(dates, count)):
        return Timeline(frequency="MS", days=days)
    if in_weeks and step >= 28 * DAY:
        return Timeline(frequency=f"{step.days // 7}W-{dates.day_name()[0][:3].upper()}")
    return Timeline(frequency=f"{step.days}D")


def _usual_days(dates: pd.DatetimeIndex, count: int) -> tuple[int, ...]:
    """The days of the month on which nearly all the dates fall, if so few hold them."""
    for days in (np.where(dates.is_month_end, LAST_DAY, dates.day), dates.day):
        usual = pd.Series(days).value_counts().index[:count]
        fits = [(dates.day == np.minimum(day, dates.days_in_month)) for day in usual]
        if np.any(fits, axis=0).mean() >= MOSTLY + 0.03:
            return tuple(sorted(map(int, usual)))
    return ()


def _by_months(dates: pd.DatetimeIndex, months: int) -> Timeline:
    """Dates that wander, like each month's last session, go to the nearer end of their month."""
    days = _usual_days(dates, 1)
    inside = days not in ((), (1,), (LAST_DAY,))
    edge = "S" if inside or np.median(dates.day) <= 15 else "E"
    if inside or months not in (3, 12):
        return Timeline(frequency=f"{months if months > 1 else ''}M{edge}", days=days * inside)
    phase = int(pd.Series((dates.month - 1) % months).mode()[0])
    if phase == (0 if edge == "S" else months - 1):
        return Timeline(frequency=f"{'Q' if months == 3 else 'Y'}{edge}")
    month = month_abbr[phase + 1].upper()
    return Timeline(frequency=f"{'Q' if months == 3 else 'Y'}{edge}-{month}")


def midnight_before(time: pd.Timestamp, timeline: Timeline) -> pd.Timestamp:
    local = timeline.local(pd.DatetimeIndex([time]))[0]
    return time - (local - local.normalize())


def anchor_of(times: pd.DatetimeIndex, timeline: Timeline) -> pd.Timestamp:
    epoch, step = pd.Timestamp(0).as_unit("us"), timeline.step
    frequency = pd.tseries.frequencies.to_offset(timeline.frequency)
    if step > DAY and not isinstance(frequency, pd.offsets.Tick | pd.offsets.Day):
        # Of every second month, say, the rows show which.
        roll = (
            frequency.base.rollback
            if stamps_starts(timeline.frequency)
            else frequency.base.rollforward
        )
        periods = pd.date_range(roll(times[0]), roll(times[-1]), freq=frequency.base)
        phases = periods.get_indexer(pd.DatetimeIndex(map(roll, times[-200:]))) % frequency.n
        return periods[np.bincount(phases).argmax()]
    phases = ((times - epoch) % step).value_counts()
    if phases.iloc[0] > len(times) / 2:
        return epoch + phases.index[0]
    # The mean of phases, taken round the circle, rounded as far as the wobble allows.
    turn = np.angle(np.exp(2j * np.pi * ((times - epoch) % step / step).to_numpy()).mean())
    return epoch + round(turn / (2 * np.pi) * 12) * step / 12


def stamps_starts(frequency: str) -> bool:
    return frequency.split("-")[0].endswith("S")  # MS, QS and YS
