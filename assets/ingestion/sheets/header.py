"""Finds the separator and the header row among a file's first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from cyclecast.assets.ingestion import limits
from cyclecast.assets.ingestion.cells.dates import DATE_LIKE
from cyclecast.assets.ingestion.codes import A_SHARE
from cyclecast.assets.ingestion.names import KNOWN, MEANINGS, VENDORS, plain
from cyclecast.models.errors import UserError

TOP_LINES, SAMPLE_ROWS = 60, 6
TICKER_ROWS = "price_ticker_rows"  # the remark by which names.toml knows yfinance's header
SEPARATORS = "\t;|, "  # on a tie the earlier wins, since commas and spaces also occur in cells
NUMBER_LIKE = re.compile(r"\W{0,3}\d[\d.,' \xa0\u202f]*([eE][-+]?\d+)?\s?[\WKMB万亿]?")


class NoTable(UserError):
    """The text holds no rows of data."""


@dataclass(frozen=True)
class Header:
    names: list[str]
    lines: int  # how many lines come before the first row
    separator: str
    remarks: list[str]
    tickers: list[str]


def find_header(lines: list[str]) -> Header:
    if not any(line.strip() for line in lines):
        raise NoTable("it is empty.")
    limits.check(max(map(lines[0].count, ",;\t")) + 1, limits.COLUMNS, "columns")
    separator = _find_separator(lines)
    tests = (_is_dated, _is_numeric, _has_date)
    starts = (
        at for test in tests for at, line in enumerate(lines) if test(_split(line, separator))
    )
    first = next(starts, None)
    if first is None:
        raise NoTable("it has no rows with a date or a code, and a number.")
    rows = [_split(line, separator) for line in lines[: first + SAMPLE_ROWS]]
    widths = Counter(len(row) for row in rows[first:] if _is_data(row))
    # TongDaXin separates its header by tabs and its rows by commas.
    above = [
        row if len(row) > 1 else _split(line, "\t")
        for row, line in zip(rows[:first], lines, strict=False)
    ]
    width = max(widths, key=lambda width: (width in map(len, above), widths[width]))
    limits.check(width, limits.COLUMNS, "columns")
    ranks = [_rank(row, width, number) for number, row in enumerate(above)]
    if not ranks or not max(ranks)[0]:
        return Header(_usual_header(rows[first]), first, separator, [], [])
    at = max(ranks)[-1]
    names = _fit(above[at], width)
    remarks = [word for row in above[:at] for cell in row for word in cell.split()]
    tickers = next((row for row in above if len(row) == width and _lists_stocks(row)), None)
    if tickers is None:
        return Header(names, at + 1, separator, remarks, [])
    # Wind, yfinance and pandas put the stocks in one row, and their fields or names in others.
    closes = {*MEANINGS["close"], *MEANINGS["adj_close"]}
    fields = next((row for row in above if closes & set(map(plain, row[1:]))), None)
    if fields is None or fields is tickers:
        lines_before = at + 1 if tickers is above[at] else first
        return Header(tickers, lines_before, separator, remarks, [])
    remarks = [TICKER_ROWS] if plain(fields[0]) == "price" else remarks
    return Header(_fit(["date", *fields[1:]], width), first, separator, remarks, tickers)


def _lists_stocks(row: list[str]) -> bool:
    label, *cells = row
    if plain(label) in MEANINGS["code"] and not label.isupper():
        return all(re.fullmatch(r"[A-Z\d.^=&-]+", cell) for cell in cells)
    return all(A_SHARE.fullmatch(cell.upper()) for cell in cells)


def _split(line: str, separator: str) -> list[str]:
    text = line.strip() if separator == " " else line.rstrip("\r\n")
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_separator(lines: list[str]) -> str:
    """The one that splits the last lines, which are data, and that also splits a header."""
    sample = [line for line in lines if line.strip()]

    def merit(separator: str) -> tuple[bool, bool]:
        if separator not in "".join(sample):
            return False, False
        rows = [_split(line, separator) for line in sample[-SAMPLE_ROWS:]]
        widths = {len(row) for row in rows if _is_data(row)}
        headed = (_split(line, separator) for line in sample if separator in line)
        return bool(widths), any(len(row) in widths and not _is_data(row) for row in headed)

    separator = max(SEPARATORS[:-1], key=merit)
    return separator if merit(separator)[0] else " "


def _is_dated(row: list[str]) -> bool:
    """A date, and in another cell a number or a stock code."""
    others = [cell for cell in row[:40] if cell and not DATE_LIKE.match(cell)]
    dates = sum(map(bool, row[:40])) - len(others)
    figures = (NUMBER_LIKE.fullmatch(cell) or A_SHARE.fullmatch(cell.upper()) for cell in others)
    return dates > 0 and any(figures)


def _has_date(row: list[str]) -> bool:
    """A list of holidays has only dates and names."""
    return len(row) > 1 and bool(DATE_LIKE.match(row[0]))


def _is_data(row: list[str]) -> bool:
    return _has_date(row) or _is_dated(row) or _is_numeric(row)


def _is_numeric(row: list[str]) -> bool:
    """Without a date, a row is mostly numbers. So may a header be, after a name or a blank."""
    cells = [cell for cell in row[:40] if cell]
    if len(cells) < 2 or not row[0] or plain(row[0]) in KNOWN:
        return False
    return 2 * sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in cells) >= len(cells)


def _rank(row: list[str], width: int, number: int) -> tuple[bool, int, int, int]:
    """A header spans the table, and of two rows that do, has more known names or more cells."""
    filled = sum(map(bool, row))
    spans = 2 * filled >= width and len(row) >= max(width - 1, 2)
    return spans, sum(plain(cell) in KNOWN for cell in row), filled, number


def _fit(names: list[str], width: int) -> list[str]:
    """Rows may end in a separator that the header lacks, or the other way round."""
    if any(names[width:]):
        raise UserError(f"its header has {len(names)} cells but its rows have {width}.")
    return [*names, *[""] * width][:width]


def _usual_header(row: list[str]) -> list[str]:
    for vendor in VENDORS:
        if len(vendor.header) == len(row) and re.fullmatch(r"\d{13}(\d{3})?", row[0]):
            return list(vendor.header)
    raise UserError("it has no header row. Add one that names the columns, such as date,close.")
