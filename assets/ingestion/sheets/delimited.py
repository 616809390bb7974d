"""Text with a separator between its cells."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.csv

from cyclecast.assets.ingestion import limits
from cyclecast.assets.ingestion.sheets.cut import is_cut
from cyclecast.assets.ingestion.sheets.header import TOP_LINES, find_header
from cyclecast.assets.ingestion.sheets.sheet import Sheet
from cyclecast.models.errors import UserError


def read_delimited(name: str, data: bytes) -> Sheet:
    top = _first_lines(data)
    header = find_header([line.decode(errors="replace") for line in top])
    body = memoryview(data)[sum(map(len, top[: header.lines])) :]
    if header.separator == " ":
        body = memoryview(re.sub(rb"(?m)^ +| +(?=[ \r\n]|\Z)", b"", body))
    limits.check(data.count(b"\n"), limits.FILE_ROWS, "rows")
    skipped: dict[int, str] = {}

    def skip(row: pyarrow.csv.InvalidRow) -> str:
        skipped[row.number] = row.text
        return "skip"

    keys = [str(position) for position in range(len(header.names))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=b'"' in data,
            ignore_empty_lines=False,  # so that line numbers stay true
            invalid_row_handler=skip,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(keys, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    count = len(table) + len(skipped)
    lines = np.delete(np.arange(count), np.array(list(skipped), int) - 1) + header.lines + 1
    sheet = Sheet(name, header.names, table.columns, lines, header.remarks, header.tickers)
    sheet.separator, sheet.notes = header.separator, header.notes
    if len(table) and "\n" in str(table.columns[-1][-1]) and data.count(b'"') % 2:
        raise UserError(f"line {lines[-1]} opens a quote that is never closed.")
    is_open = not data.endswith((b"\n", b"\r", b'"')) and count not in skipped
    if is_open and len(table) and is_cut(table.columns[-1]):
        raise UserError(
            f"it seems to stop in the middle of line {count + header.lines}, at "
            f"{table.columns[-1][-1].as_py()!r}, so it is half-written. Export it again, or if it "
            "is whole, end it with a line break."
        )
    for number, text in skipped.items():
        if not _is_row(text, header.separator):
            sheet.remarks.append(text)
        elif "\n" in text.strip():
            raise UserError(f"line {number + header.lines} opens a quote that is never closed.")
        elif number == count and not data.endswith((b"\n", b"\r")):
            raise UserError(
                f"it stops in the middle of line {number + header.lines}, so it is half-written. "
                "Export it again."
            )
        else:
            sheet.misshapen.append((number + header.lines, text[:500]))
    return sheet


def read_alike(name: str, data: bytes, figures: list[str]) -> Sheet | None:
    """Text whose first line is its header, and whose `figures` are plain numbers or blanks.

    Raises ArrowInvalid at any other cell or a row of another width.
    """
    top = _first_lines(data)
    header = find_header([line.decode(errors="replace") for line in top])
    if header.lines != 1 or header.separator == " " or header.tickers:
        return None
    types = {
        str(at): pa.float64() if text in figures else pa.string()
        for at, text in enumerate(header.names)
    }
    table = pyarrow.csv.read_csv(
        pa.BufferReader(memoryview(data)[len(top[0]) :]),
        pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(delimiter=header.separator),
        pyarrow.csv.ConvertOptions(column_types=types, null_values=["", "None"]),
    )
    sheet = Sheet(name, header.names, table.columns, np.arange(len(table)) + 2)
    sheet.separator, sheet.notes = header.separator, header.notes
    return sheet


def _first_lines(data: bytes) -> list[bytes]:
    lines = re.finditer(rb"[^\r\n]*(?:\r*\n|\r|\Z)", data)
    return [line.group() for line, _ in zip(lines, range(TOP_LINES), strict=False)]


def _is_row(text: str, separator: str) -> bool:
    """Data starts with a digit or a code, or has a number for a cell. A footer does neither."""
    return bool(re.search(rf"""^["']?(\d|\w\w\.\d)|{re.escape(separator)}"?-?\d""", text))
