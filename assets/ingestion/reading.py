"""What reading a table gives."""

from dataclasses import dataclass, field

import pandas as pd

from cyclecast.models.errors import UserError

KEY = ["series_id", "ts", "basis"]


@dataclass
class Reading:
    table: str  # "prices", "series", or a side table
    rows: pd.DataFrame
    rejected: list[pd.DataFrame]  # rows for the quarantine, one frame for each reason
    layout: str
    columns: dict[str, str]  # meaning to header
    notes: list[str] = field(default_factory=list)


class NotData(UserError):
    """A sound table that the dataset has no use for. Its text completes "It is ..."."""
