"""Rows of one series that share a time."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.reading import KEY
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.models.errors import UserError

REPEATED = "repeats another row"
CONFLICTING = "same time as another row, with other values"
MOST_CONFLICTS, MOST_IN_FORMAT_1 = 0.1, 0.5  # shares of a table's rows
FEW = 20  # rows, which may be slips in however short a table


def without_repeats(
    table: Table, rows: pd.DataFrame, advise: Callable[[], str], total: int | None = None
) -> pd.DataFrame:
    """Keep one of equal rows and none of conflicting ones, so that order decides nothing.

    `rows` may be only the doubtful ones among `total`. `advise` says how to tell them apart.
    """
    key = [name for name in (*KEY, "issued_at") if name in rows]
    shared = rows.duplicated(key, keep=False)
    if not shared.any():
        return rows
    copies = rows[shared].drop(columns=["line", "name"], errors="ignore").duplicated()
    total = (total or len(rows)) - copies.sum()
    rows = table.reject(rows, copies.reindex(rows.index, fill_value=False).to_numpy(), REPEATED)
    conflicting = rows.duplicated(key, keep=False).to_numpy()
    if not conflicting.any():
        return rows
    first, count = rows[conflicting].iloc[0], conflicting.sum()
    example = f"as {first['ts']} on line {first['line']}"
    twice = rows["ts"][conflicting].dt
    on_sunday_nights = ((twice.day_of_week == 6) & twice.hour.between(1, 3)).all()
    lenient = table.precedent.format1 or count <= FEW or on_sunday_nights
    if count > (MOST_IN_FORMAT_1 if lenient else MOST_CONFLICTS) * total:
        raise UserError(f"many of its times repeat with other values, {example}. {advise()}")
    if on_sunday_nights and not table.settings.timezone:
        table.notes.append(
            "An hour comes twice, as when clocks go back. Set timezone, such as "
            "timezone=Europe/Berlin, to keep both."
        )
    elif count > FEW:
        table.notes.append(f"Some times repeat with other values, {example}. {advise()}")
    return table.reject(rows, conflicting, CONFLICTING)


def shared_rows(series: np.ndarray, ts: np.ndarray) -> np.ndarray:
    """[rows] bool: another row has the same time and the same number in `series`."""
    continues, steps = series[1:] == series[:-1], np.diff(ts.astype(np.int64))
    firsts = series[np.append(True, ~continues)]
    if len(pd.unique(firsts)) == len(firsts):  # each series' rows lie together, so order shows it
        steps = steps[continues]
        if (steps > 0).all() or (steps < 0).all():
            return np.zeros(len(ts), bool)
    key, times = pd.factorize(ts, use_na_sentinel=False)
    key += series.astype(np.int64) * len(times)
    if key.max() > 2 * len(key):
        key = pd.factorize(key)[0]
    return (np.bincount(key) > 1)[key]
