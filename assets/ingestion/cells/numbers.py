"""Numbers as people write them: `$1,234.50`, `1.234,5`, `39.42M`, `(3.1)`, `1.02 kW`, `None`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cyclecast.assets.ingestion.cells.labels import distinct_texts, is_text
from cyclecast.assets.ingestion.cells.units import split_units
from cyclecast.assets.ingestion.names import WORDS
from cyclecast.assets.ingestion.sheets.sheet import Sheet
from cyclecast.models.errors import UserError

MULTIPLES = {"k": 1e3, "m": 1e6, "b": 1e9, "万": 1e4, "亿": 1e8}
FLAGS = dict.fromkeys(WORDS["yes"], "1") | dict.fromkeys([*WORDS["no"], "n"], "0")
DECORATION = r"""[\s'’"=$€£¥₹%元]|\b(us|hk|usd|eur|gbp|cny|rmb)\b"""
GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{2,3}})*{0}\d{{3}}"
# A number written with each decimal mark, with or without the other mark between thousands.
WRITTEN = {
    mark: rf"(?:{GROUPED.format(group)}|[-+]?\d*)(?:[{mark}]\d*)?(?:e[-+]?\d+)?"
    for mark, group in ((".", ","), (",", r"\."))
}
_MISSING = pa.array(sorted({form for w in WORDS["missing"] for form in (w, w.upper(), w.title())}))


@dataclass(frozen=True)
class Numbers:
    values: np.ndarray  # [rows] NaN where blank or unreadable
    unreadable: np.ndarray  # [rows] bool
    unit: str = ""  # that the cells name, and that the values are in
    yes_or_no: bool = False


@dataclass(frozen=True)
class _Written:
    """The distinct cells of a column that holds more than plain numbers."""

    digits: pd.Series  # with their sign and marks
    multiple: np.ndarray  # what each one's suffix multiplies it by
    rows: np.ndarray  # [rows] which of them each row has
    unit: str
    yes_or_no: bool


def read_numbers(
    sheet: Sheet, positions: list[int], decimal: str | None, units: Mapping[str, str] | None = None
) -> dict[int, Numbers]:
    """Read columns together, because one decimal mark holds for the whole file.

    With `units`, a cell may end in one. They map a header to the unit that it had before.
    """

    def written(at: int) -> _Written:
        unit = None if units is None else units.get(sheet.headers[at], "")
        return _undecorated(sheet.columns[at], unit)

    plain = {position: _cast(sheet.columns[position]) for position in positions}
    texts = {at: written(at) for at in positions if plain[at] is None}
    mark = decimal or "."
    if decimal == "," or any(text.digits.str.contains(",").any() for text in texts.values()):
        textual = [at for at in positions if is_text(sheet.columns[at]) and at not in texts]
        texts |= {at: written(at) for at in textual}
        mark = decimal or _decimal_mark(sheet, list(texts.values()))
    numbers = {}
    for position, values in plain.items():
        if values is None or position in texts:
            numbers[position] = _parse(texts[position], mark)
        else:
            infinite = np.isinf(values)
            values = np.where(infinite, np.nan, values) if infinite.any() else values
            is_flag = pa.types.is_boolean(sheet.columns[position].type)
            numbers[position] = Numbers(values, infinite, yes_or_no=is_flag)
    return numbers


def _cast(column: pa.ChunkedArray) -> np.ndarray | None:
    """The fast path, for a column of nothing but plain numbers and blanks."""
    kind = column.type
    if pa.types.is_temporal(kind) or pa.types.is_nested(kind):
        return np.full(len(column), np.nan)
    if pa.types.is_dictionary(kind):
        return None
    with suppress(pa.ArrowInvalid):
        return _as_floats(column)
    with suppress(pa.ArrowInvalid):
        _as_floats(_without_blanks(column[:100]))  # a column of text fails before it is copied
        return _as_floats(_without_blanks(column))
    return None


def _as_floats(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy()


def _without_blanks(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(column, _MISSING), None, column)


def _undecorated(column: pa.ChunkedArray, unit: str | None) -> _Written:
    cells, rows = distinct_texts(column)
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")).to_pandas()
    scale = np.ones(len(text))
    if unit is not None:
        text, scale, unit = split_units(text, unit)
    text = text.str.lower()
    text = text.mask(text.isin(WORDS["missing"]), "")
    yes_or_no = bool(text.isin([*FLAGS, ""]).all())
    text = text.replace(FLAGS).str.replace(DECORATION, "", regex=True)
    text = text.str.replace("[−–]", "-", regex=True).str.replace(r"^\((.+)\)$", r"-\1", regex=True)
    text = text.str.replace(r"^([\d.,]+)-$", r"-\1", regex=True)
    multiple = text.str[-1:].map(MULTIPLES).to_numpy(float, na_value=1.0)
    digits = text.str.replace(rf"(\d)[{''.join(MULTIPLES)}]$", r"\1", regex=True)
    return _Written(digits, multiple * scale, rows, unit or "", yes_or_no)


def _decimal_mark(sheet: Sheet, texts: list[_Written]) -> str:
    cells = pd.concat(dict(enumerate(text.digits for text in texts)))
    counts = np.concatenate([np.bincount(text.rows, minlength=len(text.digits)) for text in texts])
    dot, comma = (cells.str.fullmatch(WRITTEN[mark]) for mark in ".,")
    dots, commas = counts[dot & ~comma].sum(), counts[comma & ~dot].sum()
    if dots != commas:
        return "." if dots > commas else ","
    either = cells[dot & comma & cells.str.contains(",")]
    if either.empty or sheet.separator == ",":
        return "."
    column, cell = either.index[0]
    raise UserError(
        f"line {sheet.lines[np.argmax(texts[column].rows == cell)]} has {either.iloc[0]!r}, whose "
        'comma may mark decimals or thousands. Set decimal="," or decimal=".".'
    )


def _parse(written: _Written, mark: str) -> Numbers:
    text = written.digits
    digits = text.where(text.str.fullmatch(WRITTEN[mark]) & text.str.match(r"[-+.,]*\d"))
    digits = digits.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
    values = pa.array(digits, pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    values = np.where(np.isinf(values), np.nan, values) * written.multiple
    unreadable = np.isnan(values) & (text != "").to_numpy()
    return Numbers(values[written.rows], unreadable[written.rows], written.unit, written.yes_or_no)
