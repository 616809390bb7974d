"""Sorts the columns of a table that has no bars into ids, numbers and text."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from cyclecast.assets.ingestion.cells.labels import read_labels
from cyclecast.assets.ingestion.cells.numbers import Numbers, read_numbers
from cyclecast.assets.ingestion.names import plain
from cyclecast.assets.ingestion.reading import CATEGORY, FLAG, SPARSE_CATEGORY
from cyclecast.assets.ingestion.tables.clock import Clock
from cyclecast.assets.ingestion.tables.ids import counts_rows, find_ids, name_rows
from cyclecast.assets.ingestion.tables.melt import Cells
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.models.errors import UserError

ROW_NUMBER = re.compile(r"(?i)|#|unnamed: ?\d+|index|id|no\.?|序号")
MOST_CODES = 12  # of a category that mixes digits and letters, as 0, a and b


@dataclass
class Values:
    owners: list[str]  # the ids in order, or one empty text
    owner: np.ndarray  # [rows] which of them each row has
    dated: np.ndarray  # [rows] bool
    numbers: dict[int, Numbers]  # by position. A category's are places among its labels
    labels: dict[int, list[str]]  # by position, of the categories
    texts: list[int]  # the positions of all other text

    def cells(self, names: pa.Array, each_row: dict[str, np.ndarray]) -> Cells:
        labels = {at: self.labels[key] for at, key in enumerate(self.numbers) if key in self.labels}
        columns = [read.values for read in self.numbers.values()]
        return Cells(names, self.owner, columns, labels, each_row)


def read_values(table: Table, clock: Clock) -> Values:
    sheet, dated = table.sheet, clock.moments >= 0
    owners, owner = name_rows(table, find_ids(table, clock.moments), clock.moments)
    unused = {*map(plain, table.vendor.applied), *map(plain, table.vendor.ignored)}
    for position in table.free() if unused else ():
        if plain(sheet.headers[position]) in unused:
            table.leave_out(position, "the vendor's own")
    units = None if table.precedent.format1 else table.earlier.units if table.earlier else {}
    values = Values(owners, owner, dated, {}, {}, [])
    for position, read in read_numbers(sheet, table.free(), table.settings.decimal, units).items():
        _sort(table, values, position, read)
    headers = pd.Index([sheet.headers[position] for position in values.numbers])
    if headers.empty:
        raise UserError(_why_empty(table, values))
    if headers.has_duplicates or "" in headers:
        raise UserError("each column of numbers needs a header of its own. Name them in the file.")
    if table.alone and len(owners) > 1:
        _note_ids_without_values(table, values)
    return values


def _note_ids_without_values(table: Table, values: Values) -> None:
    seen = np.zeros(len(values.owners), bool)
    for read in values.numbers.values():
        seen[values.owner[~np.isnan(read.values) | read.unreadable]] = True
        if seen.all():
            return
    dated = np.bincount(values.owner[values.dated], minlength=len(seen)) > 0
    if blank := [values.owners[at] for at in np.flatnonzero(dated & ~seen) if values.owners[at]]:
        table.notes.append(f"{len(blank):,} id(s) have rows but no value: {', '.join(blank[:10])}.")


def _sort(table: Table, values: Values, position: int, read: Numbers) -> None:
    header = table.sheet.headers[position]
    count = int((~np.isnan(read.values) & values.dated).sum())
    words = int((read.unreadable & values.dated).sum())
    was_category = table.earlier and table.earlier.roles.get(header) in (CATEGORY, SPARSE_CATEGORY)
    if header in table.settings.timed_covariates and (words or was_category):
        labels, rows = read_labels(table.sheet.columns[position])
        if was_category or words > count or (len(labels) <= MOST_CODES and words > 0.01 * count):
            places = np.array([at if text else np.nan for at, text in enumerate(labels)], "f4")
            values.numbers[position] = Numbers(places[rows], np.zeros(len(rows), bool))
            values.labels[position] = labels
            has_blanks = (np.isnan(values.numbers[position].values) & values.dated).any()
            table.layout.roles[header] = SPARSE_CATEGORY if has_blanks else CATEGORY
            return
    if words > count or (not count and any(read_labels(table.sheet.columns[position])[0])):
        values.texts.append(position)
    elif not count:
        table.leave_out(position, "empty")
    elif ROW_NUMBER.fullmatch(header) and counts_rows(table, position):
        table.leave_out(position, "row number")
    else:
        values.numbers[position] = read
        if read.unit:
            table.layout.units[header] = read.unit
        if read.yes_or_no:
            table.layout.roles[header] = FLAG


def _why_empty(table: Table, values: Values) -> str:
    if not values.dated.any() and "date" in table.found.keys() & table.used.keys():
        cell = table.sheet.columns[table.found["date"][0]][0].as_py()
        return (
            f"the dates under {table.used['date']!r}, such as {cell!r}, cannot be read. Write them "
            "like 2024-01-31, or name another column with columns.date=HEADER."
        )
    if not values.texts:
        return "it has no rows with both a date and a number."
    header = table.sheet.headers[values.texts[-1]]
    return (
        "it has no rows with both a date and a number. If it lists events or categories, set "
        f"known_covariates={header}."
    )
