"""A sheet whose headers have been looked up, and what is learnt of it while it is read."""

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.cells.dates import Times, read_times
from cyclecast.assets.ingestion.cells.labels import read_labels
from cyclecast.assets.ingestion.cells.numbers import Numbers, read_numbers
from cyclecast.assets.ingestion.names import find_columns, find_vendor
from cyclecast.assets.ingestion.reading import Precedent, Reading
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.ingestion.sheets.sheet import Sheet
from cyclecast.assets.profile import Layout
from cyclecast.models.errors import UserError

QUOTED_ROWS = 1000  # set aside with their text, for each file and reason


class Table:
    def __init__(
        self, sheet: Sheet, settings: SourceSettings, precedent: Precedent, alone: bool
    ) -> None:
        """A table that is `alone` in its dataset is meant as its data, whatever it looks like."""
        self.sheet, self.settings, self.precedent, self.alone = sheet, settings, precedent, alone
        self.found = find_columns(sheet.headers, settings.columns, precedent.format1)
        # In a workbook, a footer is a row like any other.
        last = [column[-1].as_py() for column in sheet.columns[:1] if len(column)]
        self.vendor = find_vendor(
            [*sheet.headers, *sheet.remarks, *map(str, last)], self.found.keys()
        )
        if self.vendor.columns and not precedent.format1:
            self.found = find_columns(sheet.headers, self.vendor.columns | settings.columns)
        self.earlier = precedent.layout_for(sheet.headers)
        self.layout = Layout()
        self.used: dict[str, str] = {}  # meaning to header
        self.taken: set[int] = set()  # the columns that have a use
        self.notes = list(sheet.notes)
        self.rejected: list[pd.DataFrame] = []
        if sheet.misshapen:
            misshapen = pd.DataFrame(sheet.misshapen, columns=["line", "text"])
            self.rejected.append(misshapen.assign(reason="wrong number of cells"))

    def __len__(self) -> int:
        return len(self.sheet.lines)

    def position(self, meaning: str) -> int:
        """Of the column with this meaning, which counts as used from now on."""
        first, *others = self.found[meaning]
        headers, columns = self.sheet.headers, self.sheet.columns
        for other in others:
            if not columns[other].equals(columns[first]):
                raise UserError(
                    f"columns {headers[first]!r} and {headers[other]!r} could both be the "
                    f"{meaning}. Rename one, or choose with columns.{meaning}=HEADER."
                )
        self.used[meaning] = headers[first] or "(unnamed)"
        self.taken.update(self.found[meaning])
        return first

    def free(self) -> list[int]:
        """The columns that have no use yet."""
        return [at for at in range(len(self.sheet.headers)) if at not in self.taken]

    def leave_out(self, position: int, role: str) -> None:
        self.taken.add(position)
        if header := self.sheet.headers[position]:
            self.layout.roles[header] = role

    def numbers(self, meanings: list[str]) -> dict[str, Numbers]:
        positions = {name: self.position(name) for name in meanings if name in self.found}
        numbers = read_numbers(self.sheet, list(positions.values()), self.settings.decimal)
        return {name: numbers[position] for name, position in positions.items()}

    def labels(self, meaning: str) -> tuple[list[str], np.ndarray]:
        """The distinct texts of a column, and which of them each row has."""
        return read_labels(self.sheet.columns[self.position(meaning)])

    def times(self, position: int) -> Times:
        return read_times(self.sheet.columns[position], self.settings.day_first)

    def reject(self, rows: pd.DataFrame, bad: np.ndarray, reason: str) -> pd.DataFrame:
        """Quarantine the `bad` rows, and return the others."""
        if not bad.any():
            return rows
        aside = rows.loc[bad, ["line", "series_id", "ts"]].assign(reason=reason)
        places = np.searchsorted(self.sheet.lines, aside["line"][:QUOTED_ROWS])
        quoted = pd.Series(map(self.sheet.text, places), aside.index[:QUOTED_ROWS], dtype="str")
        self.rejected.append(aside.assign(text=quoted))
        return rows[~bad]

    def reading(
        self, table: str, rows: pd.DataFrame, shape: str, times: np.ndarray | None = None
    ) -> Reading:
        """`times` are those of the whole table, where `rows` is only its first part."""
        times = rows["ts"].to_numpy() if times is None else times
        times = times[~np.isnat(times)]
        span = (pd.Timestamp(times.min()), pd.Timestamp(times.max())) if len(times) else None
        shape = ", ".join(filter(None, [self.vendor.name, self.sheet.shape or shape]))
        rejected, self.rejected = self.rejected, []
        return Reading(table, rows, rejected, shape, self.used, self.notes, self.layout, span)
