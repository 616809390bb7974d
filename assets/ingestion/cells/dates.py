"""Dates and times in any common spelling. What is ambiguous is settled by the whole column."""

import re
from calendar import month_abbr
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cyclecast.assets.ingestion.cells.labels import distinct_texts
from cyclecast.assets.ingestion.names import ZONE_HOURS
from cyclecast.models.errors import UserError

MONTHS = {name.lower(): number for number, name in enumerate(month_abbr) if name}
MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*"
DATE_LIKE = re.compile(
    rf"""(?i)[="']*(\d{{1,4}}[-/.年] ?\d\d?[-/.月] ?\d|\d{{4}}([-/年m]\d\d?月?|[- ]?[qh]\d)$"""
    r"|\d{4}[-/ _年]*(w|week|wk|kw|第) ?\d|\d{4}年.{1,2}季度$"
    r"|q[1-4][-/ ]\d{4}$|\d\d?[-/.](19|20)\d\d$"
    rf"|1\d{{9}}(\d{{3}})*$|(19|20)\d\d[01]\d[0-3]\d|(\w+,? |\d+[-/ ])?{MONTH}[-/., ]+\d)"
)
CLOCK = (
    r"^(?P<day>.*?)(?:[t\s,_]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap]m)?\s*(?P<zone>[a-z]{1,4})?(?:(?P<sign>[-+])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?)?$"
)
# Spellings that are first rewritten as a day and a clock time.
REWRITES = (
    (r"""^[="']+|"$|\.0$""", ""),
    (r"^(.{8,}\d:\d\d) [-–] .{8,}\d:\d\d.*", r"\1"),  # an interval counts by its start
    (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"[ ,]*(星期|周|,)[一二三四五六日天]$", ""),
    (r"^(\d{8})[t ]?(\d\d)(\d\d)(\d\d)?(?:\d{3})?(z?)$", r"\1 \2:\3:0\4\5"),
    (r":0(\d\d)", r":\1"),
    (r":0(z?)$", r":00\1"),
    (r"^(\d{4})(\d\d)(\d\d)\b", r"\1-\2-\3"),
    (r"^(\d{4})(\d\d)(\d\d)t", r"\1-\2-\3t"),
    (r"^(\d{4})[-/年m]?(\d\d?)月?$", r"\1-\2-1"),
    (r"^(\d{4})$", r"\1-1-1"),
    (rf"^({MONTH})[- ](\d{{4}})$", r"\1 1 \2"),
    (r"(\d)(st|nd|rd|th)\b", r"\1"),
    (r"^(\d\d?)[-/.](\d{4})$", r"\2-\1-1"),
    (r"^(q[1-4])[-/ ](\d{4})$", r"\2\1"),
    *(
        (rf"^(\d{{4}})([- ]?q{at + 1}|年第?[{at + 1}{name}]季度)$", rf"\1-{3 * at + 1}-1")
        for at, name in enumerate("一二三四")
    ),
    *((rf"^(\d{{4}})[- ]?h{half + 1}$", rf"\1-{6 * half + 1}-1") for half in range(2)),
)
WEEK = r"^(?P<year>\d{4})[-/ _年]*(?:w|week|wk|kw|第) ?(?P<week>\d\d?)周?(?:-(?P<day>[1-7]))?$"
HOURLY = r"^((?:19|20)\d\d[01]\d[0-3]\d)([0-2]\d)$"
SHORT_MONTH = rf"^({MONTH})[-/ ]'?(\d\d)$"
NO_TIME = np.datetime64("NaT", "us")


@dataclass(frozen=True)
class Times:
    wall: np.ndarray  # [rows] datetime64 as the clock showed it, NaT where unreadable
    offset: np.ndarray  # [rows] minutes ahead of UTC, NaN where the cell names no zone

    @classmethod
    def naive(cls, wall: np.ndarray) -> Self:
        return cls(wall, np.broadcast_to(np.nan, len(wall)))

    @property
    def days(self) -> np.ndarray:
        """[rows] the midnight that begins each one's day on its own clock."""
        return self.wall.astype("M8[D]").astype("M8[us]")

    @cached_property
    def have_hours(self) -> bool:
        after_midnight = self.wall.astype("M8[us]", copy=False).view(np.int64) % 86_400_000_000
        return bool((~np.isnat(self.wall[after_midnight > 0])).any())


