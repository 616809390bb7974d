"""Every stock's factors and training labels, a byte each, computed for the rows asked for."""

from functools import cache

import numpy as np
import pandas as pd

from cyclecast.models.data.design import Design
from cyclecast.models.data.panel import Panel
from cyclecast.models.errors import UserError
from cyclecast.models.features import own_factors
from cyclecast.models.features.factors import FULL_HISTORY, PriceHistory
from cyclecast.models.features.peers import peer_weights
from cyclecast.models.features.rolling import lag, normal_ranks, rank, ratio

STEPS_PER_UNIT = 40  # so a byte spans ±3.2 standard deviations
MISSING = -128
CELLS_PER_BLOCK, FEWEST_ROWS = 1_000_000, 400
PEER_WINDOW = 240
# Each of these also appears as the mean of the stock's peers, and as the difference from that.
WITH_PEERS = ("return_1", "return_5", "return_20", "overnight_1", "above_middle_1", "activity_1_20")
# The peers' move is mostly noise that no factor foresees, so a label leaves part of it out.
PEER_SHARE = 0.5
# A signal that lasts is worth more after costs, so the days after the last one held count a little.
LATER_SHARE, LATER_DAYS = 0.15, 3


class FactorTable:
    """A label is the return of one day ahead: its normal score among the stocks or, with too few
    of them, its size in σ. Unlike a plain rank, that tells a large move from a middling one.

    Labels look ahead, and are only for training. Factors read the last `design.history` rows.
    """

    def __init__(self, design: Design, panel: Panel, ranked: bool) -> None:
        self.design, self.panel, self.ranked, self.names = design, panel, ranked, design.factors
        shape = panel.values.shape
        # Zeroed memory costs nothing until it is written.
        self._factors = np.zeros((*shape, len(self.names)), np.int8)
        self._labels = np.zeros((*shape, design.horizon), np.int8)
        self._sigma = np.zeros(shape, np.float32)
        self.computed = np.zeros(shape[0], bool)
        self._own, self._known = {each.name: each for each in design.own}, dict[str, np.ndarray]()

    def known(self, name: str) -> np.ndarray:
        """[T, N]: one of the user's own figures, as it was known at each row."""
        if name not in self._known:
            covariate, panel = self.panel.covariates.get(name), self.panel
            self._known[name] = (
                own_factors.as_known(covariate, panel, self._own[name].lasts)
                if covariate
                else np.full(panel.values.shape, np.nan, np.float32)
            )
        return self._known[name]

    def labels_of(self, name: str) -> tuple[str, ...]:
        """None, unless it is a category."""
        return self._own[name].labels if name in self._own else ()

    def place_of(self, name: str) -> int:
        """Of a factor, or of the latest value of one of the user's own figures."""
        return self.names.index(f"{name}: now" if name in self._own else name)

    def factors(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """[..., F], standardised; zero where unknown."""
        self._require(rows)
        return self._factors[rows, columns] / np.float32(STEPS_PER_UNIT)

    def factor(self, name: str, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        self._require(rows)
        return self._factors[rows, columns, self.names.index(name)] / np.float32(STEPS_PER_UNIT)

    def labels(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """[..., H]; NaN where the stock did not trade on that day and the one before."""
        self._require(rows)
        labels = self._labels[rows, columns]
        return np.where(labels == MISSING, np.nan, labels / np.float32(STEPS_PER_UNIT))

    def sigma(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The daily return that a label of 1 stands for. Stocks that are ranked share one."""
        self._require(rows)
        return self._sigma[rows, columns]

    def _require(self, rows: np.ndarray) -> None:
        size = max(CELLS_PER_BLOCK // len(self.panel.series), FEWEST_ROWS)
        while len(wanted := rows[~self.computed[rows]]):
            start = int(wanted.min())
            done = np.append(self.computed[start : start + size], True)
            self._compute(start, start + int(done.argmax()))

    def _compute(self, start: int, stop: int) -> None:
        design, panel, ranked = self.design, self.panel, self.ranked
        begin = max(start + 1 - min(design.history, FULL_HISTORY), 0)
        first, close = start - begin, panel.values[begin:stop]
        bars = {
            name: panel.bars[name][begin:stop]
            if name in panel.bars
            else np.full_like(close, np.nan)
            for name in design.bars
        }
        history = PriceHistory(close, bars, design.history, ranked, first)
        columns = {name: _bytes(history.standardised(cells)) for name, cells in history.relative()}
        columns |= {name: _bytes(cells[-history.wanted :]) for name, cells in history.absolute()}
        for own in design.own:
            given = panel.covariates[own.name].labels if own.name in panel.covariates else ()
            numbers = {label: number for number, label in enumerate(given)}
            factors = own_factors.standardised(
                own, self.known(own.name)[begin:stop], numbers, history
            )
            columns |= {name: _bytes(cells) for name, cells in factors}

        sigma = np.where(history.traded[first:], history.sigma[-history.wanted :], np.nan)
        labels = self._days_ahead("close", start, stop)
        if design.trade_at == "open":  # while it is held, a day runs from its open to the next
            labels[..., : design.hold] = self._days_ahead("open", start, stop)[
                ..., 1 : design.hold + 1
            ]
        if ranked:
            sigma = pd.DataFrame(sigma).median(axis=1).to_numpy()[:, None]
            columns |= _compare_with_peers(history, first, columns, labels)
            later = labels[..., design.held.stop :][..., :LATER_DAYS]
            labels[..., design.held.stop - 1] += LATER_SHARE * np.nansum(later, axis=-1)
        else:
            labels = ratio(labels, sigma[..., None])
        if unknown := [name for name in self.names if name not in columns]:
            raise UserError(f"The model reads the factor {unknown[0]}, which no longer exists.")
        self._factors[start:stop] = np.stack([columns[name] for name in self.names], axis=-1)
        self._labels[start:stop] = np.where(np.isnan(labels), MISSING, _bytes(labels))
        self._sigma[start:stop] = np.nan_to_num(sigma)
        self.computed[start:stop] = True

    def _days_ahead(self, at: str, start: int, stop: int) -> np.ndarray:
        """[rows, N, H]: the return up to each coming open or close, or its normal score."""
        horizon = self.design.horizon
        ahead = np.log(self.panel.prices(at, slice(start, stop + horizon)))
        ahead = np.pad(ahead, ((0, horizon), (0, 0)), constant_values=np.nan)
        daily = normal_ranks(ahead - lag(ahead)) if self.ranked else ahead - lag(ahead)
        steps = range(1, horizon + 1)
        return np.stack([daily[step : step + stop - start] for step in steps], -1, dtype="f4")


@cache
def factor_names(bars: tuple[str, ...], ranked: bool) -> tuple[str, ...]:
    cells = np.ones((1, 1))
    history = PriceHistory(cells, dict.fromkeys(bars, cells), FULL_HISTORY, ranked)
    names = [name for name, _ in (*history.relative(), *history.absolute())]
    compared = [name for name in WITH_PEERS if ranked and name in names]
    return (*names, *(f"{name}_{side}_peers" for name in compared for side in ("of", "less")))


def _compare_with_peers(
    history: PriceHistory, first: int, columns: dict[str, np.ndarray], labels: np.ndarray
) -> dict[str, np.ndarray]:
    """The factors that involve peers. The peers' share is taken off `labels` in place."""
    names = [name for name in WITH_PEERS if name in columns]
    own = np.stack([columns[name] for name in names], axis=-1).astype(np.float32)
    of_peers = np.full_like(own, np.nan)
    ranks, window = np.nan_to_num(history.ranks).astype(np.float32), history.span(PEER_WINDOW)
    for row, traded in enumerate(history.traded[first:]):
        recent = ranks[: first + row + 1][-window:, traded]
        weights, pool = peer_weights(recent)
        of_peers[row, traded] = weights @ own[row, traded][pool]
        labels[row, traded] -= PEER_SHARE * (weights @ np.nan_to_num(labels[row, traded][pool]))
    sides = {"of": of_peers, "less": own - of_peers}
    return {
        f"{name}_{side}_peers": _bytes(rank(cells[..., index].astype(float)))
        for index, name in enumerate(names)
        for side, cells in sides.items()
    }


def _bytes(cells: np.ndarray) -> np.ndarray:
    return np.nan_to_num(cells * STEPS_PER_UNIT).clip(-127, 127).round().astype(np.int8)
