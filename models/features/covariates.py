"""Covariates as channels: scaled by their training rows, and read as an origin knew them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from cyclecast.models.data.covariates import SHARED, AsOf, Covariate, Role
from cyclecast.models.data.design import Channels
from cyclecast.models.errors import UserError
from cyclecast.models.features.rolling import carried_forward

MOST_LABELS = 8  # of a category. The rarer ones share one more channel
SPARSE = 0.2  # a share of blanks, from which a blank is a normal value
LATE_SHARE = 0.1  # of the horizon, by which a known covariate may end short of it


def fit_channels(covariates: Mapping[str, Covariate], role: Role, grid: np.ndarray) -> Channels:
    """From the rows of `grid` [T], as they were known at its last."""
    found: dict[str, list] = {name: [] for name in Channels.model_fields}
    for name, covariate in sorted(covariates.items()):
        if covariate.role != role:
            continue
        cells = (
            covariate.values if role == "static" else _Reader(covariate, grid).table(len(grid) - 1)
        )
        plain = role == "known" and covariate.issued is None and not covariate.labels
        if plain and _marks_events(cells):
            cells = np.nan_to_num(cells)
            found["events"].append(name)
        seen = cells[np.isfinite(cells)]
        if not len(seen):
            raise UserError(
                f"The covariate {name!r} has no value up to {pd.Timestamp(grid[-1])}, where the "
                "training rows end, so nothing can be learnt from it. Leave it out, or set a later "
                "`start`."
            )
        mean, std, labels = seen.mean(dtype=float), seen.std(dtype=float), ()
        if covariate.labels:
            commonest = np.argsort(-np.bincount(seen.astype(int)), kind="stable")[:MOST_LABELS]
            labels = tuple(covariate.labels[place] for place in commonest if (seen == place).any())
        blanks = 1 - len(seen) / np.maximum.accumulate(np.isfinite(cells)).sum()
        figures = {
            "names": name,
            "mean": mean,
            "std": std if std > 1e-6 * abs(mean) else abs(mean) or 1.0,
            "labels": labels,
            "owned": covariate.owners != (SHARED,),
            "sparse": blanks > SPARSE,
        }
        for key, figure in figures.items():
            found[key].append(figure)
    return Channels.model_validate(found)


def _marks_events(cells: np.ndarray) -> bool:
    """Ones among blanks or, as cleaning stores them, among more zeros."""
    others = cells[cells != 1]
    return bool(np.isnan(others).all() or (not others.any() and 2 * others.size > cells.size))


class ChannelReader:
    """The covariates of one role, for the series of one panel."""

    def __init__(
        self,
        channels: Channels,
        covariates: Mapping[str, Covariate],
        series: tuple[str, ...],
        grid: np.ndarray,
    ) -> None:
        self.channels, self._grid = channels, grid
        self._covariates = [_named(covariates, name) for name in channels.names]
        self._columns = [each.columns_of(series) for each in self._covariates]
        self._readers = [
            _Reader(each, grid, name in channels.events)
            for name, each in zip(channels.names, self._covariates, strict=True)
        ]

    def windows(self, span: np.ndarray, origins: np.ndarray, series: np.ndarray) -> np.ndarray:
        """[B, C, width, S] at the rows `span` [B, S], for `origins` [B] and `series` [B, C]."""
        parts = [np.zeros((*series.shape, 0, span.shape[1]), np.float32)]
        for place, reader in enumerate(self._readers):
            cells = reader.cells(span, origins, self._columns[place][series])
            parts.append(encoded(self.channels, place, cells, self._covariates[place].labels))
        return np.concatenate(parts, axis=2)

    def reaching(self, horizon: int, first_step: int, count: int) -> dict[str, np.ndarray]:
        """For each that is seldom blank, [count, N] bool: it covers the steps ahead."""
        rows, found = np.arange(count), {}
        for place, name in enumerate(self.channels.names):
            covariate, columns = self._covariates[place], self._columns[place]
            if self.channels.is_sparse(place):
                continue
            if covariate.issued is None:
                last = self._grid[rows + horizon - int(LATE_SHARE * horizon)]
                found[name] = (last[:, None] <= covariate.ends[columns]) & (columns >= 0)
            else:  # a run may be shorter than the horizon, and the models learn that
                cells = self._readers[place].cells(
                    (rows + first_step)[:, None], rows, columns[None]
                )
                found[name] = np.isfinite(cells[..., 0])
        return found

    def end_of(self, name: str, series: int) -> pd.Timestamp | None:
        place = self.channels.names.index(name)
        column = self._columns[place][series]
        return pd.Timestamp(self._covariates[place].ends[column]) if column >= 0 else None


def encoded(
    channels: Channels, place: int, cells: np.ndarray, labels: tuple[str, ...]
) -> np.ndarray:
    """[..., S] to [..., width, S]: a number in deviations, or a flag for each label. NaN stays."""
    cells = cells[..., None, :]
    if not (known := channels.labels_of(place)):
        blank = np.full_like(cells, np.nan) if labels else cells
        return (blank - np.float32(channels.mean[place])) / np.float32(channels.std[place])
    channel = np.array(
        [known.index(each) if each in known else len(known) for each in labels] + [-1]
    )
    which = channel[
        np.nan_to_num(cells, nan=-1).astype(int) if labels else np.full(cells.shape, -1)
    ]
    return np.where(which < 0, np.float32(np.nan), which == np.arange(len(known) + 1)[:, None])


def static_figures(
    channels: Channels, covariates: Mapping[str, Covariate], series: tuple[str, ...]
) -> np.ndarray:
    """[N, width], and zero where a series has none."""
    parts = [np.zeros((0, len(series)), np.float32)]
    for place, name in enumerate(channels.names):
        given = covariates.get(name)
        cells = (
            np.append(given.values[-1], np.float64("nan"))[given.columns_of(series)]
            if given
            else np.full(len(series), np.nan)
        )
        parts.append(encoded(channels, place, cells, given.labels if given else ()))
    return np.nan_to_num(np.vstack(parts).T).astype(np.float32)


class _Reader:
    def __init__(self, covariate: Covariate, grid: np.ndarray, is_event: bool = False) -> None:
        self._join, self._rows = AsOf(covariate, grid), np.arange(len(grid))
        self._issued = covariate.issued is not None
        # Row -1 and column -1 are blank.
        self._values = np.pad(covariate.current, ((0, 1), (0, 1)), constant_values=np.nan)
        if not self._issued:  # every origin sees the same, so it is joined once
            cells = self._values[self._join.rows(self._rows, 0)]
            if covariate.role == "past":
                cells = carried_forward(cells)
            elif is_event:
                cells = np.nan_to_num(cells)
            self._values = np.ascontiguousarray(cells.T)

    def table(self, origin: int) -> np.ndarray:
        """[T, G]"""
        if self._issued:
            return self._values[self._join.rows(self._rows, origin), :-1]
        return self._values[:-1].T

    def cells(self, span: np.ndarray, origins: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """[B, C, S]. Rows before the first are blank."""
        if self._issued:
            return self._values[
                self._join.rows(span, origins[:, None])[:, None], columns[..., None]
            ]
        columns = np.where(span[:, None] < 0, -1, columns[..., None]) % len(self._values)
        return self._values.take(columns * self._values.shape[1] + span[:, None].clip(0))


def _named(covariates: Mapping[str, Covariate], name: str) -> Covariate:
    """A name like `site/wind` makes that site's column one that all series share."""
    if name in covariates:
        return covariates[name]
    owner, _, column = name.partition("/")
    if column in covariates and owner in (whole := covariates[column]).owners:
        place = whole.owners.index(owner)
        return replace(whole, owners=(SHARED,), values=whole.values[:, place : place + 1])
    raise UserError(f"The model was trained with the covariate {name!r}; give its rows.")