def read_times(column: pa.ChunkedArray, day_first: bool | None) -> Times:
    if pa.types.is_timestamp(column.type) and column.type.tz:
        zoned = pd.DatetimeIndex(column.to_pandas()).as_unit("us")
        wall = zoned.tz_localize(None)
        return Times(
            wall.to_numpy(), (wall - zoned.tz_convert(None)).total_seconds().to_numpy() / 60
        )
    if pa.types.is_dictionary(column.type):
        cells, rows = distinct_texts(column)
        times = read_times(pa.chunked_array([cells]), day_first)
        return Times(times.wall[rows], times.offset[rows])
    if pa.types.is_floating(column.type) and not _are_excel_days(column):
        column = pc.round(column).cast(pa.int64(), safe=False)
    if not pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    try:
        wall = column.cast(pa.timestamp("us"), safe=not pa.types.is_temporal(column.type))
        return Times.naive(wall.to_numpy())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        cells, rows = distinct_texts(column)
    times = _parse_distinct(cells, day_first)
    if np.isnan(times.offset).all():
        return Times.naive(times.wall[rows])
    return Times(times.wall[rows], times.offset[rows])


def zone_minutes(wall: np.ndarray, zone: str, series: np.ndarray | None = None) -> np.ndarray:
    """Minutes ahead of UTC of these clock times.

    When clocks go back, an hour's first appearance in a series is in summer time.
    """
    local = pd.DatetimeIndex(wall)
    # Rows stamped with their end repeat the time that closes that hour, so look just before it.
    just_before = local - pd.Timedelta(seconds=1)
    closing = just_before.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna()
    doubtful = (
        closing | local.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna()
    )
    again, early = np.zeros((2, len(wall)), bool)
    if series is not None:
        keys = pd.DataFrame({"series": series[doubtful], "wall": wall[doubtful]})
        newest_first = len(local) > 1 and local[0] > local[-1]
        again[doubtful] = keys.duplicated(keep="last" if newest_first else "first")
        early[doubtful] = keys.duplicated(keep=False) & ~again[doubtful]
    local = local.where(~(early & closing), just_before)
    zoned = local.tz_localize(zone, ambiguous=~again, nonexistent="shift_forward")
    return (local - zoned.tz_convert(None)).total_seconds().to_numpy() / 60


