"""Which stock each row is of."""

import re

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.cells.labels import read_labels
from cyclecast.assets.ingestion.codes import A_SHARE, code_in_name, spell_codes
from cyclecast.assets.ingestion.names import plain
from cyclecast.assets.ingestion.tables.clock import Clock
from cyclecast.assets.ingestion.tables.ids import counts_rows, given_ids, search_ids
from cyclecast.assets.ingestion.tables.table import Table

OF_INDICES = re.compile(r"(?i)^index|指数")
NO_CODE = "no stock code"


def stock_codes(table: Table, clock: Clock | None = None) -> tuple[list[str], np.ndarray]:
    """The distinct codes and which each row has: from a column, or else from the file's name."""
    settings, sheet, format1 = table.settings, table.sheet, table.precedent.format1
    _find_code_column(table, clock)

    def of_file(name: str) -> str:
        code = code_in_name(name, sheet.remarks, format1)
        return code if "code" not in table.found or A_SHARE.fullmatch(code) else ""

    file_codes, files = sheet.by_file(of_file)
    names, name_rows = table.labels("name") if "name" in table.found else ([""], 0)
    codes, rows = table.labels("code") if "code" in table.found else (file_codes, files)
    is_foreign = settings.calendar not in (None, "XSHG", "24/5") and not settings.exchange
    if is_foreign and all(map(str.isdigit, codes)):
        return codes, rows  # six digits are a code in Seoul and Mumbai too
    if OF_INDICES.search(table.used.get("code", "")) and not format1:
        names, name_rows = ["指数"], 0
    # The name tells an index from a stock with the same digits, and so may the file's.
    shape = len(file_codes), len(codes), len(names)
    rows, triples = pd.factorize(np.ravel_multi_index((files, rows, name_rows), shape))
    file, code, name = np.unravel_index(triples, shape)
    chinese = not "".join(sheet.headers).isascii() or settings.calendar == "XSHG"
    spellings = np.empty(len(triples), object)
    for number, file_code in enumerate(file_codes):
        own = file == number
        labels = [codes[at] for at in code[own]], [names[at] for at in name[own]]
        spellings[own] = spelled(table, *labels, file_code, chinese)
    places, distinct = pd.factorize(spellings)
    return distinct.tolist(), places[rows]


def spelled(
    table: Table, codes: list[str], names: list[str], file_code: str = "", chinese: bool = False
) -> list[str]:
    """In one spelling, with a note where the exchange is a guess."""
    exchange, format1 = table.settings.exchange, table.precedent.format1
    spellings = spell_codes(codes, names, file_code, chinese, exchange, format1)
    short = [pair for pair in zip(codes, spellings, strict=True) if pair[0].isdigit()]
    # Beside a code of six digits, short ones have plainly lost their zeros.
    guessed = short and max(len(code) for code, _ in short) < 6 and short[0][1].endswith(".SZ")
    if guessed and not exchange and short[0][1][:6] not in file_code:
        table.notes.append(
            f"The code {short[0][0]} names no exchange, and is taken for {short[0][1]}. For "
            "another, set exchange, such as exchange=HK."
        )
    return spellings


def without_uncoded(table: Table, rows: pd.DataFrame, dated: pd.Series) -> pd.DataFrame:
    """Those that are `dated` are set aside. The others are empty rows and footers."""
    rows = rows[dated | (rows["series_id"] != "")]
    return table.reject(rows, (rows["series_id"] == "").to_numpy(), NO_CODE)


def other_classes(table: Table) -> np.ndarray:
    """[rows] bool: a company's bonds or warrants, which some exchanges list under its symbol."""
    for position, header in enumerate(table.sheet.headers):
        if (shares := table.vendor.shares.get(plain(header))) and position not in table.taken:
            labels, rows = read_labels(table.sheet.columns[position])
            table.leave_out(position, "tells shares from other securities")
            return ~np.isin(labels, shares)[rows]
    return np.zeros(len(table), bool)


def _find_code_column(table: Table, clock: Clock | None) -> None:
    """A column under an unknown header names the stocks if it accounts for repeated dates."""
    given, found = given_ids(table), table.found
    if given == []:
        found.pop("code", None)
    elif given:
        found["code"] = given[:1]
    if given is not None or clock is None or len(table) < 2 or table.sheet.files:
        return
    is_id = "code" in found and plain(table.sheet.headers[found["code"][0]]) == "id"
    if "code" in found and not (is_id and counts_rows(table, found["code"][0])):
        return
    steps = np.diff(clock.times.wall.view(np.int64))
    if (steps > 0).all() or (steps < 0).all():
        found.pop("code", None)
        return
    figures = {at for name, own in found.items() if name not in ("code", "name") for at in own}
    taken, table.taken = table.taken, table.taken | figures
    ids, table.taken = search_ids(table, clock.moments)[:1], taken
    found.pop("code", None)
    if ids:
        found["code"] = ids
