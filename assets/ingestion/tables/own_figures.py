"""Reads a stock's figures besides its bars: the user's own factors, price limits and ST flags.

They stand beside the bars, or in tables such as Tushare's `daily_basic` and `fina_indicator`.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.cells.dates import DATE_LIKE
from cyclecast.assets.ingestion.cells.labels import read_labels, texts
from cyclecast.assets.ingestion.cells.numbers import read_numbers
from cyclecast.assets.ingestion.codes import A_SHARE, file_stem, names_a_stock
from cyclecast.assets.ingestion.file_times import date_in_name
from cyclecast.assets.ingestion.names import ROLES, names_a_code, plain, words_of
from cyclecast.assets.ingestion.reading import COVARIATES, NotData, Reading
from cyclecast.assets.ingestion.tables.clock import read_clock
from cyclecast.assets.ingestion.tables.stocks import spelled, stock_codes, without_uncoded
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.assets.profile import Layout
from cyclecast.models.data.covariates import SPECIAL_TREATMENT
from cyclecast.models.errors import UserError

LIMITS = ["limit_up", "limit_down"]
PRICES = ("open", "high", "low", "close", "prev_close", "adj_close")
OF_OTHER_TABLES = {"factor", "ex_date", "dividend", "split", "joined", "weight"}
KEYS = ["line", "series_id", "ts", "issued_at"]
UNUSED = "to make one a factor, list it in past_covariates"


def listed_columns(table: Table) -> dict[str, int]:
    """The position of each past covariate that it has, in whatever letter case."""
    headers = list(enumerate(table.sheet.headers))
    places = {text.casefold(): at for at, text in headers} | {text: at for at, text in headers}
    found = {n: places.get(n, places.get(n.casefold())) for n in table.settings.past_covariates}
    return {name: at for name, at in found.items() if at is not None}


def holds_only_figures(table: Table) -> bool:
    """Whether it is a table of stocks that is there for something other than its prices."""
    sheet, found, usual = table.sheet, table.found.keys(), table.precedent.kind
    if table.alone or usual == "series" or table.settings.targets:
        return False
    if found & {"close", "adj_close"}:  # `daily_basic` repeats the close, which is never adjusted
        is_basic = "dailybasic" in plain(sheet.name) or "turnover_rate_f" in sheet.headers
        return is_basic and "open" not in found and not table.precedent.format1
    if _wide_name(table):
        return True
    named = any(plain(header) in ROLES["announced"] for header in sheet.headers)
    plainly = found & {*LIMITS, "st"} or _is_list_of_st(table) or named
    wanted = listed_columns(table) or (plainly and not found & OF_OTHER_TABLES)
    return bool(wanted) and "price" not in found and (usual == "prices" or _has_stock_codes(table))


def beside_bars(table: Table, keys: dict) -> pd.DataFrame | None:
    """The `keys` of each row, with a column for each figure. None if it has none."""
    cells = _figures(table)
    return pd.DataFrame(keys | {"issued_at": _announcements(table)} | cells) if cells else None


def read_figures(table: Table) -> Reading:
    if name := _wide_name(table):
        return _read_wide(table, name)
    cells = _figures(table) | {name: read.values for name, read in table.numbers(LIMITS).items()}
    if _is_list_of_st(table):
        cells[SPECIAL_TREATMENT] = np.ones(len(table))
    if not cells:
        others = ", ".join(filter(None, table.sheet.headers[:12]))
        raise NotData(f"a table of {others} ({UNUSED})")
    issued = _announcements(table)
    keys = {"line": table.sheet.lines, "series_id": texts(*stock_codes(table))}
    ts = _dates(table, issued, cells)
    rows = pd.DataFrame(keys | {"ts": ts, "issued_at": issued} | cells)
    rows = without_uncoded(table, rows, rows["ts"].notna() | rows["issued_at"].notna())
    if _positions(table, "announced"):
        rows = table.reject(rows, rows["issued_at"].isna().to_numpy(), "no announcement date")
    if not np.isnat(ts).all():
        rows = table.reject(rows, rows["ts"].isna().to_numpy(), "unreadable date")
    # A revision that kept the date of its first announcement would look ahead.
    if "update_flag" in table.sheet.headers:
        flags, which = read_labels(table.sheet.columns[table.sheet.headers.index("update_flag")])
        revised = pd.Series(np.isin(flags, ["1", "1.0"])[which])[rows.index]
        rows = rows.loc[revised.sort_values(kind="stable").index].drop_duplicates(KEYS[1:])
    prices = {at for meaning in PRICES for at in table.found.get(meaning, ())}
    for position in table.free():
        table.leave_out(position, "the bars have it" if position in prices else UNUSED)
    return table.reading(COVARIATES, in_long_form(rows), "figures of stocks", ts)


def split_off(reading: Reading) -> Reading | None:
    """The figures that stood beside its bars, as a reading of their own."""
    if reading.own is None or (rows := in_long_form(reading.own)).empty:
        return None
    return replace(reading, table=COVARIATES, rows=rows, rejected=[], layout=Layout(), own=None)


def in_long_form(wide: pd.DataFrame) -> pd.DataFrame:
    """As `raw_covariates` has them. Of rows for the same date and announcement, the last counts."""
    parts = []
    for name in wide.columns.difference(KEYS):
        rows = wide[wide[name].notna()].drop_duplicates(KEYS[1:], keep="last")
        cells = {"value" if rows[name].dtype.kind == "f" else "label": rows[name]}
        parts.append(rows[KEYS].assign(series_id=rows["series_id"] + f"/{name}", **cells))
    return pd.concat(parts, ignore_index=True)


def _figures(table: Table) -> dict:
    sheet, cells = table.sheet, dict[str, object]()
    listed = listed_columns(table)
    numbers = read_numbers(sheet, list(listed.values()), table.settings.decimal)
    for name, position in listed.items():
        if any(position in table.found.get(meaning, ()) for meaning in PRICES):
            raise UserError(
                f"past_covariates lists the price {name}, whose level would reveal later "
                "dividends. The built-in factors read it already, so take it out."
            )
        read, header = numbers[position], sheet.headers[position]
        is_code = names_a_code(header) or not set(ROLES["group"]).isdisjoint(words_of(header))
        whole = not (read.values % 1 > 0).any()
        if (is_code and whole) or read.unreadable.sum() > np.isfinite(read.values).sum():
            labels, which = read_labels(sheet.columns[position])
            labels = [label.removesuffix(".0") for label in labels]
            cells[name] = pd.Series(texts(labels, which)).replace("", np.nan)
        else:
            missing = np.isin(read.values, table.settings.missing_values)
            cells[name] = np.where(missing, np.nan, read.values)
        table.taken.add(position)
    for read in table.numbers(["st"]).values():
        cells[SPECIAL_TREATMENT] = np.where(read.values > 0, 1.0, np.nan)
    return cells


def _announcements(table: Table) -> np.ndarray:
    """The day of each row's, or NaT. Of a first and an actual one, the later."""
    days = [_days_in(table, position) for position in _positions(table, "announced")]
    return np.fmax.reduce([np.full(len(table), "NaT", "M8[us]"), *days])


