"""What reading a table gives, and what the dataset's earlier files tell the next."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pandas as pd
from pydantic import TypeAdapter

from cyclecast.assets.ingestion.names import names_an_id
from cyclecast.assets.profile import Layout
from cyclecast.models.errors import UserError

KEY = ["series_id", "ts", "basis"]
KINDS = ("prices", "series")
COVARIATES = "raw_covariates"
# Roles that reading gives a column, and that later files or cleaning ask for.
CATEGORY, SPARSE_CATEGORY = "category", "category with blanks"
ATTRIBUTE = "attribute"  # of a table without dates
CONSTANT, FLAG, TEXT, COUNTER = "constant", "a flag", "text", "counter"


LAYOUTS = TypeAdapter(list[Layout])


def parse_layouts(texts: Iterable[str | None]) -> list[Layout]:
    """The distinct layouts in the JSON of the `files` table."""
    found = [each for text in dict.fromkeys(texts) if text for each in LAYOUTS.validate_json(text)]
    return list({layout.model_dump_json(): layout for layout in found}.values())


@dataclass
class Precedent:
    """A file of one day shows too little to be judged alone, and must not rename a series."""

    kind: str | None = None
    layouts: list[Layout] = field(default_factory=list)
    # Stored by release 0.1.0. Its models and ledger know the names and dates that it gave.
    format1: bool = False

    def layout_for(self, headers: Iterable[str]) -> Layout | None:
        """The earlier layout that has most values in common, and knows all of these ids."""
        present = set(headers)
        alike = [
            layout
            for layout in self.layouts
            if present.issuperset(layout.ids)
            and not present.isdisjoint(layout.values)
            and not any(
                map(names_an_id, present.difference(layout.ids, layout.values, layout.roles))
            )
        ]
        return max(alike, key=lambda each: len(present.intersection(each.values)), default=None)

    def remember(self, layout: Layout) -> None:
        if layout not in self.layouts:
            self.layouts.append(layout)


@dataclass
class Reading:
    table: str  # "prices", "series", COVARIATES or a side table
    rows: pd.DataFrame
    rejected: list[pd.DataFrame]  # rows for the quarantine, one frame for each reason
    shape: str  # in words, as in "Tushare, long"
    columns: dict[str, str]  # meaning to header
    notes: list[str]
    layout: Layout
    span: tuple[pd.Timestamp, pd.Timestamp] | None  # the first and last time, if it has any
    part: str = ""  # the worksheet, or the member of an archive
    own: pd.DataFrame | None = None  # the other figures beside its bars, row by row
    # The rows of a large table's other series, each part built only when it is stored.
    later: list[Callable[[], pd.DataFrame]] = field(default_factory=list)


class NotData(UserError):
    """A sound table that the dataset has no use for. Its text completes "It is ..."."""
