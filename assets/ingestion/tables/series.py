"""Reads tables in which each numeric column is a series: sensors, loads, or stocks' closes."""

import re

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion import limits
from cyclecast.assets.ingestion.cells.numbers import Numbers, read_numbers
from cyclecast.assets.ingestion.codes import A_SHARE, file_stem, spell_codes
from cyclecast.assets.ingestion.names import TICKER, field_in_name, plain
from cyclecast.assets.ingestion.reading import NotData, Reading
from cyclecast.assets.ingestion.tables.prices import (
    HELPERS,
    OTHERS,
    VITAL,
    file_basis,
    refuse_subtracted,
)
from cyclecast.assets.ingestion.tables.table import Table, texts
from cyclecast.models.errors import UserError

NOT_CLOSES = {*VITAL, *OTHERS, *HELPERS, "weight"} - {"close", "adj_close", "factor"}
ROW_NUMBER = re.compile(r"(?i)|unnamed: ?\d+|index|id|no\.?|序号")
TIME_OF_DAY = re.compile(r"[Tt]?(\d\d?):?([0-5]\d)(:00)?")


def read_channels(table: Table, kind: str | None, usual: str | None) -> Reading:
    sheet, dated = table.sheet, ~np.isnat(table.times.wall)
    limits.check(len(sheet.lines) * (len(sheet.headers) - 1), limits.FILE_ROWS, "values")
    numbers = _numeric_columns(table, dated)
    headers = [sheet.headers[position] for position in numbers]
    values = np.stack([read.values for read in numbers.values()])  # [columns, rows]
    unreadable = np.stack([read.unreadable for read in numbers.values()]) & dated
    owners, owner = (
        table.labels("code") if "code" in table.found else ([""], np.zeros(len(dated), int))
    )
    kind = kind or ("prices" if _are_stocks(table, headers, owners, values, usual) else "series")
    # One file for each field, with a column for each stock, says only in its name which it holds.
    by_stock = kind == "prices" and "code" not in table.found
    field = field_in_name(file_stem(sheet.name)) if by_stock else None
    if field in NOT_CLOSES and not table.alone:
        raise NotData(f"named like a table of each stock's {field} (if it holds closes, rename it)")
    basis = file_basis(table) or ("forward" if field == "adj_close" else "")
    ts, offset = table.stamps(owner, dates_are_days=kind == "prices")

    column, row = np.nonzero(~np.isnan(values) | unreadable)
    ts, shape = ts[row], "long" if "code" in table.found else "wide"
    if clock := _times_of_day(headers):
        ts, headers, shape = ts + np.array(clock)[column], ["value"], "one row a day"
        named = np.zeros_like(column)
    else:
        named = column
    if kind == "prices":
        ids, owner = _stock_ids(table, headers, owner)
    else:
        ids = _series_ids(table, headers, owners)
    rows = pd.DataFrame(
        {
            "line": sheet.lines[row],
            "series_id": texts(ids, owner[row] * len(headers) + named),
            "ts": ts,
            "basis": basis if kind == "prices" else "",
            "value": values[column, row],
            "utc_offset": offset[row],
        },
        copy=False,
    )
    rows = table.reject(rows, unreadable[column, row], "unreadable number")
    rows = table.reject(rows, rows["ts"].isna().to_numpy(), "unreadable date")
    coded = np.isin(rows["value"], table.settings.missing_values)
    rows = table.reject(rows, coded, "missing-value code")
    if field == "factor":
        rows = table.without_repeats(rows[rows["value"] > 0].drop(columns=["basis", "utc_offset"]))
        return table.reading("factors", rows.rename(columns={"value": "factor"}), "factors")
    if kind == "prices":
        refuse_subtracted(rows, table.settings)
        rows = table.reject(rows, rows["value"].to_numpy() < 0, "negative price")
    return table.reading(kind, table.without_repeats(rows), shape)


