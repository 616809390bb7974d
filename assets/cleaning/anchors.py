"""Where in the week or the month rows fall: open hours, fiscal quarters, the 15th."""

from calendar import month_abbr

import numpy as np
import pandas as pd

from cyclecast.models.data.timeline import DAY, WEEK_MINUTES, Timeline, minute_of_week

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


def with_open_hours(timeline: Timeline, times: pd.DatetimeIndex) -> Timeline:
    """Without the times of the week at which there is hardly ever a row."""
    step = max(timeline.step // pd.Timedelta(minutes=1), 1)
    local = timeline.local(times).floor("min").unique()
    if local.empty or local.max() - local.min() < 13 * DAY or 1440 % step:
        return timeline
    if len(local) > (local.max() - local.min()) / pd.Timedelta(minutes=step) * (
        1 - step / WEEK_MINUTES / 2
    ):
        return timeline  # too few rows are missing for any time of the week to be closed
    slots, phase = WEEK_MINUTES // step, int(minute_of_week(local[-1:])[0] % step)

    def counts(moments: pd.DatetimeIndex) -> np.ndarray:
        return np.bincount(minute_of_week(moments) // step, minlength=slots)

    # Weeks without any row are an outage, and say nothing about the hours.
    weeks = (local.to_numpy().astype("M8[D]").view(np.int64) + 3) // 7
    every = pd.date_range(local.min(), local.max(), freq=f"{step}min")
    every = every[np.isin((every.to_numpy().astype("M8[D]").view(np.int64) + 3) // 7, weeks)]
    seen, chances = counts(local), np.maximum(counts(every), 1)
    usual = np.mean((seen / chances)[seen > 0.1 * chances]) if (seen > 0.1 * chances).any() else 0
    lately = counts(local[local > local.max() - 28 * DAY])
    closed = (seen <= 0.1 * usual * chances) & (lately < 2)
    # Where rows are often missing, a time may have lacked one in every week by chance.
    by_chance = slots * (1 - usual) ** (0.8 * np.median(chances))
    is_plain = timeline.frequency == "B" and closed.sum() == 2
    if not closed.any() or closed.all() or by_chance > 0.05 * closed.sum() or is_plain:
        return timeline
    edges = np.flatnonzero(np.diff(~closed, prepend=False, append=False)) * step
    spans = [(int(start) + phase, int(end) - step + phase) for start, end in edges.reshape(-1, 2)]
    frequency = "D" if timeline.frequency == "B" else timeline.frequency
    return timeline.model_copy(update={"frequency": frequency, "open_hours": tuple(spans)})
