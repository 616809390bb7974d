"""Infers a dataset's frequency, calendar and time zone from the times of its rows."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion import limits
from cyclecast.assets.ingestion.codes import COIN
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.models.data.calendars import exchange
from cyclecast.models.data.timeline import DAY, Timeline
from cyclecast.models.errors import UserError

MARKETS = {
    **{"SH": "XSHG", "SZ": "XSHG", "BJ": "XSHG", "HK": "XHKG", "T": "XTKS", "L": "XLON"},
    **{"DE": "XETR", "PA": "XPAR", "TO": "XTSE", "AX": "XASX", "KS": "XKRX", "TW": "XTAI"},
}
# Tried in turn on times that carry offsets but no zone's name.
ZONES = (
    *("UTC", "Asia/Shanghai", "Europe/Berlin", "Europe/London", "Europe/Helsinki", "Asia/Tokyo"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("Australia/Sydney", "Australia/Adelaide", "Australia/Brisbane", "Pacific/Auckland"),
    *("Asia/Kolkata", "America/Sao_Paulo", "Europe/Moscow", "Asia/Bangkok", "Asia/Dubai"),
)
ROUND_STEPS = [
    1,
    2,
    5,
    10,
    15,
    20,
    30,
    *(60 * m for m in (1, 2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 720)),
]
JITTER = 0.1  # of a step: a logger that is this early or late still means the grid time
SECOND = pd.Timedelta(seconds=1)


@dataclass
class Timing:
    timeline: Timeline
    market_timezone: str | None
    anchor: pd.Timestamp  # one time that is on the grid
    zone: str | None = None  # whose dates daily rows stamped in UTC belong to
    warnings: list[str] = field(default_factory=list)

    def place(self, ts: pd.Series, offset: pd.Series) -> pd.DatetimeIndex:
        """The grid time of each row, or NaT for a row between two."""
        timeline, step = self.timeline, self.timeline.step
        if step < DAY and timeline.calendar:
            return pd.DatetimeIndex(ts)
        times = pd.DatetimeIndex(ts) if step < DAY else _dates(ts, offset, self.zone)
        frequency = pd.tseries.frequencies.to_offset(timeline.frequency)
        if timeline.frequency == "B":
            return times
        if isinstance(frequency, pd.offsets.Tick | pd.offsets.Day):
            nearest = self.anchor + np.rint((times - self.anchor) / step).astype(np.int64) * step
            return nearest.where(abs(times - nearest) <= JITTER * step).as_unit("us")
        starts = timeline.frequency.split("-")[0].endswith("S")  # MS, QS and YS
        return (times + DAY - frequency if starts else times - DAY + frequency).as_unit("us")


def infer_timing(
    times: pd.DataFrame, kind: str, series: list[str], settings: SourceSettings
) -> Timing:
    """`times` holds the distinct `ts` and `utc_offset` of the rows, in order."""
    ts, offset = times["ts"], times["utc_offset"]
    step = _given_step(settings.frequency) if settings.frequency else _usual_step(ts)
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
    named = settings.calendar or (_market_of(series) if kind == "prices" else None)
    market_zone = exchange(named).timezone if named and not named.startswith("24/") else None
    if step < DAY:
        timeline = Timeline(frequency=settings.frequency or _name(step), timezone=zone)
        placed = pd.DatetimeIndex(ts)
        dates = timeline.local(placed).normalize()
    else:
        dates = _dates(ts, offset, market_zone)
        placed = dates.unique().sort_values()
        timeline = Timeline(frequency=settings.frequency or _daily_frequency(placed, step))
    if step <= DAY and (kind == "prices" or settings.calendar):
        # Some exports repeat the last prices on holidays, which must not pass for sessions.
        traded = dates[times["moved"].to_numpy()].unique()
        calendar = settings.calendar or _find_calendar(traded, named)
        if calendar == "24/5" and not settings.calendar:
            warnings.append(
                "These dates match no one exchange, so every weekday counts as a session, "
                "holidays too. Set calendar, such as calendar=XLON."
            )
        timeline = _on_sessions(timeline, placed, calendar)
    if timeline.calendar not in (None, "24/5"):
        market = exchange(str(timeline.calendar))
        market_zone = market.timezone
        if dates.max() > market.last:
            raise UserError(
                f"A row is dated {dates.max():%Y-%m-%d}. If that is a slip, correct it or set end. "
                f"{market.ran_out()}"
            )
    _check_size(timeline, placed, len(series))
    return Timing(timeline, market_zone or zone, _anchor(placed, step), market_zone, warnings)


def _given_step(frequency: str) -> pd.Timedelta:
    try:
        return Timeline(frequency=frequency).step
    except ValueError:
        raise UserError(
            f"frequency={frequency!r} is not one such as 15min, h, D, B or MS."
        ) from None


def _usual_step(ts: pd.Series) -> pd.Timedelta:
    gaps = ts.drop_duplicates().diff().dropna() / SECOND
    if gaps.empty:
        return DAY
    if gaps.median() > 0.8 * 86400:
        days = (gaps / 86400).round().clip(lower=1)
        return DAY if days.min() == 1 and days.median() <= 4 else round(days.median()) * DAY
    # The shortest common gap. If none is common, the logger's clock wobbles.
    shares = gaps.value_counts(normalize=True)
    common = shares.index[shares >= 0.2]
    usual = common.min() if len(common) else gaps.median()
    nearest = min(ROUND_STEPS, key=lambda seconds: abs(seconds - usual))
    return (nearest if abs(nearest - usual) <= JITTER * nearest else usual) * SECOND


def _name(step: pd.Timedelta) -> str:
    return pd.tseries.frequencies.to_offset(step).freqstr


def _zone(ts: pd.Series, offset: pd.Series) -> str | None:
    zoned = offset.notna()
    utc, minutes = pd.DatetimeIndex(ts[zoned]), offset[zoned].to_numpy(float)
    for zone in ZONES if zoned.any() else ():
        ahead = utc.tz_localize("UTC").tz_convert(zone).tz_localize(None) - utc
        if (ahead / SECOND == minutes * 60).all():
            return zone
    return None


def _dates(ts: pd.Series, offset: pd.Series, zone: str | None) -> pd.DatetimeIndex:
    """The date on the wall clock. A time given in UTC has the date that it was at the exchange."""
    minutes = offset.to_numpy(float, na_value=np.nan)
    wall = pd.DatetimeIndex(ts.to_numpy() + (np.nan_to_num(minutes) * 60).astype("m8[s]"))
    if zone and (minutes == 0).any():
        local = wall.tz_localize("UTC").tz_convert(zone).tz_localize(None)
        wall = wall.where((minutes != 0) | (wall == wall.normalize()), local)
    return wall.normalize().as_unit("us")


def _daily_frequency(days: pd.DatetimeIndex, step: pd.Timedelta) -> str:
    if step == DAY:
        return "B" if len(days) > 5 and (days.day_of_week < 5).mean() > 0.98 else "D"
    if step == 7 * DAY and days.day_of_week.nunique() > 1:  # the last session of each week
        return f"W-{days.day_name().value_counts().index[0][:3].upper()}"
    months = {1: "M", 3: "Q", 12: "Y"}.get(round(step / DAY / 30.4)) if step >= 28 * DAY else None
    if months and (step > 28 * DAY or days.day_of_week.nunique() > 1):
        return months + ("S" if np.median(days.day) <= 15 else "E")
    return f"{step.days}D"


def _market_of(series: list[str]) -> str | None:
    if all(map(COIN.fullmatch, series)):
        return "24/7"
    suffixes = pd.Series([MARKETS.get(name.partition(".")[2]) for name in series])
    return suffixes.iloc[0] if suffixes.nunique(dropna=False) == 1 else None


def _find_calendar(days: pd.DatetimeIndex, by_codes: str | None) -> str:
    """The first exchange on whose holidays hardly any of these days fall."""
    if by_codes == "24/7" or (days.day_of_week >= 5).sum() > 0.15 * len(days):
        return "24/7"
    for name in [by_codes] if by_codes else ["XNYS", "XSHG"]:
        market = exchange(name)
        covered = days[(days >= market.first) & (days <= market.last)]
        if (~covered.isin(market.sessions)).sum() <= (0.01 if by_codes else 0.003) * len(covered):
            return name
    return "24/5"


def _on_sessions(timeline: Timeline, times: pd.DatetimeIndex, calendar: str) -> Timeline:
    if calendar == "24/7":
        return timeline if timeline.step < DAY else Timeline(frequency="D")
    if timeline.step >= DAY:
        return Timeline(frequency="B", calendar=None if calendar == "24/5" else calendar)
    if timeline.step < 60 * SECOND:
        raise UserError("Bars shorter than a minute are not supported. Resample them first.")
    # Vendors stamp a bar with its start or its end, so the data says which minutes have one.
    zone = timeline.timezone and exchange(calendar).timezone
    clock = Timeline(frequency=timeline.frequency, timezone=zone).local(times)
    counts = (clock.hour * 60 + clock.minute).value_counts()
    bars = tuple(sorted(counts.index[counts >= 0.2 * counts.max()].tolist()))
    return Timeline(frequency=timeline.frequency, calendar=calendar, timezone=zone, bars=bars)


def _anchor(times: pd.DatetimeIndex, step: pd.Timedelta) -> pd.Timestamp:
    epoch = pd.Timestamp(0).as_unit("us")
    phases = ((times - epoch) % step).value_counts()
    if phases.iloc[0] > len(times) / 2:
        return epoch + phases.index[0]
    # The mean of phases, taken round the circle, rounded as far as the wobble allows.
    turn = np.angle(np.exp(2j * np.pi * ((times - epoch) % step / step).to_numpy()).mean())
    return epoch + round(turn / (2 * np.pi) * 12) * step / 12


def _check_size(timeline: Timeline, times: pd.DatetimeIndex, series: int) -> None:
    span = times[-1] - times[0]
    steps = int(span / DAY * len(timeline.bars) if timeline.bars else span / timeline.step) + 1
    sparse = steps > max(20 * len(times), 20_000)
    if sparse or steps > limits.GRID_STEPS or steps * series > limits.GRID_CELLS:
        at = int(np.diff(times).argmax())
        raise UserError(
            f"From {times[0]} to {times[-1]} is {steps:,} steps of {timeline.frequency} for "
            f"{series:,} series, with rows at {len(times):,}. The limits are "
            f"{limits.GRID_STEPS:,} steps, {limits.GRID_CELLS:,} cells, and 20 steps for each "
            f"with a row. The longest gap is from {times[at]} to {times[at + 1]}. Correct a "
            "stray timestamp, or set start or end."
        )
