"""Finds the separator and the header row among a file's first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice, pairwise

from cyclecast.assets.ingestion import limits
from cyclecast.assets.ingestion.cells.dates import DATE_LIKE
from cyclecast.assets.ingestion.codes import A_SHARE
from cyclecast.assets.ingestion.names import KNOWN, MEANINGS, VENDORS, names_an_id, plain
from cyclecast.assets.ingestion.sheets.across import lists_dates
from cyclecast.models.errors import UserError

TOP_LINES, SAMPLE_ROWS = 60, 6
TICKER_ROWS = "price_ticker_rows"  # the remark by which names.toml knows yfinance's header
SEPARATORS = "\t;|, "  # on a tie the earlier wins, since commas and spaces also occur in cells
NUMBER_LIKE = re.compile(r"\W{0,3}\d[\d.,' \xa0\u202f]*([eE][-+]?\d+)?\s?[\WKMB万亿]?")
LONE_DATE = re.compile(r'"?\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T]\d\d?:[\d:]+)?"?')


class NoTable(UserError):
    """The text holds no rows of data."""


@dataclass(frozen=True)
class Header:
    names: list[str]
    lines: int  # how many lines come before the first row
    separator: str
    remarks: list[str]
    tickers: list[str]
    notes: list[str] = field(default_factory=list)


def find_header(lines: list[str]) -> Header:
    if not any(line.strip() for line in lines):
        raise NoTable("it is empty.")
    limits.check(max(map(lines[0].count, ",;\t")) + 1, limits.COLUMNS, "columns")
    filled = [at for at, line in enumerate(lines) if line.strip()]
    if all(LONE_DATE.fullmatch(lines[at].strip()) for at in filled[1:] or filled):
        named = not LONE_DATE.fullmatch(lines[filled[0]].strip())
        return Header(
            [lines[filled[0]].strip() if named else "date"], filled[0] + named, "\t", [], []
        )
    separator = _find_separator(lines)
    if special := _dates_across(lines, separator) or _of_attributes(lines, filled[0]):
        return special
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
    above = [_uncommented(row, width, separator) for row in above]
    ranks = [_rank(row, width, number) for number, row in enumerate(above)]
    if not ranks or not max(ranks)[0]:
        return Header(_usual_header(rows[first:]), first, separator, [], [])
    at = max(ranks)[-1]
    names, surplus = _fit(above[at], width, separator), ", ".join(filter(None, above[at][width:]))
    notes = [f"No row has a cell under {surplus}."] if surplus else []
    remarks = [word for row in above[:at] for cell in row for word in cell.split()]
    tickers = next((row for row in above if len(row) == width and _lists_stocks(row)), None)
    if tickers is None:
        return Header(names, at + 1, separator, remarks, [], notes)
    # Wind, yfinance and pandas put the stocks in one row, and their fields or names in others.
    closes = {*MEANINGS["close"], *MEANINGS["adj_close"]}
    fields = next((row for row in above if closes & set(map(plain, row[1:]))), None)
    if fields is None or fields is tickers:
        lines_before = at + 1 if tickers is above[at] else first
        return Header(tickers, lines_before, separator, remarks, [])
    remarks = [TICKER_ROWS] if plain(fields[0]) == "price" else remarks
    return Header(_fit(["date", *fields[1:]], width, separator), first, separator, remarks, tickers)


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
    """The one that splits the last lines of data, and that also splits a header."""
    sample = [line for line in lines if line.strip()]

    def merit(separator: str) -> tuple[bool, bool]:
        if separator not in "".join(sample):
            return False, False
        rows = filter(_is_data, (_split(line, separator) for line in sample[::-1]))
        widths = set(map(len, islice(rows, SAMPLE_ROWS)))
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


def _rank(row: list[str], width: int, number: int) -> tuple[bool, bool, int, int, int]:
    """A header spans the table, and of two rows that do, has more known names or more cells."""
    filled = sum(map(bool, row))
    spans = 2 * filled >= width and len(row) >= max(width - 1, 2)
    return spans, not any(row[width:]), sum(plain(cell) in KNOWN for cell in row), filled, number


def _fit(names: list[str], width: int, separator: str) -> list[str]:
    """Rows may end in a separator that the header lacks, or leave out its last, empty columns."""
    surplus = [name for name in names[width:] if name]
    is_shifted = separator == " " or any(plain(name) in KNOWN for name in surplus)
    if surplus and (is_shifted or 2 * len(surplus) > width):
        raise UserError(
            f"its header has {len(names)} cells but its rows have {width}. Give each column one "
            "name, in quotes if it holds the separator."
        )
    return [*names, *[""] * width][:width]


def _uncommented(row: list[str], width: int, separator: str) -> list[str]:
    """A comment is the header only if it has a name for each column, and some known one."""
    numbers_rows = row[:1] == ["#"] and len(row) == width and separator != " "
    if numbers_rows or not (row and row[0].startswith("#")):
        return row
    names = row[1:] if row[0] == "#" else [row[0].lstrip("# "), *row[1:]]
    return names if len(names) == width and not KNOWN.isdisjoint(map(plain, names)) else []


def _of_attributes(lines: list[str], at: int) -> Header | None:
    """A table without dates may be all text. Its first row is the header if that names an id."""
    separator = max(SEPARATORS[:-1], key=lines[at].count)
    names, *rows = (
        _split(line, separator) for line in lines[at : at + SAMPLE_ROWS] if line.strip()
    )
    is_table = len(names) > 1 and rows and all(len(row) == len(names) for row in rows)
    if is_table and any(map(names_an_id, names)) and not _is_data(names):
        return None if any(map(_is_dated, rows)) else Header(names, at + 1, separator, [], [])
    return None


def _dates_across(lines: list[str], separator: str) -> Header | None:
    """A header of dates or years looks like a row of data, but the rows below it have none."""
    rows = ((at, _split(line, separator)) for at, line in enumerate(lines[:20]) if line.strip())
    for (at, row), below in pairwise(rows):
        if _is_dated(row) and not lists_dates(row):
            break
        if len(row) > 3 and lists_dates(row) and not lists_dates(below[1]):
            remarks = [word for line in lines[:at] for word in line.split()]
            return Header(_fit(row, len(below[1]), separator), at + 1, separator, remarks, [])
    return None


def _usual_header(rows: list[list[str]]) -> list[str]:
    first = rows[0]
    for vendor in VENDORS:
        if len(vendor.header) == len(first) and re.fullmatch(r"\d{13}(\d{3})?", first[0]):
            return list(vendor.header)
    clock = ["date", "time"][: 1 + bool(re.fullmatch(r"\d\d?:\d\d(:\d\d)?", first[1]))]
    bars = [row[len(clock) : len(clock) + 4] for row in rows if row]
    if DATE_LIKE.match(first[0]) and len(first) <= len(clock) + 6 and all(map(_is_a_bar, bars)):
        return [*clock, "open", "high", "low", "close", "volume", ""][: len(first)]
    raise UserError("it has no header row. Add one that names the columns, such as date,value.")


def _is_a_bar(cells: list[str]) -> bool:
    """Open, high, low and close, as trading programs write them without a header."""
    if len(cells) < 4 or not all(re.fullmatch(r"\d+(\.\d+)?", cell) for cell in cells):
        return False
    opening, high, low, close = map(float, cells)
    return high / 2 < low <= min(opening, close) and max(opening, close) <= high
