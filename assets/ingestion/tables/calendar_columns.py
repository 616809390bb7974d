"""Dates that no one column spells: a year beside a month, quarter or week, or a count of steps."""

import re

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.cells.dates import MONTHS, Times, compose, full_year, week_starts
from cyclecast.assets.ingestion.cells.labels import distinct_texts
from cyclecast.assets.ingestion.names import words_of
from cyclecast.assets.ingestion.reading import COUNTER
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.models.errors import UserError

FIRST_STEP = pd.Timestamp("1970-01-01")
STEP = r"\s*(?:[A-Za-z]_?)?(\d{1,7})(?:\.0)?\s*"


def joined_days(table: Table) -> np.ndarray:
    """From the column of years, and the finest that the table has of the others."""
    year, found = full_year(_parts(table, "year")), table.found
    first = np.ones(len(table))
    if "month" in found and ("day" in found or "week" not in found):
        day = _parts(table, "day") if "day" in found else first
        return compose(year, _parts(table, "month"), day)
    if "week" in found:
        return week_starts(year, _parts(table, "week"))
    if meaning := next((name for name in ("day_of_year", "day") if name in found), None):
        return compose(year, first, first) + (_parts(table, meaning) - 1).astype("m8[D]")
    if "quarter" in found:
        return compose(year, 3 * _parts(table, "quarter") - 2, first)
    if "period" in found:  # M01 or Q1, as statistical offices write them
        part, is_quarter = (
            _parts(table, "period"),
            "q" in "".join(table.labels("period")[0]).lower(),
        )
        del found["period"]
        return compose(
            year, 3 * part - 2 if is_quarter or np.nanmax(part, initial=0) == 4 else part, first
        )
    return compose(year, first, first)


def counted_times(table: Table, meaning: str) -> Times | None:
    """Times for a column that counts steps or weeks, or None if it does not."""
    column = table.sheet.columns[table.found[meaning][0]]
    if not all(re.fullmatch(STEP, str(cell)) for cell in column[:20].to_pylist() if cell):
        return None
    cells, rows = distinct_texts(column)
    steps = cells.to_pandas().str.extract(f"^{STEP}$")[0].to_numpy(float, na_value=np.nan)
    if np.isnan(steps).all():
        return None
    header, settings = table.sheet.headers[table.found[meaning][0]], table.settings
    lowest = np.nanmin(steps)
    if lowest > 190_000 and {"week", "yearweek", "epiweek", "wk"} & set(words_of(header)):
        table.position(meaning)
        return Times.naive(week_starts(steps // 100, steps % 100)[rows])
    # Years, Excel's days and 202401 are dates. A later file of a counter may look like them.
    counted_before = table.earlier and table.earlier.roles.get(header) == COUNTER
    if lowest >= 1000 and not (counted_before or settings.first_date):
        return None
    table.position(meaning)
    table.layout.roles[header] = COUNTER
    start = pd.Timestamp(settings.first_date or FIRST_STEP)
    step = pd.tseries.frequencies.to_offset(settings.frequency or "D")
    try:
        times = pd.date_range(start - step, periods=int(np.nanmax(steps)) + 2, freq=step, unit="us")
    except ValueError, OverflowError:
        raise UserError(f"{header!r} counts more steps than a calendar holds.") from None
    if not settings.first_date:
        table.notes.append(
            f"The times are a counter of steps and not dates, so step 1 is called "
            f"{times[1]:%Y-%m-%d}. For true dates set first_date and frequency, such as "
            "first_date=2024-01-01 and frequency=h."
        )
    dated = np.append(times.to_numpy(), np.datetime64("NaT", "s"))
    return Times.naive(dated[np.nan_to_num(steps, nan=-1).astype(int)][rows])


def _parts(table: Table, meaning: str) -> np.ndarray:
    """The number in each cell, as in `7`, `Q3`, `W07`, `7月` or `July`."""
    labels, rows = table.labels(meaning)
    cells = pd.Series(labels, dtype="str").str.lower()
    numbers = cells.str.extract(r"^\D{0,8}(\d{1,4})(?:\.0)?\D{0,3}$")[0].to_numpy(
        float, na_value=np.nan
    )
    named = cells.str[:3].map(MONTHS).to_numpy(float, na_value=np.nan)
    return np.where(np.isnan(numbers), named, numbers)[rows]