def _dates(table: Table, issued: np.ndarray, cells: dict) -> np.ndarray:
    """What each row is of: a session, or the end of a period. NaT in a table without dates."""
    found, periods = table.found, _positions(table, "period_end")
    announced = bool(_positions(table, "announced"))
    own_dates = found.get("date") or found.get("joined")
    if announced and (periods or not own_dates):
        return _days_in(table, periods[0]) if periods else issued
    if not (own_dates or periods or _starts_with_dates(table) or date_in_name(table.sheet.name)):
        if numeric := [name for name, own in cells.items() if own.dtype.kind == "f"]:
            raise UserError(
                f"its {numeric[0]} has no date, and today's figure would look ahead. Add a date, "
                "or name its column with columns.date=HEADER."
            )
        table.notes.append(
            f"{', '.join(cells)} has no dates, so today's labels stand for the past."
        )
        return issued
    if own_dates or periods:
        found["date"] = own_dates or periods[:1]
    ts = read_clock(table).times.days
    days = pd.DatetimeIndex(pd.unique(ts)).dropna()
    quarterly = len(days) > 2 and days.is_quarter_end.all()
    of_periods = quarterly or plain(table.used["date"]) in ROLES["period_end"]
    if of_periods and not announced and table.settings.issue_time != "none":
        raise UserError(
            f"its rows are dated by {table.used['date']}, the end of a period, and were published "
            "later. Name the date of announcement with columns.issued_at=HEADER. If they really "
            "were known on those dates, set issue_time=none."
        )
    return ts


def _read_wide(table: Table, name: str) -> Reading:
    """One figure, with a column a stock."""
    days = read_clock(table).times.days
    headers, positions = table.sheet.headers, table.free()
    numbers = read_numbers(table.sheet, positions, table.settings.decimal)
    codes = spelled(table, [headers[at] for at in positions], [""] * len(positions))
    rows = pd.DataFrame(
        {
            "line": np.tile(table.sheet.lines, len(codes)),
            "series_id": texts(codes, np.arange(len(codes)).repeat(len(table))),
            "ts": np.tile(days, len(codes)),
            "issued_at": np.datetime64("NaT", "us"),
            name: np.concatenate([numbers[at].values for at in positions]),
        }
    )
    return table.reading(COVARIATES, in_long_form(rows.dropna(subset="ts")), f"wide, of {name}")


def _wide_name(table: Table) -> str | None:
    """The past covariate that a file is named after, if it has a column for each stock."""
    stem, headers = file_stem(table.sheet.name).casefold(), table.sheet.headers[1:]
    of_stocks = table.precedent.kind == "prices" or all(
        A_SHARE.fullmatch(h.upper()) for h in headers
    )
    if "code" in table.found or listed_columns(table) or not (headers and of_stocks):
        return None
    return next((n for n in table.settings.past_covariates if n.casefold() == stem), None)


def _has_stock_codes(table: Table) -> bool:
    if "code" not in table.found:
        return names_a_stock(table.sheet.name)
    position = table.found["code"][0]
    codes = [code.upper() for code in read_labels(table.sheet.columns[position][:50])[0] if code]
    in_chinese = not table.sheet.headers[position].isascii()
    return all(in_chinese if code.isdigit() else A_SHARE.fullmatch(code) for code in codes)


def _is_list_of_st(table: Table) -> bool:
    """Tushare's `stock_st` has a row for each stock that is ST on a day."""
    return {"ts_code", "trade_date", "type", "type_name"} <= set(table.sheet.headers)


def _starts_with_dates(table: Table) -> bool:
    """As an index that pandas saved does, under no header or under any."""
    return bool(DATE_LIKE.match(str(table.sheet.columns[0][0]))) and 0 not in table.taken


def _positions(table: Table, role: str) -> list[int]:
    named = [at for at, header in enumerate(table.sheet.headers) if plain(header) in ROLES[role]]
    return [*table.found.get("issued_at", ()), *named] if role == "announced" else named


def _days_in(table: Table, position: int) -> np.ndarray:
    table.taken.add(position)
    return table.times(position).days