def in_utc(wall: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """A time without an offset stays as it is."""
    return wall if np.isnan(offset).all() else wall - (np.nan_to_num(offset) * 60).astype("m8[s]")


def week_starts(year: np.ndarray, week: np.ndarray) -> np.ndarray:
    """The Mondays of ISO weeks, unless a week 0 or 53 shows that they are counted another way."""

    def first_week(year: np.ndarray, weekday: int, latest: int) -> np.ndarray:
        day = compose(year, np.ones(len(year)), np.full(len(year), latest)).astype("M8[D]")
        late = (day.view(np.int64) + 3 - weekday) % 7  # 1970 began on a Thursday
        return day - late.astype("m8[D]")

    week = np.where(week <= 53, week, np.nan)
    ahead = ((week - 1) * 7).astype("m8[D]")
    # ISO's, the Sunday weeks of American health reports, and those that strftime's %W counts.
    rules = ((0, 7),) if (week == 0).any() else ((0, 4), (6, 4), (0, 4))
    for weekday, latest in rules:
        starts = first_week(year, weekday, latest) + ahead
        if not (starts >= first_week(year + 1, weekday, latest)).any():
            break
    return starts.astype("M8[us]")


def zone_offsets(names: np.ndarray) -> np.ndarray:
    """Minutes ahead of UTC for names like `edt`, and NaN for those that do not settle it."""
    hours = ZONE_HOURS | ({"cst": -6} if (names == "cdt").any() else {})
    return pd.Series(names).map(hours).to_numpy(float) * 60


def _parse_distinct(cells: pa.Array, day_first: bool | None) -> Times:
    no_offset = np.full(len(cells), np.nan)
    if _share(cells, r"^(19|20)\d{6}$") == 1:
        return Times(compose(*_digits(cells.cast(pa.int64()).to_numpy())), no_offset)
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")))
    if _share(cells, HOURLY) > 0.99:
        cells = pc.replace_substring_regex(cells, HOURLY, r"\1 \2:00")
    # Spreadsheets show a month as Jan-15. Were it a day, the month would seldom change.
    elif _share(cells, SHORT_MONTH) > 0.5 and _are_months(cells):
        cells = pc.replace_substring_regex(cells, SHORT_MONTH, r"1 \1 \2")
    if _share(cells, r"^(\d{9}|1\d{9}(\d{3}){0,3}|[3-9]\d{11})(\.\d+)?$") > 0.5:
        count = pd.to_numeric(cells.to_pandas(), errors="coerce").to_numpy(float)
        count = np.where(count >= 1e8, count, np.nan)
        # Seconds, milliseconds, microseconds or nanoseconds since 1970, told apart by size.
        seconds = count / 1000.0 ** np.clip((np.log10(count) - 8) // 3, 0, 3)
        return Times(_after("1970-01-01", seconds.round(3)), np.zeros(len(cells)))
    if _share(cells, r"^[2-6]\d{4}([.,]\d+)?$") > 0.5:  # Excel's days since 1899
        days = pd.to_numeric(cells.to_pandas().str.replace(",", "."), errors="coerce").to_numpy(
            float
        )
        return Times(
            _after("1899-12-30", np.where(days < 1e6, days * 86400, np.nan).round()), no_offset
        )
    if _share(cells, WEEK) > 0.5:
        parts = pc.extract_regex(cells, WEEK)
        year, week, day = (_number(parts.field(name)) for name in ("year", "week", "day"))
        return Times(week_starts(year, week) + np.nan_to_num(day - 1).astype("m8[D]"), no_offset)
    for pattern, replacement in REWRITES:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    parts = pc.extract_regex(cells, CLOCK)
    hour, minute, second, zone_hour, zone_minute = (
        np.nan_to_num(_number(pc.replace_substring(parts.field(name), ",", ".")))
        for name in ("hour", "minute", "second", "zh", "zm")
    )
    half, zone, sign = (parts.field(name).to_numpy(False) for name in ("half", "zone", "sign"))
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
    seconds = np.where((hour <= 24) & (minute < 60), hour * 3600 + minute * 60 + second, np.nan)
    offset = np.where(sign == "-", -1, 1) * (zone_hour * 60 + zone_minute)
    wall = _after(_days(parts.field("day"), day_first), seconds)
    return Times(wall, np.where(sign != "", offset, zone_offsets(zone)))


def _are_excel_days(column: pa.ChunkedArray) -> bool:
    """Whose fraction is the time of day."""
    return 20_000 <= (pc.approximate_median(column).as_py() or 0) < 70_000


def _are_months(cells: pa.Array) -> bool:
    months = pc.utf8_slice_codeunits(cells, 0, 3).to_numpy(False)
    return bool(np.mean(months[1:] != months[:-1]) > 0.5) if len(cells) > 1 else False


def _days(cells: pa.Array, day_first: bool | None) -> np.ndarray:
    cells = pc.replace_substring_regex(cells, rf"^({MONTH})\W+(\d+)", r"\2 \1")
    named = pc.match_substring_regex(cells, MONTH).to_numpy(False)
    numeric = cells
    for name, number in MONTHS.items() if named.any() else ():
        numeric = pc.replace_substring_regex(numeric, rf"{name}[a-z]*", f" {number} ")
    gap = "[-/., 年月]+"
    parts = pc.extract_regex(numeric, rf"^(?P<a>\d+){gap}(?P<b>\d+){gap}(?P<c>\d+)[.日]?$")
    a, b, c = (_number(parts.field(name)) for name in "abc")
    year_first = compose(full_year(a), b, c)
    day_month, month_day = compose(full_year(c), b, a), compose(full_year(c), a, b)
    open_order = (a < 100) & ~named
    candidates = {True: day_month[open_order], False: month_day[open_order]}
    if open_order.any() and day_first is None:
        valid = {order: (~np.isnat(days)).sum() for order, days in candidates.items()}
        day_first = valid[True] >= valid[False]
        if (c[open_order] < 100).all() and _span(year_first[open_order]) < min(
            map(_span, candidates.values())
        ):
            return year_first  # 24/01/31, 24/02/01: any other order scatters them over decades
        _check_order(cells.filter(open_order), candidates[True], candidates[False])
    year_last = np.where(named | bool(day_first), day_month, month_day)
    return np.where(a >= 100, year_first, year_last)


def _check_order(cells: pa.Array, day_month: np.ndarray, month_day: np.ndarray) -> None:
    only_day_first = np.isnat(month_day) & ~np.isnat(day_month)
    only_month_first = np.isnat(day_month) & ~np.isnat(month_day)
    if only_day_first.any() and only_month_first.any():
        raise UserError(
            f"its dates mix day-first ({cells[only_day_first.argmax()]}) and month-first "
            f"({cells[only_month_first.argmax()]}). Export it again with dates like 2024-01-31."
        )
    differ = (day_month != month_day) & ~np.isnat(day_month)
    if differ.any() and not (only_day_first | only_month_first).any():
        raise UserError(
            f"dates such as {cells[differ.argmax()]} may be day-first or month-first. "
            "Set day_first=true or day_first=false."
        )


def _span(days: np.ndarray) -> float:
    return np.inf if np.isnat(days).any() else float(np.ptp(days.astype(np.int64)))


def _share(cells: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(cells, pattern)).as_py() or 0.0


def _number(cells: pa.Array) -> np.ndarray:
    return pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64()).to_numpy(False)


def _digits(number: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return number // 10000, number // 100 % 100, number % 100


def full_year(year: np.ndarray) -> np.ndarray:
    return np.where(year < 100, year + np.where(year < 60, 2000, 1900), year)


def compose(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    valid = (
        (year >= 1000) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    )
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(int).astype("M8[M]")
    days = months + np.where(valid, day - 1, 0).astype(int).astype("m8[D]")
    return np.where(valid & (days.astype("M8[M]") == months), days, NO_TIME)


def _after(start: str | np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return np.asarray(start, "M8[us]") + (seconds * 1e6).round().astype("m8[us]")
