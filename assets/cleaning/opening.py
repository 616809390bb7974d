"""When rows are due: on which exchange's sessions, or in which hours of the week."""

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.codes import COIN
from cyclecast.models.data.calendars import exchange
from cyclecast.models.data.timeline import DAY, WEEK_MINUTES, Timeline, minute_of_week
from cyclecast.models.errors import UserError

MARKETS = {
    **{"SH": "XSHG", "SZ": "XSHG", "BJ": "XSHG", "HK": "XHKG", "T": "XTKS", "L": "XLON"},
    **{"DE": "XETR", "PA": "XPAR", "TO": "XTSE", "AX": "XASX", "KS": "XKRX", "TW": "XTAI"},
    **{"KQ": "XKRX", "TWO": "XTAI", "BO": "XBOM", "NS": "XBOM", "SI": "XSES", "KL": "XKLS"},
}
# As month and day. They rule an exchange out before its calendar, which is slow, is built.
FIXED_HOLIDAYS = {"XSHG": (101, 501, 1001), "XNYS": (101, 704, 1225)}


def market_of(series: list[str]) -> str | None:
    if all(map(COIN.fullmatch, series)):
        return "24/7"
    suffixes = pd.Series([MARKETS.get(name.partition(".")[2]) for name in series])
    return suffixes.iloc[0] if suffixes.nunique(dropna=False) == 1 else None


def find_calendar(days: pd.DatetimeIndex, by_codes: str | None, format1: bool) -> str:
    """The first exchange on whose holidays hardly any of these days fall."""
    if by_codes == "24/7" or (days.day_of_week >= 5).sum() > 0.15 * len(days):
        return "24/7"
    for name in [by_codes] if by_codes else ["XNYS", "XSHG"]:
        market = exchange(name)
        covered = days[(days >= market.first) & (days <= market.last)]
        allowed = 0.01 if by_codes else 0.003
        # A foreign suffix is believed unless its rows simply fill every weekday.
        if by_codes not in (None, "XSHG") and not format1 and _skips_weekdays(covered):
            allowed = 0.05
        if (~covered.isin(market.sessions)).sum() <= allowed * len(covered):
            return name
    return "24/5"


def _skips_weekdays(days: pd.DatetimeIndex) -> bool:
    return len(days) > 0 and len(pd.bdate_range(days.min(), days.max())) > len(days)


def closed_on_holidays(days: pd.DatetimeIndex) -> str | None:
    """The exchange whose holidays are the weekdays without a row, as for a fund's net value."""
    missing = pd.bdate_range(days[0], days[-1]).difference(days)
    open_on = set((days.month * 100 + days.day).tolist())
    for name, holidays in FIXED_HOLIDAYS.items() if len(missing) >= 3 else ():
        if not open_on.isdisjoint(holidays):
            continue
        market = exchange(name)
        if days[0] < market.first or days[-1] + 30 * DAY > market.last:
            continue
        if (
            days.isin(market.sessions).mean() > 0.997
            and missing.isin(market.sessions).mean() < 0.25
        ):
            return name
    return None


def on_sessions(timeline: Timeline, times: pd.DatetimeIndex, calendar: str) -> Timeline:
    if calendar == "24/7":
        return timeline if timeline.step < DAY else Timeline(frequency="D")
    if timeline.step >= DAY:
        return Timeline(frequency="B", calendar=None if calendar == "24/5" else calendar)
    if timeline.step < pd.Timedelta(minutes=1):
        raise UserError("Bars shorter than a minute are not supported. Resample them first.")
    # Vendors stamp a bar with its start or its end, so the data says which minutes have one.
    zone = timeline.timezone and exchange(calendar).timezone
    clock = Timeline(frequency=timeline.frequency, timezone=zone).local(times)
    counts = (clock.hour * 60 + clock.minute).value_counts()
    bars = tuple(sorted(counts.index[counts >= 0.2 * counts.max()].tolist()))
    return Timeline(frequency=timeline.frequency, calendar=calendar, timezone=zone, bars=bars)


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
    mondays = (local - minute_of_week(local).astype("m8[m]")).unique().to_numpy()
    minutes = np.arange(minute_of_week(local)[local.argmin()] % step, WEEK_MINUTES, step)
    every = pd.DatetimeIndex(np.add.outer(mondays, minutes.astype("m8[m]")).ravel())
    every = every[(every >= local.min()) & (every <= local.max())]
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
