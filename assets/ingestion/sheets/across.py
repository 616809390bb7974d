"""Times that run across the header: dates, years, months, hours of the day or numbered steps."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from cyclecast.assets.ingestion import limits
from cyclecast.assets.ingestion.cells.dates import DATE_LIKE, MONTH
from cyclecast.assets.ingestion.cells.labels import distinct_texts
from cyclecast.assets.ingestion.names import find_columns, plain
from cyclecast.assets.ingestion.sheets.sheet import Sheet

FEWEST = 3
TOTALS = ("total", "sum", "mean", "average", "avg", "annual", "合计", "总计", "平均")


@dataclass(frozen=True)
class _Axis:
    meaning: str  # of the column that the headers become
    beside: str | None  # the meaning that another column must have, to complete the time
    pattern: re.Pattern  # its first group is the new cell
    fits: Callable[[list[str]], bool]
    shape: str


def _evenly(numbers: Sequence[int]) -> bool:
    steps = np.diff(numbers)
    return bool(steps[0] != 0 and (steps == steps[0]).mean() > 0.8)


def _minutes(cells: list[str]) -> np.ndarray:
    """Of the day. A last column `0:00` is the midnight that ends it."""
    digits = [re.sub(r"\D", "", re.sub(r"(:\d\d):00$", r"\1", cell)) for cell in cells]
    minutes = np.array([int(each[:-2] or 0) * 60 + int(each[-2:]) for each in digits])
    return np.where(minutes < minutes[0], minutes + 1440, minutes)


def _whole_day(cells: list[str]) -> bool:
    minutes = _minutes(cells)
    return len(cells) >= 24 and set(np.diff(minutes) * len(cells)) == {1440}


def _numbered(counts: Sequence[int]) -> Callable[[list[str]], bool]:
    return lambda cells: len(cells) in counts and _evenly(list(map(int, cells)))


AXES = (
    _Axis(
        "time",
        "date",
        re.compile(r"(?i)(?:t|(?=\d+:))(\d\d?:?[0-5]\d(?::00)?)(?: ?- ?\d\d?:\d\d)?"),
        _whole_day,
        "one row a day",
    ),
    _Axis(
        "hour",
        "date",
        re.compile(r"(?i)(?:h|he|hr|hour|hour.?ending)[ _]?(\d\d?)"),
        _numbered([24]),
        "one row a day",
    ),
    _Axis(
        "period",
        "date",
        re.compile(r"(?i)(?:hh|sp|period|interval)[ _]?(\d{1,3})"),
        _numbered([48, 50, 96, 100, 288]),
        "one row a day",
    ),
    _Axis(
        "month",
        "year",
        re.compile(rf"(?i)({MONTH}|\d\d?月)\.?"),
        lambda cells: len(cells) == 12,
        "one row a year",
    ),
    _Axis(
        "quarter",
        "year",
        re.compile(r"(?i)(?:q|qtr|quarter) ?([1-4])"),
        _numbered([4]),
        "one row a year",
    ),
    _Axis(
        "date",
        None,
        re.compile(r"(?i)(?:y|fy|yr|x|f)?((?:18|19|20)\d\d)(?:\.0|年| ?\[.*\])?"),
        lambda cells: _evenly(list(map(int, cells))),
        "dates across the header",
    ),
    _Axis(
        "date",
        None,
        re.compile(f"((?:{DATE_LIKE.pattern.removeprefix('(?i)')}).*)", re.IGNORECASE),
        lambda cells: len(set(cells)) == len(cells),
        "dates across the header",
    ),
    _Axis(
        "date",
        None,
        re.compile(r"(?i)(?:d|t|v|w|day|week|step)[ _]?(\d+)"),
        lambda cells: len(cells) >= 10 and _evenly(list(map(int, cells))),
        "steps across the header",
    ),
)


def lists_dates(row: list[str]) -> bool:
    """Whether a row is mostly dates or years, as a header may be and a row of data is not."""
    return any(_on_axis(row, axis) for axis in AXES if row and axis.shape.startswith("dates"))


def turned(sheet: Sheet, mapping: dict[str, str], format1: bool) -> Sheet:
    """With a row for each time and a column `value`, if its header holds times."""
    if len(sheet.headers) <= FEWEST or not len(sheet.lines):
        return sheet
    for axis in AXES:
        cells = _on_axis(sheet.headers, axis)
        if 0 in cells and re.match(r"[^\W\d]", str(sheet.columns[0][0].as_py() or "")):
            del cells[0]  # `V1` holds the ids
        if cells and _is_completed(sheet, axis, cells, mapping):
            return (
                sheet
                if format1 and _were_series(sheet, axis, cells)
                else _unpivoted(sheet, axis, cells)
            )
    return sheet


def _were_series(sheet: Sheet, axis: _Axis, cells: dict[int, str]) -> bool:
    """Release 0.1.0 made a series of each column, unless all its numbers were clock times."""
    named = find_columns(sheet.headers, {}, format1=True).values()
    others = set(range(len(sheet.headers))).difference(cells, *named)
    has_figures = any(re.fullmatch(r"-?[\d.]+", str(sheet.columns[at][0])) for at in others)
    return bool(axis.beside) and (axis.meaning != "time" or has_figures)


def _on_axis(headers: list[str], axis: _Axis) -> dict[int, str]:
    """The positions of the headers that are times, with each as a cell."""
    if not axis.pattern.fullmatch(headers[len(headers) * 2 // 3]):
        return {}
    matches = {at: axis.pattern.fullmatch(header) for at, header in enumerate(headers)}
    cells = {at: match[1] for at, match in matches.items() if match}
    enough = len(cells) >= FEWEST and 2 * len(cells) >= len(headers) - 2
    return cells if enough and axis.fits(list(cells.values())) else {}


def _is_completed(
    sheet: Sheet, axis: _Axis, cells: dict[int, str], mapping: dict[str, str]
) -> bool:
    """Hours need a date beside them and months a year. Beside a date, 2001 is a meter's number."""
    others = [at for at in range(len(sheet.headers)) if at not in cells]
    found = find_columns([sheet.headers[at] for at in others], mapping).keys()
    firsts = [str(sheet.columns[at][0]).strip() for at in others]
    has_dates = "date" in found or any(map(DATE_LIKE.match, firsts[:2]))
    has_years = "year" in found or bool(
        firsts and re.fullmatch(r"(18|19|20)\d\d", firsts[0]) and not sheet.headers[others[0]]
    )
    if axis.beside == "year":
        return has_years and not has_dates and axis.meaning not in found
    if axis.beside == "date":
        return (has_dates or found >= {"year", "month", "day"}) and not found & {"time", "period"}
    return not (has_dates or has_years)


