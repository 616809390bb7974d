"""Times in the names of files: the day that a file holds, or when a weather run was issued."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.cells.dates import MONTH
from cyclecast.assets.ingestion.names import WORDS
from cyclecast.models.data.timeline import DAY

STAMP = re.compile(
    r"(?i)(?<!\d)((?:19|20)\d\d)[-_./]?([01]\d)[-_./]?([0-3]\d)"
    r"(?:[-_./ ]?t?([01]\d|2[0-3])(?:[-_.:h]?([0-5]\d)(?:[-_.:]?[0-5]\d)?)?[-_ ]?(z|utc)?)?(?!\d)"
)
SPELLED = re.compile(rf"(?i)(?<!\d)\d\d?[-_ ]?{MONTH}[-_ ]?(19|20)\d\d(?!\d)")
OF_A_RUN = re.compile(rf"(?i)(?<![a-z])({'|'.join(WORDS['runs'])})s?(?![a-z])")
LONGEST_RUN = 50 * DAY


@dataclass(frozen=True)
class NamedIssue:
    time: pd.Timestamp
    has_hour: bool
    in_utc: bool
    is_sure: bool  # otherwise the name may only say on which day the file's rows begin


def date_in_name(name: str) -> np.datetime64 | None:
    """The day that a one-day file is named after."""
    found = [f"{year}{month}{day}" for year, month, day, *_ in STAMP.findall(name)]
    found = found or [match.group() for match in SPELLED.finditer(name)]
    day = pd.to_datetime(found[-1], errors="coerce") if found else pd.NaT
    return None if pd.isna(day) else day.as_unit("us").to_datetime64()


def issue_in_name(name: str, first: pd.Timestamp, last: pd.Timestamp) -> NamedIssue | None:
    """When a file with rows from `first` to `last` was issued, if its name may say so."""
    parts = name.split("/")
    stamps = next(filter(None, (STAMP.findall("/".join(parts[-n:])) for n in range(1, 6))), [])
    if len(stamps) != 1:  # two are the span of an export
        return None
    year, month, day, hour, minute, utc = stamps[0]
    time = pd.to_datetime(f"{year}{month}{day} {hour or 0}:{minute or 0:0>2}", errors="coerce")
    if pd.isna(time) or last < time or first > time + LONGEST_RUN:
        return None
    after_its_day = first.normalize() > time.normalize()
    has_history = first < time.normalize() - DAY
    said = bool(utc or (hour and int(hour)) or OF_A_RUN.search("/".join(parts[-2:])))
    within_its_day = last <= time.normalize() + DAY and not hour
    is_run = said and not within_its_day and last - time <= LONGEST_RUN
    return NamedIssue(time, bool(hour), bool(utc), (after_its_day or is_run) and not has_history)
