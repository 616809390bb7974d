"""Reads price bars: one row for each stock and date."""

from functools import partial

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.cells.labels import texts
from cyclecast.assets.ingestion.names import BASES, plain, shares_per_figure, stated_basis
from cyclecast.assets.ingestion.reading import Reading
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.ingestion.tables import own_figures
from cyclecast.assets.ingestion.tables.clock import read_clock
from cyclecast.assets.ingestion.tables.repeats import shared_rows, without_repeats
from cyclecast.assets.ingestion.tables.stocks import NO_CODE, other_classes, stock_codes
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.models.errors import UserError

NO_CLOSE, OTHER_CLASS = "no closing price", "not an ordinary share"
# A row is set aside when one of these cannot be read. In the others, the cell is left blank.
VITAL = ["close", "prev_close", "adj_close", "factor", "dividend", "split"]
OTHERS = ["open", "high", "low", "volume", "amount", "limit_up", "limit_down"]
HELPERS = ["change", "trading", "paused", "divisor"]
FIGURES = {*VITAL, *OTHERS, *HELPERS, "any_change"}
WIND_STATUS = "s_dq_tradestatus"  # whose N marks a new listing, and does not mean "no"
QUARTER = 60  # sessions


def read_bars(table: Table) -> Reading:
    basis = _basis(table)
    if set(table.found.get("factor", ())) & set(own_figures.listed_columns(table).values()):
        del table.found["factor"]  # a quant's own, and none of adjustment
    meanings = [name for name in (*VITAL, *OTHERS, *HELPERS) if name not in table.vendor.applied]
    numbers = table.numbers([*meanings, "any_change"] if "prev_close" in table.found else meanings)
    cells = {
        name: np.where(np.isin(read.values, table.settings.missing_values), np.nan, read.values)
        if (read.values < 0).any()
        else read.values
        for name, read in numbers.items()
    }
    if "trading" in cells and (cells["trading"] == 0).any():
        labels, which = table.labels("trading")
        if "N" in labels and (
            "交易" in labels or plain(table.used["trading"]) == plain(WIND_STATUS)
        ):
            cells["trading"] = np.where(which == labels.index("N"), 1.0, cells["trading"])
    if "paused" in cells:
        cells["trading"] = 1 - cells.pop("paused")
    if "dividend" in cells:
        per = shares_per_figure(table.used["dividend"], table.settings.actions_per_shares)
        cells["dividend"] = cells["dividend"] / per
    if (divisor := cells.pop("divisor", None)) is not None:
        cells.setdefault("factor", 1 / np.where(divisor > 0, divisor, np.nan))
    if table.vendor.signed:
        cells |= {name: np.abs(cells[name]) for name in cells.keys() & {"close", "high", "low"}}
    cells["value"] = close = cells.pop("close")
    clock = read_clock(table)
    codes, series = stock_codes(table, clock)
    ts, offset = clock.stamps(series, dates_are_days=True)
    change = cells.pop("change", None)
    witness = cells.pop("any_change", change)
    if witness is not None and "prev_close" in cells:
        cells["change"] = witness
    if change is not None and "prev_close" not in cells:
        implied = (close - change).round(8)
        cuts = np.cumsum(list(table.sheet.files.values()), dtype=int)[:-1]
        each_file = zip(*(np.split(own, cuts) for own in (implied, close, series, ts)), strict=True)
        if any(shown := [_may_show_actions(*own) for own in each_file]):
            files = table.sheet.by_file(str)[1]
            cells["prev_close"] = np.where(np.array(shown)[files], implied, np.nan)
    keys = {"line": table.sheet.lines, "series_id": texts(codes, series), "ts": ts, "basis": basis}
    if "name" in table.found:
        keys["name"] = texts(*table.labels("name"))
    rows = pd.DataFrame(keys | cells | {"utc_offset": offset}, copy=False)

    undated, blank = np.isnat(ts), np.isnan(close)
    remark = undated & blank  # an empty row, a footer or a repeated header
    unreadable = np.any([numbers[name].unreadable for name in VITAL if name in numbers], axis=0)
    faults = {
        "unreadable date": undated,
        NO_CODE: np.array([not code for code in codes])[series],
        OTHER_CLASS: other_classes(table),
        "unreadable number": unreadable,
        NO_CLOSE: blank & (cells.get("trading", 1) != 0),
        "negative price": close < 0,
    }
    if faults["negative price"].any():
        refuse_subtracted(rows, table.settings)
    rows = rows[~remark] if remark.any() else rows
    for reason, bad in faults.items():
        rows = table.reject(rows, bad[rows.index], reason)
    for name in numbers.keys() - VITAL:
        if (numbers[name].unreadable & ~remark).any():
            table.notes.append(
                f"Some cells of {table.used[name]!r} are not numbers, and are blank."
            )
    if table.vendor.subtracts and isinstance(basis, str) and basis in ("forward", "backward"):
        table.notes.append(
            f"{table.vendor.name} usually adjusts by subtracting dividends, which distorts early "
            "returns. Unadjusted prices (不复权) with factors or actions are better."
        )
    unstated = table.settings.adjusted is None and isinstance(basis, str) and not basis
    if unstated and plain(table.used.get("factor", "")) == "factor" and "prev_close" not in cells:
        table.notes.append(
            "Prices beside a `factor` count as raw unless their moves show that it is applied "
            "already, as in Qlib's files. Set adjusted=true or adjusted=false to be sure."
        )
    several = len(codes) > 1 and np.count_nonzero(np.bincount(series[rows.index])) > 1
    shape = shape_of(bool(several), bool((ts == ts[0]).all()))
    days = clock.times.days
    own = own_figures.beside_bars(
        table, {"line": keys["line"], "series_id": keys["series_id"], "ts": days}
    )
    for position in table.free():
        table.leave_out(position, own_figures.UNUSED)
    if shared_rows(series, ts).any():
        rows = without_repeats(table, rows, advice)
    reading = table.reading("prices", rows, shape)
    reading.own = None if own is None else own.loc[rows.index]
    return reading


