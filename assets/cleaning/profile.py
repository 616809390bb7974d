"""What cleaning understood about a dataset."""

from datetime import datetime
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
}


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
        timed = (self.first.hour, self.first.minute, self.last.hour, self.last.minute) != (0,) * 4
        shape = "%Y-%m-%d %H:%M" if timed else "%Y-%m-%d"
        zone = " UTC" if self.timeline.timezone else ""
        names = ", ".join(self.examples) + (
            ", ..." if self.series_count > len(self.examples) else ""
        )
        lines = {
            "Kind": self.kind,
            "Layout": self.layout,
            "Columns": ", ".join(
                meaning if meaning == header.lower() else f"{meaning}={header}"
                for meaning, header in self.columns.items()
            ),
            "Series": f"{self.series_count:,} ({names})"
            + f", {self.delisted} delisted" * (self.delisted > 0),
            "Rows": f"{self.rows:,}",
            "Dates": f"{self.first:{shape}} to {self.last:{shape}}{zone}",
            "Frequency": self._frequency(),
            "Adjustment": self.adjustment,
            "Suspensions": f"{self.suspensions:,}" if self.kind == "prices" else None,
            "Gaps": f"{self.gaps:,} missing values, masked" if self.gaps else None,
            "Past covariates": ", ".join(self.past_covariates),
            "Known covariates": ", ".join(self.known_covariates),
            "Set aside": "; ".join(
                f"{count:,} ({reason})" for reason, count in self.set_aside.items()
            )
            or "none",
        }
        shown = [(label, text) for label, text in lines.items() if text]
        return shown + [("Warning", warning) for warning in self.warnings]

    def _frequency(self) -> str:
        frequency, calendar = self.timeline.frequency, self.timeline.calendar
        if calendar and not self.timeline.bars:
            return f"daily, on {calendar} sessions"
        words = FREQUENCIES.get(frequency.partition("-")[0], f"every {frequency}")
        return f"{words}, in {calendar} sessions" if calendar else words
