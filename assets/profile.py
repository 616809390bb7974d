"""What reading and cleaning understood about a dataset."""

import re
from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from cyclecast.models.data.timeline import Timeline

FREQUENCIES = {
    "B": "weekdays",
    "D": "every day",
    "h": "hourly",
    "min": "every minute",
    "7D": "weekly",
    "W": "weekly",
    "MS": "monthly",
    "ME": "monthly",
    "QS": "quarterly",
    "QE": "quarterly",
    "YS": "yearly",
    "YE": "yearly",
}
USED = ("target", "known covariate", "past covariate", "static covariate", "id")
MOST_NAMES = 24
MONDAY = datetime(2024, 1, 1)


class Layout(BaseModel):
    """How a table's columns were understood. Later tables like it are read the same way."""

    ids: list[str] = []  # the headers that name a series
    values: list[str] = []  # those whose cells were stored
    bare: str | None = None  # the one whose series go by their id alone
    roles: dict[str, str] = {}  # header to role, where reading settles it
    units: dict[str, str] = {}  # header to the unit in which its cells are stored
    period_minutes: int | None = None  # the length of a numbered period of the day


class Profile(BaseModel):
    kind: Literal["prices", "series"]
    timeline: Timeline
    market_timezone: str | None
    layout: str = ""
    columns: dict[str, str] = {}  # meaning to header
    series_count: int
    examples: list[str]  # the first few series
    rows: int
    first: datetime
    last: datetime
    adjustment: str | None = None  # where the factors come from, or that there are none
    suspensions: int = 0
    delisted: int = 0
    gaps: int = 0  # grid steps without a value, between a regular series' first and last
    past_covariates: list[str] = []
    known_covariates: list[str] = []
    static_covariates: list[str] = []
    roles: dict[str, str] = {}  # header to what its column is for, or why it is not used
    layouts: list[Layout] = []
    issued: str | None = None  # what says when the covariates became known
    aggregate: str | None = None  # how the rows of a step are combined
    set_aside: dict[str, int] = {}  # reason to count
    warnings: list[str] = []
    # Kept so that new days can be added without reading the earlier rows again.
    timing_warnings: list[str] = []
    unstepped: int = 0  # rows that follow a gap in their stock's sources of adjustment
    mixed_bases: int = 0  # series that come on more than one
    side_tables: str = ""  # a hash of their rows up to `last`
    rewritten: str = ""  # the load and settings of the last full cleaning

    def describe(self) -> list[tuple[str, str]]:
        """A label and a text for each line that `cyclecast add` prints."""
        first, last = map(self.timeline.local_moment, (self.first, self.last))
        timed = (first.hour, first.minute, last.hour, last.minute) != (0,) * 4
        shape = "%Y-%m-%d %H:%M" if timed else "%Y-%m-%d"
        zone = f" ({self.timeline.timezone})" if self.timeline.timezone else ""
        names = _some(self.examples, self.series_count)
        columns: dict[str, list[str]] = {}
        for header, role in self.roles.items():
            columns.setdefault(role, []).append(header)
        unused = [f"{_some(own)} ({role})" for role, own in columns.items() if role not in USED]
        lines = {
            "Kind": self.kind,
            "Layout": self.layout,
            "Columns": ", ".join(
                meaning if meaning == header.lower() else f"{meaning}={header}"
                for meaning, header in self.columns.items()
            ),
            "Targets": _some(columns.get("target", [])),
            "Known covariates": _some(self.known_covariates),
            "Past covariates": _some(self.past_covariates),
            "Static covariates": _some(self.static_covariates),
            "Issued": self.issued,
            "Not used": "; ".join(unused),
            "Series": f"{self.series_count:,} ({names})"
            + (f", {self.delisted} delisted" if self.delisted else ""),
            "Rows": f"{self.rows:,}",
            "Dates": f"{first:{shape}} to {last:{shape}}{zone}",
            "Frequency": _frequency(self.timeline),
            "Aggregate": self.aggregate,
            "Adjustment": self.adjustment,
            "Suspensions": f"{self.suspensions:,}" if self.kind == "prices" else None,
            "Gaps": f"{self.gaps:,} missing values, masked" if self.gaps else None,
            "Set aside": "; ".join(
                f"{count:,} ({reason})" for reason, count in self.set_aside.items()
            )
            or "none",
        }
        shown = [(label, text) for label, text in lines.items() if text]
        return shown + [("Warning", warning) for warning in self.warnings]


def _some(names: list[str], count: int = 0) -> str:
    more = max(count, len(names)) > len(names[:MOST_NAMES])
    return ", ".join([*names[:MOST_NAMES], "..."] if more else names)


def _frequency(timeline: Timeline) -> str:
    (unit, _, anchor), calendar = timeline.frequency.partition("-"), timeline.calendar
    if calendar and not timeline.bars:
        return f"daily, on {calendar} sessions"
    months = re.fullmatch(r"(\d+)M[SE]", unit)
    words = f"every {months[1]} months" if months else FREQUENCIES.get(unit, f"every {unit}")
    if unit[0] in "QY" and anchor:
        words += f", {'starting' if unit.endswith('S') else 'ending'} with {anchor.title()}"
    if timeline.days:
        days = " and ".join("last" if day == 31 else str(day) for day in timeline.days)
        words += f", on day {days}"
    if timeline.open_hours:
        words += f", open {_open_hours(timeline)}"
    return f"{words}, in {calendar} sessions" if calendar else words


def _open_hours(timeline: Timeline) -> str:
    """Stretches that share their hours are listed together: `Mon Tue 08:00-17:00`."""
    days_with: dict[str, list[str]] = {}
    for first, last in timeline.open_hours:
        start, end = (MONDAY + timedelta(minutes=minute) for minute in (first, last))
        if timeline.step >= timedelta(days=1):
            days_with.setdefault("", []).append(
                f"{start:%a}" if start == end else f"{start:%a}-{end:%a}"
            )
        else:
            until = f"{end:%H:%M}" if start.day == end.day else f"{end:%a %H:%M}"
            days_with.setdefault(f"{start:%H:%M}-{until}", []).append(f"{start:%a}")
    return _some([" ".join([*days, hours]).strip() for hours, days in days_with.items()])
