"""A column beside the dates that gives clock times, hours, or numbered periods of the day."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cyclecast.assets.ingestion.cells.dates import DATE_LIKE, Times, read_times, zone_minutes
from cyclecast.assets.ingestion.cells.labels import distinct_texts
from cyclecast.assets.ingestion.names import MEANINGS, plain
from cyclecast.assets.ingestion.tables.table import Table

PERIOD_MINUTES = (60, 30, 15, 10, 5, 1)
MINUTE = np.timedelta64(1, "m")


def with_time_of_day(table: Table, days: Times) -> Times:
    meaning = next((name for name in ("time", "period") if name in table.found), None)
    if meaning is None or table.found[meaning] == table.found.get("date") or days.have_hours:
        return days
    position = table.found[meaning][0]
    cells, rows = distinct_texts(table.sheet.columns[position])
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.replace_substring_regex(cells, r"(?i)^(\d\d?) ?([ap]m)$", r"\1:00 \2")
    sample = next((cell for cell in cells[:20].to_pylist() if cell and cell[0].isdigit()), "")
    if DATE_LIKE.match(sample):
        return table.times(table.position(meaning))
    if not sample.isdigit() and ":" not in sample:
        return days
    if sample.isdigit():
        numbers = pd.to_numeric(cells.to_pandas(), errors="coerce").to_numpy(float)
        numbered = plain(table.sheet.headers[position]) in MEANINGS["period"]
        known = table.earlier and table.earlier.period_minutes
        if meaning == "period" and not known and not _divides_days(days.wall, rows):
            return days  # a fiscal period, say
        if (numbered or 40 < np.nanmax(numbers) < 100) and not table.precedent.format1:
            table.position(meaning)
            return _with_periods(table, days, numbers[rows], table.sheet.headers[position])
    table.position(meaning)
    longest = pc.max(pc.utf8_length(cells)).as_py()
    if sample.isdigit():  # 9 is an hour, 935 and 93500 are 09:35
        digits = 2 * ((longest + 1) // 2)
        cells = pc.utf8_rpad(pc.utf8_lpad(cells, digits, "0"), 6, "0")
        cells = pc.replace_substring_regex(cells, r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3")
    if _are_spans(cells):
        cells = pc.replace_substring_regex(cells, r" ?[-–~] ?\d\d?:\d\d$", "")
    cells = pc.replace_substring_regex(cells, "^(.)", r"1970-01-01 \1")
    clock = read_times(pa.chunked_array([cells]), None)
    wall = days.wall + (clock.wall - np.datetime64(0, "us"))[rows]
    if "minute" in table.found and sample.isdigit() and longest <= 2:
        wall = wall + table.numbers(["minute"])["minute"].values.astype("m8[m]")
    return Times(wall, clock.offset[rows])


def _divides_days(days: np.ndarray, periods: np.ndarray) -> bool:
    some = pd.DataFrame({"day": days[:100_000], "period": periods[:100_000]}).drop_duplicates()
    return len(some) > 2 * some["day"].nunique()


def _are_spans(cells: pa.Array) -> bool:
    """`00:00-00:30`, and not times with an offset, whose second part hardly changes."""
    ends = pc.extract_regex(cells, r"^\d\d?:\d\d ?[-–~] ?(?P<end>\d\d?:\d\d)$").drop_null()
    return len(ends.field("end").unique()) > max(len(cells) / 2, 2)


def _with_periods(table: Table, days: Times, period: np.ndarray, header: str) -> Times:
    """Period 1 starts at midnight. A day on which the clocks change has more or fewer."""
    start = period - min(np.nanmin(period), 1)
    shortest_day = 48 if re.search("(?i)settlement|trading|half", header) else 0
    count = max(np.nanmax(start) + 1, shortest_day)
    fitting = next((each for each in PERIOD_MINUTES if count <= 25 * 60 / each), 1)
    minutes = (table.earlier and table.earlier.period_minutes) or fitting
    table.layout.period_minutes = minutes
    elapsed = start * minutes
    if zone := table.settings.timezone:
        utc = days.wall + (elapsed - zone_minutes(days.wall, zone)).astype("m8[m]")
        wall = (
            pd.DatetimeIndex(utc).tz_localize("UTC").tz_convert(zone).tz_localize(None).to_numpy()
        )
        return Times(wall, (wall - utc) / MINUTE)
    length = pd.Series(elapsed + minutes).groupby(days.wall, dropna=False).transform("max")
    on_sunday = pd.DatetimeIndex(days.wall).day_of_week == 6
    # The last day may be unfinished.
    is_last = days.wall == pd.DatetimeIndex(days.wall).max().to_datetime64()
    short = (length == 23 * 60).to_numpy() & on_sunday & ~is_last & (elapsed >= 60)
    long = (length == 25 * 60).to_numpy() & (elapsed >= 120)
    elapsed = elapsed + np.select([short, long], [60, -60], 0)
    return Times.naive(days.wall + elapsed.astype("m8[m]"))
