"""From a column for each quantity to a row for each value, a bounded number at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from cyclecast.assets.ingestion.cells.labels import texts

PART_CELLS = 1_000_000
Finish = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass
class Cells:
    """A table's values. Series `owner * columns + column` is named in `names`."""

    names: pa.Array
    owner: np.ndarray  # [rows]
    values: list[np.ndarray]  # [columns][rows], NaN where there is none
    labels: dict[int, list[str]]  # for a column of text, whose values are places in this list
    each_row: dict[str, np.ndarray]  # [rows] each: `line`, `ts` and whatever else a row has

    def frame(self, at: list[tuple[int, np.ndarray]]) -> pd.DataFrame:
        """The cells in these rows of these columns, with both as their index."""
        rows = np.concatenate([rows for _, rows in at] or [np.zeros(0, int)])
        column = np.repeat([column for column, _ in at], [len(rows) for _, rows in at]).astype(int)
        values = [self.values[column][rows] for column, rows in at]
        series = self.owner[rows].astype(np.int64) * len(self.values) + column
        cells = {
            "series_id": texts(self.names, series),
            "value": np.concatenate(values or [np.zeros(0)]),
            **{name: own[rows] for name, own in self.each_row.items()},
        }
        return pd.DataFrame(cells, index=column * len(self.owner) + rows, copy=False)

    def where(self, test: Callable[[int], np.ndarray]) -> pd.DataFrame | None:
        """The cells for which `test`, given a column, is true, if there are any."""
        at = [(column, np.flatnonzero(test(column))) for column in range(len(self.values))]
        return self.frame(at) if any(len(rows) for _, rows in at) else None

    def put(self, index: pd.Index, values: np.ndarray | float) -> None:
        """Overwrite the cells of a frame."""
        columns, rows = np.divmod(index.to_numpy(), len(self.owner))
        values = np.broadcast_to(values, len(rows))
        for column, own in pd.Series(columns).groupby(columns).indices.items():
            self.values[column] = self.values[column].copy()  # it may be Arrow's own memory
            self.values[column][rows[own]] = values[own]

    def parts(self, wanted: np.ndarray, finish: Finish) -> list[Callable[[], pd.DataFrame]]:
        """What builds the rows of the `wanted` series, [owners, columns], in whole series."""
        columns = np.flatnonzero(wanted.any(axis=0))
        counts = np.bincount(self.owner, minlength=len(wanted))
        if len(self.owner) * len(columns) <= PART_CELLS:
            return [partial(self._part, wanted, columns, None, finish)]
        ends = counts.cumsum()
        group = (ends - 1) * min(len(columns), 8) // PART_CELLS
        ends = ends[np.append(np.diff(group) > 0, True)]
        return [
            partial(self._part, wanted, some, slice(begin, end), finish)
            for begin, end in zip([0, *ends[:-1]], ends, strict=True)
            for some in np.array_split(
                columns, min((end - begin) * len(columns) // (2 * PART_CELLS) + 1, len(columns))
            )
        ]

    @cached_property
    def _by_owner(self) -> np.ndarray:
        return np.argsort(self.owner, kind="stable").astype(np.int32)

    def _part(
        self, wanted: np.ndarray, columns: np.ndarray, span: slice | None, finish: Finish
    ) -> pd.DataFrame:
        rows = np.arange(len(self.owner)) if span is None else self._by_owner[span]
        owner = self.owner[rows]
        at = [(at, rows[wanted[owner, at] & ~np.isnan(self.values[at][rows])]) for at in columns]
        frame = self.frame(at).reset_index(drop=True).pipe(finish)
        if self.labels.keys().isdisjoint(columns):
            return frame
        label = pa.concat_arrays([self._texts(column, rows) for column, rows in at])
        frame["label"] = texts(label, np.arange(len(label)))
        return frame.assign(value=frame["value"].where(frame["label"].isna()))

    def _texts(self, column: int, rows: np.ndarray) -> pa.Array:
        if column not in self.labels:
            return pa.nulls(len(rows), pa.large_string())
        places = self.values[column][rows].astype(np.int32)
        return pa.array(self.labels[column], pa.large_string()).take(places)
