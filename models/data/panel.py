"""A dataset in memory: every series on one grid of times."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import compress
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from cyclecast.models.data.bars import COLUMNS, Bars, lay_out
from cyclecast.models.data.timeline import DAY, Timeline
from cyclecast.models.errors import UserError

Kind = Literal["prices", "series"]
EARLIEST, LATEST = np.datetime64("1680"), np.datetime64("2260")  # what any library can hold
REMEMBERED_TIMES = 2_000
NO_COVARIATES = pd.DataFrame()


@dataclass(frozen=True)
class Features:
    """Each is [T, N], and NaN where the series was not observed. Prices are in logs."""

    trend: np.ndarray
    slope: np.ndarray
    cycle: np.ndarray
    sigma: np.ndarray  # NaN until a full window of steps has been seen
    settings: tuple[float, int] | None = None  # λ and the window of σ, if it came from a store

    @property
    def z(self) -> np.ndarray:
        return self.cycle / self.sigma


@dataclass(frozen=True)
class Panel:
    kind: Kind
    timeline: Timeline
    times: pd.DatetimeIndex  # [T] the timeline's grid, plus any observed time that is off it
    series: tuple[str, ...]  # [N]
    values: np.ndarray  # [T, N] float64, NaN where nothing was observed
    members: np.ndarray | None = None  # [T, N] bool: in the index then. None means always
    # Covariates of regular series, one column each, indexed by time. Known ones run past the end.
    past: pd.DataFrame = field(default_factory=pd.DataFrame)
    known: pd.DataFrame = field(default_factory=pd.DataFrame)
    bars: Bars = field(default_factory=dict)  # of prices
    suspects: np.ndarray | None = None  # [T, N] int8 reasons, once screened. They have no value
    features: Features | None = None  # if they were worked out before

    @classmethod
    def from_rows(
        cls,
        rows: pd.DataFrame,
        kind: Kind,
        timeline: Timeline,
        past: Sequence[str] = (),
        known: Sequence[str] = (),
    ) -> Self:
        """Lay rows of `series_id, ts, value` on the grid, with the series in sorted order.

        The series named in `past` and `known` are covariates. Prices may also bring `open`,
        `high` and `low`, adjusted like `value`, and `volume` and `amount`.
        """
        for name in ("series_id", "ts", "value"):
            if name not in rows:
                raise UserError(f"The rows need series_id, ts and value; {name} is missing.")
        rows = rows.dropna(subset=["series_id", "ts", "value"])
        try:
            numbers = {
                name: pd.to_numeric(rows[name]).to_numpy(float)
                for name in ("value", *COLUMNS)
                if name in rows
            }
        except (ValueError, TypeError) as error:
            raise UserError(f"Values must be numbers: {error}") from None
        columns = {"series_id": rows["series_id"].astype(str), "ts": rows["ts"], **numbers}
        return cls.from_columns(columns, kind, timeline, past, known)

    @classmethod
    def from_columns(
        cls,
        columns: Mapping[str, Any],
        kind: Kind,
        timeline: Timeline,
        past: Sequence[str] = (),
        known: Sequence[str] = (),
        most_steps: Callable[[int], float] = lambda series: math.inf,
    ) -> Self:
        """Like `from_rows`, from arrays that have no blank `series_id`, `ts` or `value`.

        `most_steps` limits the span, given the number of series.
        """
        column, names = pd.factorize(columns["series_id"], sort=True)
        moment, spellings = pd.factorize(columns["ts"])
        few_texts = spellings.dtype == object and len(spellings) <= REMEMBERED_TIMES
        stamps = (
            _recall(tuple(spellings), timeline) if few_texts else _parse_times(spellings, timeline)
        )
        names = names.tolist()
        numbers = {name: columns[name] for name in ("value", *COLUMNS) if name in columns}

        def covariates(wanted: Sequence[str]) -> pd.DataFrame:
            own = {name: column == names.index(name) for name in wanted if name in names}
            parts = {
                name: pd.Series(numbers["value"][at], stamps[moment[at]]).groupby(level=0).last()
                for name, at in own.items()
            }
            return pd.DataFrame(parts) if parts else NO_COVARIATES

        before, ahead = covariates(past), covariates(known)
        if past or known:
            target = ~np.isin(names, [*past, *known])
            kept = target[column]
            column, moment = (target.cumsum() - 1)[column[kept]], moment[kept]
            names = list(compress(names, target))
            numbers = {name: cells[kept] for name, cells in numbers.items()}
        if not len(column):
            raise UserError("There are no rows with a value.")
        observed = np.unique(stamps[np.bincount(moment, minlength=len(stamps)) > 0])
        first, last = pd.Timestamp(observed[0]), pd.Timestamp(observed[-1])
        end = max(last, ahead.index.max()) if len(ahead) else last
        if (end - first) / timeline.step > most_steps(len(names)):
            raise UserError(f"The rows are too few for their span, {first} to {end}.")
        grid = timeline.grid(first, last).as_unit("us")
        times = np.union1d(grid, observed)
        _require_on_grid(observed, len(times) - len(grid), timeline)
        values = np.full((len(times), len(names)), np.nan)
        at, close = (times.searchsorted(stamps)[moment], column), numbers.pop("value")
        values[at] = close
        if np.isfinite(values).sum() < len(close):
            raise UserError("The rows repeat a series_id and ts, or hold an infinite value.")
        if kind == "prices" and (close <= 0).any():
            raise UserError("Prices must be positive. Leave suspended sessions out.")
        bars = lay_out(numbers, close, at, values.shape) if kind == "prices" else {}
        index = pd.DatetimeIndex(times)
        ahead = spread_known(ahead, timeline, index)
        return cls(kind, timeline, index, tuple(names), values, None, before, ahead, bars)

    def without(self, suspects: np.ndarray) -> Self:
        """Screened: the cells that have a reason in `suspects` become gaps."""
        if not suspects.any():
            return replace(self, suspects=suspects)
        values = np.where(suspects, np.nan, self.values)
        bars = {name: np.where(suspects, np.nan, cells) for name, cells in self.bars.items()}
        return replace(self, values=values, bars=bars, suspects=suspects, features=None)

    def until(self, last: pd.Timestamp) -> Self:
        """The panel as it stood at `last`, without the series that had not started."""
        end = self.times.searchsorted(last, side="right")
        started = np.isfinite(self.values[:end]).any(axis=0)
        return replace(
            self,
            times=self.times[:end],
            series=tuple(name for name, keep in zip(self.series, started, strict=True) if keep),
            values=self.values[:end, started],
            members=None if self.members is None else self.members[:end, started],
            bars={name: cells[:end, started] for name, cells in self.bars.items()},
            suspects=None if self.suspects is None else self.suspects[:end, started],
            features=None,
        )

    def fingerprint(self) -> str:
        """A short hash that changes when any name, time or value does."""
        digest = hashlib.sha256("\0".join(self.series).encode())
        parts = [self.times.as_unit("us").asi8, self.values, self.past, self.known]
        parts += [self.bars[name] for name in sorted(self.bars)]
        for part in parts if self.members is None else [*parts, self.members]:
            digest.update(np.ascontiguousarray(part).tobytes())
        return digest.hexdigest()[:16]


def spread_known(known: pd.DataFrame, timeline: Timeline, times: pd.DatetimeIndex) -> pd.DataFrame:
    """Known-future covariates on the grid, which goes on to the last of their times.

    A column of nothing but ones lists the times of an event, which is off at all others.
    """
    if known.empty:
        return known
    ahead = timeline.grid(times[-1], max(times[-1], known.index.max())).as_unit("us")
    known = known.reindex(times.union(ahead))
    return known.fillna({name: 0.0 for name in known if known[name].dropna().eq(1).all()})


def _require_on_grid(observed: np.ndarray, off_grid: int, timeline: Timeline) -> None:
    """Rows at other times would be taken for gaps, or for extra steps."""
    too_sparse = len(observed) > 5 and np.diff(observed).min() > 1.5 * timeline.step
    if too_sparse or 3 * off_grid > len(observed):
        grid = f" on {timeline.calendar} sessions" if timeline.calendar else ""
        dated = ", dated without a time of day" if timeline.step >= DAY else ""
        raise UserError(
            f"The model reads rows {timeline.step} apart{grid}{dated}, and these are not. The last "
            f"two are at {pd.Timestamp(observed[-2:][0])} and {pd.Timestamp(observed[-1])}."
        )


def _parse_times(spellings: Any, timeline: Timeline) -> np.ndarray:
    try:
        # A zoned grid is in UTC, where the offsets of summer and winter can meet.
        times = pd.to_datetime(
            spellings, format="ISO8601", utc=bool(timeline.timezone), cache=False
        )
    except (ValueError, TypeError) as error:
        raise UserError(f"ts must hold ISO 8601 times: {str(error).splitlines()[0]}") from None
    stamps = (times.tz_localize(None) if times.tz else times).to_numpy("M8[us]")
    if not ((stamps >= EARLIEST) & (stamps < LATEST)).all():
        raise UserError(f"Every ts must be a time between the years {EARLIEST} and {LATEST}.")
    return stamps


_recall = lru_cache(maxsize=16)(_parse_times)  # a server's clients mostly send the same times
