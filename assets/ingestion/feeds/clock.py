"""The column of a query's result that the database can compare with a time."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyclecast.assets.ingestion.feeds.cells import is_number
from cyclecast.assets.ingestion.names import find_columns

# Rows without a time count as the latest, so they are among those that are always read again.
EARLIEST, LATEST = -(2**63), 2**63 - 1
EPOCH = datetime(1970, 1, 1)
YEAR_FIRST = re.compile(r"(?:19|2\d)\d\d([-/.]?)[01]\d\1[0-3]\d")


@dataclass(frozen=True)
class Clock:
    """Its ticks are whole numbers in the column's own order: microseconds, 20240131, or as is."""

    column: str
    kind: str  # "date", "naive", "zoned", "text" or "number"
    separator: str = ""  # in text, between year, month and day
    per_second: int = 0  # of a number that is Unix time, unlike 20240131

    @classmethod
    def of(cls, rows: pa.Table, mapping: dict[str, str]) -> Self | None:
        """The column named like a date, or else the first that holds dates."""
        found, names = find_columns(rows.column_names, mapping), rows.column_names
        named = [names[at] for meaning in ("date", "time") for at in found.get(meaning, [])]
        for name in named[:1] if "date" in found else [*named, *names]:
            clock = cls.in_column(name, rows[name])
            if clock and (clock.kind != "number" or name in named):
                return clock
        return None

    @classmethod
    def in_column(cls, name: str, column: pa.ChunkedArray) -> Self | None:
        cells, kind = column.drop_null(), column.type
        if not len(cells):
            return None
        if pa.types.is_timestamp(kind):
            return cls(name, "zoned" if kind.tz else "naive")
        if pa.types.is_date(kind):
            return cls(name, "date")
        middle = sorted(cells[:1000].to_pylist())[min(len(cells), 1000) // 2]
        if pa.types.is_string(kind) and (spelled := YEAR_FIRST.match(middle)):
            return cls(name, "text", separator=spelled[1])
        if is_number(kind) and 1.9e7 < middle < 1e19:
            scale = 0 if middle < 1e8 else 1000 ** int((np.log10(middle) - 8) // 3)
            return cls(name, "number", per_second=scale)
        return None

    def ticks(self, column: pa.ChunkedArray | pa.Array) -> np.ndarray:
        if column.null_count == len(column):
            return np.full(len(column), LATEST)
        if self.kind == "text":
            day = re.escape(self.separator).join([r"^(\d{4})", r"(\d\d)", r"(\d\d).*"])
            text = column.cast(pa.string())
            dated = pc.if_else(pc.match_substring_regex(text, f"(?s){day}"), text, None)
            column = pc.replace_substring_regex(dated, f"(?s){day}", r"\1\2\3")
        elif pa.types.is_string(column.type):  # SQLite lets any cell hold text
            numeric = pc.match_substring_regex(column, r"^\d+(\.\d+)?$")
            column = pc.if_else(numeric, column, None).cast(pa.float64())
        elif self.kind == "date":
            column = column.cast(pa.timestamp("us"))
        return column.cast(pa.int64(), safe=False).fill_null(LATEST).to_numpy()

    def tick_of(self, day: date) -> int:
        seconds = (datetime.combine(day, time()) - EPOCH) // timedelta(seconds=1)
        if self.kind not in ("text", "number"):
            return seconds * 10**6
        return seconds * self.per_second or int(f"{day:%Y%m%d}")

    def value(self, tick: int) -> Any:
        """As the database has it."""
        if self.kind == "number":
            return tick
        if self.kind == "text":
            digits = f"{tick:08d}"
            return self.separator.join([digits[:4], digits[4:6], digits[6:]])
        moment = EPOCH + timedelta(microseconds=tick)
        if self.kind == "date":
            return moment.date()
        return moment.replace(tzinfo=UTC) if self.kind == "zoned" else moment
