"""One table of a file, as its cells."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa


@dataclass
class Sheet:
    name: str  # of the file, archive member or worksheet; may hold a code or a date
    headers: list[str]
    columns: list[pa.ChunkedArray]
    lines: np.ndarray  # [rows] where each row is in the file, from 1
    remarks: list[str] = field(default_factory=list)  # the text above and below the table
    tickers: list[str] = field(default_factory=list)  # a second header row, one for each column
    misshapen: list[tuple[int, str]] = field(default_factory=list)  # line and text
    separator: str = ""
    shape: str = ""  # in words, if it was rearranged
    notes: list[str] = field(default_factory=list)
    optional: bool = False  # a worksheet, which may be a cover page

    def text(self, row: int) -> str:
        cells = (column[row].as_py() for column in self.columns[:30])
        return ",".join("" if cell is None else str(cell) for cell in cells)
