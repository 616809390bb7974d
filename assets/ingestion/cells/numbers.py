"""Numbers as people write them: `$1,234.50`, `1.234,5`, `39.42M`, `(3.1)`, `None`."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cyclecast.assets.ingestion.names import WORDS
from cyclecast.assets.ingestion.settings import SourceSettings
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


def read_numbers(
    sheet: Sheet, positions: list[int], settings: SourceSettings
) -> dict[int, Numbers]:
    """Read columns together, because one decimal mark holds for the whole file."""
    plain = {position: _cast(sheet.columns[position]) for position in positions}
    texts = {at: _undecorated(sheet.columns[at]) for at in positions if plain[at] is None}
    mark: str = settings.decimal or "."
    if settings.decimal == "," or any(text.str.contains(",").any() for text, _ in texts.values()):
        textual = [at for at in positions if is_text(sheet.columns[at]) and at not in texts]
        texts |= {at: _undecorated(sheet.columns[at]) for at in textual}
        mark = settings.decimal or _decimal_mark(sheet, [text for text, _ in texts.values()])
    numbers = {}
    for position, values in plain.items():
        if values is None or position in texts:
            values, unreadable = _parse(*texts[position], mark)
        else:
            unreadable = np.zeros(len(values), bool)
        if (infinite := np.isinf(values)).any():
            values = np.where(infinite, np.nan, values)
        numbers[position] = Numbers(values, unreadable | infinite)
    return numbers


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _cast(column: pa.ChunkedArray) -> np.ndarray | None:
    """The fast path, for a column of nothing but plain numbers and blanks."""
    if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        return np.full(len(column), np.nan)
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.float64(), safe=False).to_numpy()
    with suppress(pa.ArrowInvalid):
        return pc.if_else(pc.is_in(column, _MISSING), None, column).cast(pa.float64()).to_numpy()
    return None


def _undecorated(column: pa.ChunkedArray) -> tuple[pd.Series, np.ndarray]:
    """Each cell's digits, sign and marks, and what its suffix multiplies it by."""
    text = pc.utf8_normalize(column.cast(pa.string()), "NFKC").to_pandas().fillna("")
    text = text.str.strip().str.lower()
    text = text.mask(text.isin(WORDS["missing"]), "").replace(FLAGS)
    text = text.str.replace(DECORATION, "", regex=True).str.replace("[−–]", "-", regex=True)
    text = text.str.replace(r"^\((.+)\)$", r"-\1", regex=True)
    text = text.str.replace(r"^([\d.,]+)-$", r"-\1", regex=True)
    multiple = text.str[-1:].map(MULTIPLES).to_numpy(float, na_value=1.0)
    return text.str.replace(rf"(\d)[{''.join(MULTIPLES)}]$", r"\1", regex=True), multiple


def _decimal_mark(sheet: Sheet, texts: list[pd.Series]) -> str:
    cells = pd.concat(texts)
    dot, comma = (cells.str.fullmatch(WRITTEN[mark]) for mark in ".,")
    dots, commas = (dot & ~comma).sum(), (comma & ~dot).sum()
    if dots != commas:
        return "." if dots > commas else ","
    either = cells[dot & comma & cells.str.contains(",")]
    if either.empty or sheet.separator == ",":
        return "."
    raise UserError(
        f"line {sheet.lines[either.index[0]]} has {either.iloc[0]!r}, whose comma may mark "
        'decimals or thousands. Set decimal="," or decimal=".".'
    )


def _parse(text: pd.Series, multiple: np.ndarray, mark: str) -> tuple[np.ndarray, np.ndarray]:
    digits = text.where(text.str.fullmatch(WRITTEN[mark]) & text.str.match(r"[-+.,]*\d"))
    digits = digits.str.replace("," if mark == "." else ".", "").str.replace(",", ".")
    values = pa.array(digits, pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values * multiple, np.isnan(values) & (text != "").to_numpy()