def _unpivoted(sheet: Sheet, axis: _Axis, cells: dict[int, str]) -> Sheet:
    count, rows = len(cells), len(sheet.lines)
    limits.check(rows * count, limits.FILE_ROWS, "values")
    labels = [at for at in range(min(cells)) if plain(sheet.headers[at]) not in TOTALS]
    after = [at for at in range(min(cells), len(sheet.headers)) if at not in cells]
    labels += [at for at in after if _is_label(sheet, at)]
    columns = []
    for position in labels:
        texts, own = distinct_texts(sheet.columns[position])
        columns.append(_repeated(texts, own.repeat(count)))
    times = list(cells.values())
    if axis.meaning == "time":
        times = [f"{minute // 60:02}:{minute % 60:02}" for minute in _minutes(times)]
    columns.append(_repeated(pa.array(times), np.tile(np.arange(count, dtype=np.int32), rows)))
    headers = [sheet.headers[at] for at in labels]
    if headers[:1] == [""]:
        headers[0] = axis.beside or "series_id"
    return replace(
        sheet,
        headers=[*headers, axis.meaning, "value"],
        columns=[*columns, _row_by_row([sheet.columns[at] for at in cells])],
        lines=sheet.lines.astype(np.int32).repeat(count),
        shape=axis.shape,
    )


def _is_label(sheet: Sheet, position: int) -> bool:
    """After the times, a column of numbers is a total, which would give away later ones."""
    cells = sheet.columns[position][:20].drop_null().to_pylist()
    return any(re.search(r"[^\W\d_]{2}", str(cell)) for cell in cells) and bool(
        sheet.headers[position]
    )


def _repeated(texts: pa.Array, places: np.ndarray) -> pa.ChunkedArray:
    return pa.chunked_array([pa.DictionaryArray.from_arrays(places, texts)])


def _row_by_row(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len({column.type for column in columns}) > 1:
        columns = [column.cast(pa.string()) for column in columns]
    stacked = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
    order = np.arange(len(stacked), dtype=np.int32).reshape(len(columns), -1).T.ravel()
    return stacked.take(order)
