"""Tables of one figure of each stock: wide with a column a stock, or long with one column."""

import numpy as np
import pyarrow as pa

from cyclecast.assets.ingestion.codes import A_SHARE, file_stem, names_a_stock, spell_codes
from cyclecast.assets.ingestion.names import KNOWN, MEANINGS, TICKER, field_in_name, plain
from cyclecast.assets.ingestion.reading import TEXT, NotData, Reading
from cyclecast.assets.ingestion.tables import prices
from cyclecast.assets.ingestion.tables.clock import Clock
from cyclecast.assets.ingestion.tables.own_figures import UNUSED
from cyclecast.assets.ingestion.tables.repeats import without_repeats
from cyclecast.assets.ingestion.tables.series import set_aside_faults
from cyclecast.assets.ingestion.tables.stocks import spelled, stock_codes
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.assets.ingestion.tables.values import Values
from cyclecast.models.errors import UserError

NOT_CLOSES = {*prices.VITAL, *prices.OTHERS, *prices.HELPERS, "weight", "valuation"} - {
    "close",
    "adj_close",
    "factor",
}
ANY_FIGURE = {"value", *MEANINGS["price"]}  # headers that a long table of closes may have


def are_stocks(table: Table, clock: Clock, values: Values) -> bool:
    """Codes with an exchange are stocks. Bare tickers are, if positive and shut at weekends."""
    headers = [table.sheet.headers[position] for position in values.numbers]
    is_long, fields = bool(table.layout.ids), [plain(header) for header in headers]
    names = [name.strip("'") for name in (values.owners if is_long else headers) if name]
    usual = table.precedent.kind
    if all(A_SHARE.fullmatch(name.upper()) and not name.isdigit() for name in names):
        # Valuations lie beside the prices, and may be read before them.
        beside = usual == "prices" or (not usual and set(fields) <= set(MEANINGS["valuation"]))
        return not is_long or fields in (["price"], ["value"]) or (beside and not table.alone)
    if usual == "prices" and (is_long or names_a_stock(table.sheet.name)):
        return True
    if is_long and fields != ["price"]:
        return False
    if all(map(str.isdigit, names)):
        names = spell_codes(names, [""] * len(names), "", chinese=False)
    if usual:
        return usual == "prices" and all(map(TICKER.fullmatch, names))
    wall = clock.times.wall[values.dated]
    days = np.unique(wall.astype("M8[D]"))
    on_sessions = not clock.times.have_hours and np.is_busday(days).all() and len(days) > 5
    daily = on_sessions and np.median(np.diff(days)) == np.timedelta64(1, "D")
    negative = any((read.values < 0).any() for read in values.numbers.values())
    return bool(daily and all(map(TICKER.fullmatch, names)) and not negative)


def read_closes(table: Table, clock: Clock, values: Values) -> Reading:
    headers = [table.sheet.headers[position] for position in values.numbers]
    of_one_stock = names_a_stock(table.sheet.name) and not any(map(_is_ticker, headers))
    by_stock = not (table.layout.ids or table.found.keys() & {"price", "open", "volume"})
    by_stock = by_stock and not of_one_stock
    # One file for each field says only in its name which it holds.
    field = field_in_name(file_stem(table.sheet.name))
    if not by_stock:
        _require_a_close(table, headers)
    if field in NOT_CLOSES and not table.alone:
        raise NotData(f"named like a table of each stock's {field} (if it holds closes, rename it)")
    if by_stock:
        codes = spelled(table, headers, [""] * len(headers))
    else:
        if table.layout.ids:
            table.found["code"] = [table.sheet.headers.index(table.layout.ids[0])]
        codes, values.owner = stock_codes(table)
        table.used["close"] = headers[0]
        table.layout.values = headers
    ts, offset = clock.stamps(values.owner, dates_are_days=True)
    each_row = {"line": table.sheet.lines, "ts": ts, "utc_offset": offset}
    cells = values.cells(pa.array(codes, pa.large_string()), each_row)
    set_aside_faults(table, values, cells)
    columns = enumerate(cells.values)
    rows = cells.frame([(at, np.flatnonzero(~np.isnan(own))) for at, own in columns])
    rows = rows.reset_index(drop=True)
    for position in values.texts:
        table.leave_out(position, TEXT)
    if field == "factor":
        rows = rows[rows["value"] > 0].drop(columns="utc_offset")
        rows = without_repeats(table, rows, prices.advice)
        return table.reading("factors", rows.rename(columns={"value": "factor"}), "factors")
    rows["basis"] = prices.file_basis(table) or ("forward" if field == "adj_close" else "")
    prices.refuse_subtracted(rows, table.settings)
    rows = table.reject(rows, rows["value"].to_numpy() < 0, "negative price")
    shape = "long" if table.layout.ids else "wide"
    return table.reading("prices", without_repeats(table, rows, prices.advice), shape)


def _is_ticker(header: str) -> bool:
    is_code = A_SHARE.fullmatch(header.upper()) or TICKER.fullmatch(header)
    return bool(is_code) and plain(header) not in MEANINGS["valuation"]


def _require_a_close(table: Table, headers: list[str]) -> None:
    """A lone column is the close if it can be nothing else. A ratio must never replace a price."""
    name, precedent = plain(headers[0]), table.precedent
    unopposed = table.alone or bool(table.earlier) or precedent.format1
    if len(headers) == 1 and (name in ANY_FIGURE or (unopposed and name not in KNOWN)):
        return
    listed = ", ".join(headers[:12])
    if not table.alone and len(table.found.keys() & {"open", "high", "low"}) < 2:
        raise NotData(
            f"a table of {listed} with no closing price (if it has one, set columns.close=HEADER; "
            f"{UNUSED})"
        )
    raise UserError(
        f"none of its columns ({listed}) is known as a closing price. Name it with "
        "columns.close=HEADER, or set kind=series."
    )