def _numeric_columns(table: Table, dated: np.ndarray) -> dict[int, Numbers]:
    sheet = table.sheet
    keys = {at for name in table.used for at in table.found.get(name, [])}
    keys.update(table.found.get("code", []))
    positions = [
        at
        for at, header in enumerate(sheet.headers)
        if at not in keys and header not in table.vendor.applied
    ]
    numeric, textual = {}, []
    for position, read in read_numbers(sheet, positions, table.settings).items():
        header = sheet.headers[position]
        count = (~np.isnan(read.values[dated])).sum()
        if read.unreadable[dated].sum() > count:
            if header in table.settings.known_covariates:  # the name of a holiday, or a blank
                numeric[position] = Numbers(read.unreadable * 1.0, np.zeros_like(dated))
            else:
                textual.append(position)
        elif count and not (ROW_NUMBER.fullmatch(header) and table.counts_rows(position)):
            numeric[position] = read
    owner = None if "code" in table.found else next(filter(table.tells_apart, textual), None)
    if owner is not None:
        table.found["code"] = [owner]
        textual.remove(owner)
    if textual:
        left_out = ", ".join(repr(sheet.headers[position]) for position in textual[:10])
        table.notes.append(f"Columns of text are left out: {left_out}.")
    headers = pd.Index([sheet.headers[position] for position in numeric])
    if headers.empty:
        raise UserError("it has no rows with both a date and a number.")
    if headers.has_duplicates or "" in headers:
        raise UserError("each column of numbers needs a header of its own. Name them in the file.")
    return numeric


def _are_stocks(
    table: Table, headers: list[str], owners: list[str], values: np.ndarray, usual: str | None
) -> bool:
    """Codes with an exchange are stocks. Bare tickers are, if positive and shut at weekends."""
    is_long, fields = "code" in table.found, [plain(header) for header in headers]
    names = [name.strip("'") for name in (owners if is_long else headers) if name]
    if all(A_SHARE.fullmatch(name.upper()) and not name.isdigit() for name in names):
        return not is_long or fields in (["price"], ["value"])
    if is_long and fields != ["price"]:
        return False
    if all(map(str.isdigit, names)):
        names = spell_codes(names, [""] * len(names), "", chinese=False)
    if usual:
        return usual == "prices" and all(map(TICKER.fullmatch, names))
    wall = table.times.wall[~np.isnat(table.times.wall)]
    days = wall.astype("M8[D]")
    on_sessions = (wall == days).all() and np.is_busday(days).all() and len(set(days)) > 5
    daily = on_sessions and np.median(np.diff(np.unique(days))) == np.timedelta64(1, "D")
    return bool(daily and all(map(TICKER.fullmatch, names)) and not (values < 0).any())


def _times_of_day(headers: list[str]) -> list[np.timedelta64]:
    """Load curves often come as a row for each day, with columns 00:15 to 24:00."""
    if len(headers) < 24 or not all(":" in header or header[0] in "Tt" for header in headers):
        return []
    matches = [TIME_OF_DAY.fullmatch(header) for header in headers]
    clock: list[np.timedelta64] = [
        np.timedelta64(int(match[1]) * 60 + int(match[2]), "m") for match in matches if match
    ]
    whole_day = len(clock) == len(headers) and set(np.diff(clock) * len(clock)) == {
        np.timedelta64(1440, "m")
    }
    return clock if whole_day else []


def _stock_ids(table: Table, headers: list[str], owner: np.ndarray) -> tuple[list[str], np.ndarray]:
    if "code" not in table.found and not table.found.keys() & {"price", "open", "volume"}:
        return spell_codes(headers, [""] * len(headers), "", chinese=False), owner
    if len(headers) > 1:
        raise UserError(
            f"none of its columns ({', '.join(headers[:12])}) is known as a closing price. "
            "Name it with columns.close=HEADER."
        )
    return table.codes()


def _series_ids(table: Table, headers: list[str], owners: list[str]) -> list[str]:
    """`file/owner/column`, with only the parts that are needed to tell series apart."""
    file = file_stem(table.sheet.name) if table.settings.series_from_file else ""
    alone = len(headers) == 1 and (file or any(owners))
    return [
        "/".join(filter(None, [file, owner, "" if alone else header])) or header
        for owner in owners
        for header in headers
    ]
