"""Reads the tables that accompany prices: factors, corporate actions and index membership."""

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.cells.labels import texts
from cyclecast.assets.ingestion.cells.numbers import read_numbers
from cyclecast.assets.ingestion.names import KNOWN, plain, shares_per_figure
from cyclecast.assets.ingestion.reading import Reading
from cyclecast.assets.ingestion.tables.clock import read_clock
from cyclecast.assets.ingestion.tables.prices import advice
from cyclecast.assets.ingestion.tables.repeats import without_repeats
from cyclecast.assets.ingestion.tables.stocks import stock_codes, without_uncoded
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.models.errors import UserError

PER_SHARE = ["dividend", "new_shares", "bonus", "transfer", "rights"]
FIGURES = {
    "factors": ["factor"],
    "actions": [*PER_SHARE, "split", "rights_price"],
    "membership": [],
}

NO_EX_DATE = "no ex-date"  # as a dividend that is only proposed


def recognise(table: Table) -> str | None:
    """Which side table a file without prices is, when its columns leave no doubt."""
    found = table.found.keys()
    if "factor" in found and "factor" not in table.vendor.applied:
        return "factors"
    if found & {*PER_SHARE, "split"}:
        return "actions"
    return "membership" if "code" in found and found & {"weight", "joined"} else None


def read_side_table(table: Table, name: str) -> Reading:
    own_date = "joined" if name == "membership" else "ex_date"
    spans = own_date in table.found
    if spans:
        table.found["date"] = table.found.pop(own_date)
    elif name == "actions" and "date" not in table.found and "" not in table.sheet.headers[:1]:
        # Its other dates, of announcement, record and payment, must not pass for this one.
        raise UserError("none of its columns is known as the ex-date. Set columns.ex_date=HEADER.")
    numbers = table.numbers(FIGURES[name])
    if not (numbers or (name == "membership" and "code" in table.found)):
        wanted = FIGURES[name][0] if FIGURES[name] else "code"
        raise UserError(
            f"it is listed under {name} but has no {wanted}. Set columns.{wanted}=HEADER."
        )
    cells = {meaning: read.values for meaning, read in numbers.items()}
    if name == "actions":
        cells = _per_share(table, cells)
        _note_unused_figures(table)
    if name == "membership":
        cells = {"is_spell": np.full(len(table.sheet.lines), spans)}
        if spans and "left" in table.found:
            cells["until"] = table.times(table.position("left")).wall
    clock = read_clock(table)
    ts = clock.times.days
    rows = pd.DataFrame(
        {"line": table.sheet.lines, "series_id": texts(*stock_codes(table, clock)), "ts": ts}
        | cells
    )
    unreadable = np.any(
        [np.zeros(len(rows), bool), *(read.unreadable for read in numbers.values())], axis=0
    )
    rows = table.reject(rows, unreadable, "unreadable number")
    rows = without_uncoded(table, rows, rows["ts"].notna())
    rows = table.reject(
        rows, rows["ts"].isna().to_numpy(), NO_EX_DATE if name == "actions" else "unreadable date"
    )
    if name == "actions":
        unpriced = (rows["rights"] > 0) & (rows["rights_price"] <= 0)
        rows = table.reject(rows, unpriced.to_numpy(), "rights issue with no price")
    if name == "factors":
        rows = table.reject(rows, ~(rows["factor"].to_numpy() > 0), "no adjustment factor")
        rows = without_repeats(table, rows, advice)
    return table.reading(name, rows, name)


def _note_unused_figures(table: Table) -> None:
    """A kind of action under a name that we do not know would otherwise be lost unseen."""
    sheet = table.sheet
    unknown = [at for at, header in enumerate(sheet.headers) if plain(header) not in {"", *KNOWN}]
    unused = [
        repr(sheet.headers[at])
        for at, read in read_numbers(sheet, unknown, table.settings.decimal).items()
        if ((read.values > 0) & (read.values < 100)).any()
    ]
    if unused:
        table.notes.append(
            f"The table of actions has figures that are not used: {', '.join(unused)}. If they "
            "are actions, name them, as in columns.bonus=HEADER."
        )


def _per_share(table: Table, cells: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    figures = {name: np.zeros(len(table.sheet.lines)) for name in FIGURES["actions"]}
    for name, values in cells.items():
        per = (
            shares_per_figure(table.used[name], table.settings.actions_per_shares)
            if name in PER_SHARE
            else 1
        )
        figures[name] = np.nan_to_num(values) / per
    total, parts = figures.pop("new_shares"), figures.pop("bonus") + figures.pop("transfer")
    split = np.where(figures["split"] > 0, figures["split"], 1.0)
    return figures | {"split": split * (1 + np.where(total > 0, total, parts))}