def shape_of(several_stocks: bool, one_time: bool) -> str:
    return "one file a stock" if not several_stocks else "one file a day" if one_time else "long"


def advice() -> str:
    return (
        "Name the column that tells the stocks apart with columns.code=HEADER, or the time of day "
        "with columns.time=HEADER."
    )


def _may_show_actions(
    prev_close: np.ndarray, close: np.ndarray, series: np.ndarray, ts: np.ndarray
) -> bool:
    """Some vendors measure the day's change from the ex-rights close, and others from the last.

    Months in which the two never differ prove nothing about adjustment.
    """
    order = np.lexsort((ts, series))
    follows = np.diff(series[order]) == 0
    differs = np.abs(prev_close[order][1:] - close[order][:-1]) > 0.005
    return bool((differs & follows).any() or np.bincount(series).max() < QUARTER)


def refuse_subtracted(rows: pd.DataFrame, settings: SourceSettings) -> None:
    """One negative price is a bad row. Several of one stock mean subtractive adjustment."""
    negative = rows["value"].to_numpy() < 0
    if settings.start:
        negative &= rows["ts"].to_numpy() >= np.datetime64(settings.start)
    if negative.sum() > 2 and rows["series_id"][negative].value_counts().iloc[0] > 2:
        first = rows[negative].iloc[0]
        raise UserError(
            f"{negative.sum():,} closes are negative, as {first['value']:g} on line "
            f"{first['line']}. The vendor adjusted them by subtracting dividends (前复权), so "
            "their returns are wrong. Export unadjusted prices (不复权) with the previous close "
            "or factors instead. To use the recent rows anyway, set start to a date well after "
            f"{rows['ts'][negative].max():%Y-%m-%d}. If these are not stocks, set kind=series."
        )


def file_basis(table: Table, header: str = "", path: str = "") -> str:
    """Which prices these are, by the header, the title, the file's name or the vendor's habit."""
    name = (path or table.sheet.name).split("/")
    # A folder called `raw` often holds whatever was downloaded, so it says nothing.
    folder = stated_basis(name[-2].lower().replace("raw", "")) if len(name) > 1 else None
    stated = map(stated_basis, [header, " ".join(table.sheet.remarks)])
    return next(filter(None, [*stated, table.vendor.basis, stated_basis(name[-1]), folder]), "")


def _basis(table: Table) -> str | pd.api.extensions.ExtensionArray:
    if "close" not in table.found:
        table.found["close"] = table.found.pop("adj_close")
        return stated_basis(table.sheet.headers[table.position("close")]) or "forward"
    if "basis" in table.found:
        flags, rows = table.labels("basis")
        return texts([BASES.get(flag.lower().removesuffix(".0"), "") for flag in flags], rows)
    header = table.sheet.headers[table.position("close")]
    bases, rows = table.sheet.by_file(partial(file_basis, table, header))
    return bases[0] if len(bases) == 1 else texts(bases, rows)
