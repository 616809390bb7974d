"""What holds for a series at all times: its zone, its type, its capacity."""

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.cells.labels import read_labels
from cyclecast.assets.ingestion.cells.numbers import read_numbers
from cyclecast.assets.ingestion.names import names_an_id, names_an_owner
from cyclecast.assets.ingestion.reading import ATTRIBUTE, CONSTANT, COVARIATES, TEXT, Reading
from cyclecast.assets.ingestion.tables.clock import read_clock
from cyclecast.assets.ingestion.tables.ids import given_ids, name_rows
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.assets.ingestion.tables.values import Values
from cyclecast.models.errors import UserError

MOST_IDS = 1_000_000
SURE_ROWS = 100  # for each id: a column of numbers that is constant over these is stored once


def attribute_ids(table: Table) -> list[int]:
    """The ids of a table that has one row for each, and is not one day of several series."""
    headers = table.sheet.headers
    if table.earlier and ATTRIBUTE not in table.earlier.roles.values():
        return []
    if table.found.keys() & {"date", "issued_at"} or len(table) > MOST_IDS:
        return []
    earlier = {header for layout in table.precedent.layouts for header in layout.ids}
    known = [at for at, header in enumerate(headers) if header in earlier]
    named = [at for at, header in enumerate(headers) if names_an_id(header)]
    coded = table.found.get("code", [])[:1]
    choices = [given_ids(table), known, coded, *([at] for at in named), named]
    if times := _count_times(table):
        # Dates that differ from row to row may be attributes, like the day that a store opened.
        owners = [[at] for at in named if names_an_owner(headers[at])]
        choices = [*choices[:2], *owners] if times > 1 else []
    for ids in choices:
        if ids and len(ids) < len(headers):
            keys = pd.DataFrame({at: table.sheet.columns[at].to_pandas() for at in ids})
            if not keys.dropna(how="all").duplicated().any():
                return ids
    return []


def _count_times(table: Table) -> int:
    trial = Table(table.sheet, table.settings, table.precedent, table.alone)
    try:
        return int(read_clock(trial).moments.max()) + 1
    except UserError:
        return 0


def read_attributes(table: Table, ids: list[int]) -> Reading:
    table.taken.clear()
    table.used.clear()
    owners, owner = name_rows(table, ids)
    names = np.array(owners, object)[owner]
    frames = []
    for position, read in read_numbers(
        table.sheet, table.free(), table.settings.decimal, {}
    ).items():
        if header := table.sheet.headers[position]:
            is_text = read.unreadable.any() or np.isnan(read.values).all()
            cells = _texts(table, position) if is_text else read.values
            frames.append(_rows(table, header, names, np.arange(len(table)), cells))
            table.layout.roles[header] = ATTRIBUTE
    return table.reading(COVARIATES, pd.concat(frames, ignore_index=True), "attributes")


def take_constants(table: Table, values: Values, owners: list[str]) -> pd.DataFrame:
    """One row for each id and column that is constant within the ids. Other text is left out."""
    frames, settings = [], table.settings
    spoken_for = {*settings.targets, *settings.timed_covariates}
    long_enough = len(owners) > 1 and len(table) >= SURE_ROWS * len(owners)
    numeric = list(values.numbers) if long_enough and not table.precedent.format1 else []
    for position in [*values.texts, *numeric]:
        header, is_text = table.sheet.headers[position], position in values.texts
        if not is_text and (header in spoken_for or len(values.numbers) == 1):
            continue
        if is_text:
            labels, places = read_labels(table.sheet.columns[position])
            cells = np.where(np.array(labels, object) == "", np.nan, np.arange(len(labels)))[places]
        else:
            cells = values.numbers[position].values
        rows = _one_row_each(values, cells) if any(owners) and header else None
        if rows is not None and (is_text or len(np.unique(cells[rows])) > 1):
            own = np.array(labels, object)[places[rows]] if is_text else cells[rows]
            names = np.array(owners, object)[values.owner[rows]]
            frames.append(_rows(table, header, names, rows, own))
            table.leave_out(position, CONSTANT)
            values.numbers.pop(position, None)
        elif is_text:
            table.leave_out(position, TEXT)
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _one_row_each(values: Values, cells: np.ndarray) -> np.ndarray | None:
    """A row of each id that has a value, or None if some id has two different ones."""
    for rows in (slice(10_000), slice(None)):  # most columns fail on the first few
        own, present = cells[rows], values.dated[rows] & ~np.isnan(cells[rows])
        owner = values.owner[rows][present]
        sample = np.full(len(values.owners), -1)
        sample[owner] = np.flatnonzero(present)
        if (own[present] != own[sample][owner]).any():
            return None
    return sample[sample >= 0]


def _texts(table: Table, position: int) -> np.ndarray:
    labels, rows = read_labels(table.sheet.columns[position])
    return np.array(labels, object)[rows]


def _rows(
    table: Table, header: str, owners: np.ndarray, rows: np.ndarray, cells: np.ndarray
) -> pd.DataFrame:
    table.layout.values.append(header)
    is_text = cells.dtype == object
    frame = pd.DataFrame(
        {
            "series_id": pd.array(owners + f"/{header}", "str"),
            "ts": np.datetime64("NaT", "us"),
            "value": np.nan if is_text else cells,
            "label": pd.array(cells if is_text else [None] * len(cells), "str"),
            "line": table.sheet.lines[rows],
        }
    )
    return frame[(owners != "") & (cells != "" if is_text else ~np.isnan(cells))]
