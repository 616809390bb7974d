"""Decides what each table in a file is, and reads it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa

from cyclecast.assets.ingestion.codes import A_SHARE, code_in_name
from cyclecast.assets.ingestion.limits import CLASH_ROWS
from cyclecast.assets.ingestion.names import MEANINGS, plain
from cyclecast.assets.ingestion.reading import KEY, NotData, Reading
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.ingestion.sheets.containers import read_sheets
from cyclecast.assets.ingestion.sheets.header import NoTable
from cyclecast.assets.ingestion.sheets.sheet import Sheet
from cyclecast.assets.ingestion.tables.prices import read_bars
from cyclecast.assets.ingestion.tables.series import read_channels
from cyclecast.assets.ingestion.tables.side_tables import read_side_table, recognise
from cyclecast.assets.ingestion.tables.table import CONFLICTING, REPEATED, Table
from cyclecast.models.errors import UserError

FAULTS = ("wrong number of cells", "unreadable date", "unreadable number", "no stock code")
STOCK_HEADERS = {"adjfactor", "复权因子", "dividends", "stocksplits", *MEANINGS["ex_date"]}
YEAR = np.timedelta64(365, "D")


def read_file(
    name: str,
    data: bytes,
    settings: SourceSettings,
    kind: str | None = None,
    side: str | None = None,
    alone: bool = True,
) -> list[Reading]:
    """Every table of a file, or a UserError that completes the sentence "Cannot read FILE: ".

    `kind` is that of the dataset's other files, and `side` the side table that lists this one.
    Unless the file is `alone` in its dataset, one that is known to be no data raises NotData.
    """
    readings, origins, passed_over = [], [], {}
    sheets = read_sheets(name, data)
    for whole in sheets:
        inside = whole.name.removeprefix(name.removesuffix(".gz")).strip("/")
        try:
            for sheet in _by_ticker(whole):
                reading = _read(Table(sheet, settings, alone and len(sheets) == 1), kind, side)
                _check(reading)
                readings.append(reading)
                origins.append(inside)
        except NotData as what:
            passed_over[inside] = what
        except UserError as error:
            if isinstance(error, NoTable) and whole.optional and len(sheets) > 1:
                continue
            raise UserError(f"in {inside}, {error}" if inside else str(error)) from None
    if passed_over and not readings:
        raise next(iter(passed_over.values()))
    if not any(len(reading.rows) for reading in readings):
        raise UserError("it has no usable rows.")
    readings[0].notes += [
        f"Passed over {part}: it is {what}." for part, what in passed_over.items()
    ]
    _settle_overlaps(readings, origins)
    return readings


def _settle_overlaps(readings: list[Reading], origins: list[str]) -> None:
    """Where sheets or members share a row, that of the fullest, then of the last, is used."""
    main = [at for at, reading in enumerate(readings) if reading.table in ("prices", "series")]
    if len(main) < 2:
        return
    main.sort(key=lambda at: readings[at].rows.shape[1])
    rows = pd.concat({at: readings[at].rows[[*KEY, "value", "line"]] for at in main})
    rows = rows[rows.duplicated(KEY, keep=False)]
    differs = rows["value"] != rows.groupby(KEY)["value"].transform("last")
    beaten = rows.assign(reason=np.where(differs & rows["value"].notna(), CONFLICTING, REPEATED))
    beaten = beaten[rows.duplicated(KEY, keep="last")]
    conflicts = beaten[beaten["reason"] == CONFLICTING]
    if len(conflicts) >= CLASH_ROWS:
        first = conflicts.iloc[0]
        raise UserError(
            f"{origins[conflicts.index[0][0]]} and another of its parts have different values for "
            f"{first['series_id']} at {first['ts']}. Save them as separate files, or set "
            "series_from_file=true if each is a regular series of its own."
        )
    for at, aside in beaten.groupby(level=0):
        reading = readings[cast(int, at)]
        reading.rows = reading.rows.drop(aside.index.get_level_values(1))
        reading.rejected.append(aside[["line", "series_id", "ts", "reason"]])


def _by_ticker(sheet: Sheet) -> Iterator[Sheet]:
    """yfinance puts the bars of several tickers side by side."""
    if not sheet.tickers:
        yield sheet
    for ticker in dict.fromkeys(filter(None, sheet.tickers[1:])):
        own = [0, *(at for at, name in enumerate(sheet.tickers) if at and name == ticker)]
        listed = np.any([sheet.columns[at].is_valid().to_numpy() for at in own[1:]], axis=0)
        columns = [sheet.columns[at].filter(listed) for at in own]
        code = pa.chunked_array([pa.repeat(ticker, listed.sum())])
        headers = [*(sheet.headers[at] for at in own), "ticker"]
        if listed.any():
            yield replace(
                sheet, headers=headers, columns=[*columns, code], lines=sheet.lines[listed]
            )


def _read(table: Table, usual: str | None, side: str | None) -> Reading:
    kind = table.settings.kind
    if table.vendor.not_data and not (side or table.alone):
        raise NotData(table.vendor.not_data)
    if not len(table.sheet.lines):
        raise UserError("it has no rows.")
    has_close = bool(table.found.keys() & {"close", "adj_close"})
    if not side and not has_close and (usual == "prices" or (not usual and _of_stocks(table))):
        side = recognise(table)
    if side:
        return read_side_table(table, side)
    for meaning, header in table.settings.columns.items():
        if meaning in ("date", "close") and meaning not in table.found:
            raise UserError(
                f"columns.{meaning} names {header!r}, but its headers are "
                f"{', '.join(table.sheet.headers[:12])}."
            )
    if has_close and kind != "series":
        return read_bars(table)
    if not kind and len(table.found.keys() & {"open", "high", "low", "prev_close"}) > 2:
        kind = "prices"  # bars whose close has a name that we do not know
    return read_channels(table, kind, usual)


def _of_stocks(table: Table) -> bool:
    """Otherwise a `factor` or `cash` column may be a sensor's or a ledger's."""
    named = A_SHARE.fullmatch(code_in_name(table.sheet.name)) is not None
    headers = map(plain, table.sheet.headers)
    return named or "code" in table.found or not STOCK_HEADERS.isdisjoint(headers)


def _check(reading: Reading) -> None:
    faults = [rows for rows in reading.rejected if rows["reason"].iloc[0] in FAULTS]
    if sum(map(len, faults)) > len(reading.rows):
        first = max(faults, key=len).iloc[0]
        raise UserError(
            f"most of its rows cannot be read, as line {first['line']} ({first['reason']}): "
            f"{first['text'][:120]!r}. Check the export, or name the columns with "
            "columns.MEANING=HEADER."
        )
    if reading.table in ("prices", "series") and len(reading.rows):
        _refuse_stray_time(reading.rows)


def _refuse_stray_time(rows: pd.DataFrame) -> None:
    """A mistyped year would stretch the grid over decades in which nothing was observed."""
    ts = rows["ts"].to_numpy()
    times = np.sort(pd.unique(ts))
    stray = times[-1] if times[-1] > np.datetime64("today") + 30 * YEAR else None
    if stray is None and len(times) > 10:
        gaps = np.diff(times)
        at = gaps.argmax()
        alone = min(at + 1, len(gaps) - at) <= 3
        if alone and gaps[at] > max(10 * YEAR, times[-1] - times[0] - gaps[at]):
            stray = times[0] if at < 3 else times[-1]
    if stray is not None:
        raise UserError(
            f"line {rows['line'].to_numpy()[ts == stray][0]} is dated {pd.Timestamp(stray)}, far "
            "from the other rows or from today. Correct that timestamp or delete the row."
        )
