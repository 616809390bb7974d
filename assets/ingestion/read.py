"""Decides what each table in a file is, and reads it."""

from typing import cast

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.codes import names_a_stock
from cyclecast.assets.ingestion.limits import CLASH_ROWS
from cyclecast.assets.ingestion.names import MEANINGS, plain
from cyclecast.assets.ingestion.reading import KEY, KINDS, NotData, Precedent, Reading
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.ingestion.sheets.across import turned
from cyclecast.assets.ingestion.sheets.containers import read_sheets
from cyclecast.assets.ingestion.sheets.header import NoTable
from cyclecast.assets.ingestion.sheets.sheet import Sheet
from cyclecast.assets.ingestion.sheets.side_by_side import by_ticker, without_prefixes
from cyclecast.assets.ingestion.tables.attributes import attribute_ids, read_attributes
from cyclecast.assets.ingestion.tables.clock import read_clock
from cyclecast.assets.ingestion.tables.closes import are_stocks, read_closes
from cyclecast.assets.ingestion.tables.events import as_events
from cyclecast.assets.ingestion.tables.own_figures import holds_only_figures, read_figures
from cyclecast.assets.ingestion.tables.prices import read_bars
from cyclecast.assets.ingestion.tables.repeats import CONFLICTING, REPEATED
from cyclecast.assets.ingestion.tables.series import read_series
from cyclecast.assets.ingestion.tables.side_tables import read_side_table, recognise
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.assets.ingestion.tables.values import read_values
from cyclecast.models.errors import UserError

FAULTS = ("wrong number of cells", "unreadable date", "unreadable number", "no stock code")
STOCK_HEADERS = {"adjfactor", "复权因子", "dividends", "stocksplits", *MEANINGS["ex_date"]}


def read_file(
    name: str,
    data: bytes,
    settings: SourceSettings,
    precedent: Precedent | None = None,
    side: str | None = None,
    alone: bool = True,
) -> list[Reading]:
    """Every table of a file, or a UserError that completes the sentence "Cannot read FILE: ".

    `precedent` is what the dataset's other files were, and learns from this one. `side` is the
    side table that lists it. Unless the file is `alone` in its dataset, one that is known to be
    no data raises NotData.
    """
    precedent = precedent or Precedent(settings.kind)
    readings, origins, passed_over = [], [], {}
    sheets = read_sheets(name, data)
    del data
    for whole in sheets:
        inside = whole.name.removeprefix(name.removesuffix(".gz")).strip("/")
        try:
            for sheet in _rearranged(whole, settings, precedent.format1):
                table = Table(sheet, settings, precedent, alone and len(sheets) == 1)
                own = _read(table, side)
                _check(own)
                precedent.remember(table.layout)
                readings += own
                origins += [inside] * len(own)
        except NotData as what:
            passed_over[inside] = what
        except UserError as error:
            if isinstance(error, NoTable) and whole.optional and len(sheets) > 1:
                continue
            raise UserError(f"in {inside}, {error}" if inside else str(error)) from None
    if passed_over and not readings:
        raise next(iter(passed_over.values()))
    if not any(len(reading.rows) or reading.later for reading in readings):
        raise UserError("it has no usable rows.")
    readings[0].notes += [
        f"Passed over {part}: it is {what}." for part, what in passed_over.items()
    ]
    _settle_overlaps(readings, origins)
    for reading, origin in zip(readings, origins, strict=True):
        reading.part = origin
    return readings


def _rearranged(sheet: Sheet, settings: SourceSettings, format1: bool) -> list[Sheet]:
    """With one row for each time, and the bars of one stock."""
    sheet = turned(as_events(sheet, settings), settings.columns, format1)
    if settings.kind != "series" and not (format1 or settings.targets):
        sheet = without_prefixes(sheet)
    return list(by_ticker(sheet))


def _read(table: Table, side: str | None) -> list[Reading]:
    kind, usual = table.settings.kind, table.precedent.kind
    if not side and len(table) and holds_only_figures(table):
        return [read_figures(table)]
    if table.vendor.not_data and not (side or table.alone):
        raise NotData(table.vendor.not_data)
    if not len(table):
        raise UserError("it has no rows.")
    has_close = bool(table.found.keys() & {"close", "adj_close"})
    if not side and not has_close and (usual == "prices" or (not usual and _of_stocks(table))):
        side = recognise(table)
    if side:
        return [read_side_table(table, side)]
    for meaning, header in table.settings.columns.items():
        if (
            table.alone
            and meaning != "code"
            and plain(header) not in map(plain, table.sheet.headers)
        ):
            raise UserError(
                f"columns.{meaning} names {header!r}, but its headers are "
                f"{', '.join(table.sheet.headers[:12])}."
            )
    if has_close and kind != "series":
        return [read_bars(table)]
    if not table.alone and usual != "prices" and (ids := attribute_ids(table)):
        return [read_attributes(table, ids)]
    clock = read_clock(table)
    values = read_values(table, clock)
    has_bars = len(table.found.keys() & {"open", "high", "low", "prev_close"}) > 2
    if kind == "prices" or (not kind and (has_bars or are_stocks(table, clock, values))):
        return [read_closes(table, clock, values)]
    return read_series(table, clock, values)


def _settle_overlaps(readings: list[Reading], origins: list[str]) -> None:
    """Where sheets or members share a row, that of the fullest, then of the last, is used."""
    main = [at for at, reading in enumerate(readings) if reading.table in KINDS]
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


def _of_stocks(table: Table) -> bool:
    """Otherwise a `factor` or `cash` column may be a sensor's or a ledger's."""
    named = names_a_stock(table.sheet.name)
    headers = map(plain, table.sheet.headers)
    return named or "code" in table.found or not STOCK_HEADERS.isdisjoint(headers)


def _check(readings: list[Reading]) -> None:
    rejected = [rows for reading in readings for rows in reading.rejected]
    faults = [rows for rows in rejected if rows["reason"].iloc[0] in FAULTS]
    usable = sum(len(reading.rows) * (1 + len(reading.later)) for reading in readings)
    if sum(map(len, faults)) > usable:
        first = max(faults, key=len).iloc[0]
        raise UserError(
            f"most of its rows cannot be read, as line {first['line']} ({first['reason']}): "
            f"{first['text'][:120]!r}. Check the export, or name the columns with "
            "columns.MEANING=HEADER."
        )
