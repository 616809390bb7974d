"""Puts events on a round grid: sales, logs of changes, and readings of a cumulative meter.

A step shorter than a day is stamped with its end, so that its value holds only earlier rows.
"""

import numpy as np
import pandas as pd

from cyclecast.assets.cleaning.timing import Timing
from cyclecast.models.data.timeline import DAY

EVEN = 0.95  # the share of equal gaps that shows a meter, whose missing rows are not zeros
HOLDS_FOR = 20  # times its series' mean gap: how long a logged state stands without a new row


def finished_steps(times: pd.DataFrame, timing: Timing) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first and last step, less one in which the rows begin late or end early."""
    steps, step = times["step"], timing.timeline.step
    if step < DAY:
        moments, starts, ends = times["ts"], steps - step, steps
    else:
        moments = times["ts"] + pd.to_timedelta(times["utc_offset"].fillna(0), unit="min")
        margin = 2 * step + 7 * DAY
        days = pd.Series(pd.date_range(steps.min() - margin, steps.max() + margin, unit="us"))
        edges = days.groupby(timing.place(days, pd.Series(np.nan, days.index))).agg(["min", "max"])
        starts, ends = steps.map(edges["min"]), steps.map(edges["max"]) + DAY
    late, early = ((moments - starts).groupby(steps).min(), (ends - moments).groupby(steps).min())
    if len(late) < 4:
        return late.index[0], late.index[-1]
    first = int(late.iloc[0] > _usual_most(late.iloc[1:]))
    last = -1 - int(early.iloc[-1] > _usual_most(early.iloc[:-1]))
    return late.index[first], late.index[last]


def _usual_most(waits: pd.Series) -> pd.Timedelta:
    return 1.25 * waits.quantile(0.95, "higher")


def aggregate(
    rows: pd.DataFrame, method: str, timing: Timing, grid: pd.DatetimeIndex
) -> pd.DataFrame:
    """`stock, ts, value` on the grid, from rows sorted by `stock` and `ts`."""
    if grid.empty:
        return rows.loc[[], ["stock", "value", "ts"]]
    rows = rows.reset_index(drop=True)
    stock, value = rows["stock"], rows["value"]
    position = pd.Series(_positions(rows["ts"], rows, timing, grid), name="position")
    gap = rows["ts"].groupby(stock).diff()
    usual = gap.groupby(stock).transform("median").fillna(timing.timeline.step)
    weight = rows["volume"].fillna(1.0)
    is_even = ((gap - usual).abs() <= usual / 10).groupby(stock).transform("sum") >= EVEN * (
        gap.groupby(stock).transform("count")
    )
    one_each = (weight == 1).groupby(stock).transform("all")
    # Sales on nearly every day are as even as a meter, but no finer than a daily grid.
    is_finer = usual < min(timing.timeline.step, DAY * (1 + (timing.timeline.step > DAY)))
    is_metered = is_even & one_each & (is_finer | (usual < DAY) | (method != "sum"))
    keys = [stock, position]
    if method == "mean":
        cells = (value * weight).groupby(keys).sum() / weight.groupby(keys).sum()
    elif method == "difference":
        rise = value.groupby(stock).diff()
        # Neither a reset nor a rise over several steps says how much this step had.
        unknown = ~(rise >= 0) | (position.groupby(stock).diff() > 1)
        cells = rise.groupby(keys).sum().mask(unknown.groupby(keys).any())
    else:
        cells = value.groupby(keys).agg(method)
    if method in ("sum", "difference"):
        holed = _with_holes(rows[is_metered], gap, usual, timing, grid, method)
        cells = cells.mask(cells.index.isin(holed))
    cells = cells.reset_index(name="value")
    if method in ("sum", "last"):
        mean_gap = gap.groupby(stock).mean().fillna(timing.timeline.step)
        steps_apart = mean_gap / timing.timeline.step
        holds = (
            HOLDS_FOR * steps_apart if method == "last" else pd.Series(len(grid), mean_gap.index)
        )
        # A meter's reading stands until its next is due, which may be some steps away.
        usual_steps = usual.groupby(stock).first() / timing.timeline.step
        until_due = np.ceil(usual_steps) - 1 if method == "last" else 0
        reach = holds.mask(is_metered.groupby(stock).first(), until_due)
        cells = _filled(cells, reach.astype(int), len(grid), zeros=method == "sum")
    cells = cells[cells["position"].between(0, len(grid) - 1) & cells["value"].notna()]
    return cells[["stock", "value"]].assign(ts=grid[cells["position"]])


def _positions(
    ts: pd.Series, rows: pd.DataFrame, timing: Timing, grid: pd.DatetimeIndex
) -> np.ndarray:
    """A row of a closed day counts for the next open one. Before the grid it is -1."""
    steps = timing.place(ts, rows["utc_offset"])
    return np.where(steps < grid[0], -1, grid.searchsorted(steps))


def _with_holes(
    rows: pd.DataFrame,
    gap: pd.Series,
    usual: pd.Series,
    timing: Timing,
    grid: pd.DatetimeIndex,
    method: str,
) -> pd.MultiIndex:
    """The steps in which a meter lacks a row, so that its total would be too low."""
    gap, usual = gap[rows.index], usual[rows.index]
    after_hole = ~(gap <= 1.5 * usual)
    before_hole = after_hole.shift(-1, fill_value=True)
    lacking = [
        (rows[before_hole], (rows["ts"] + usual)[before_hole]),
        (rows[after_hole], (rows["ts"] - usual if method == "sum" else rows["ts"])[after_hole]),
    ]
    stocks = np.concatenate([own["stock"] for own, _ in lacking])
    positions = np.concatenate([_positions(ts, own, timing, grid) for own, ts in lacking])
    return pd.MultiIndex.from_arrays([stocks, positions])


def _filled(cells: pd.DataFrame, reach: pd.Series, steps: int, zeros: bool) -> pd.DataFrame:
    """Each step is followed by up to its series' `reach` empty ones: zeros, or its own value."""
    following = cells["position"].groupby(cells["stock"]).shift(-1, fill_value=steps)
    counts = 1 + np.clip(following - cells["position"] - 1, 0, cells["stock"].map(reach))
    cells = cells.loc[cells.index.repeat(counts)]
    later = cells.groupby(level=0).cumcount()
    value = cells["value"].where(later == 0, 0.0) if zeros else cells["value"]
    return cells.assign(position=cells["position"] + later, value=value).reset_index(drop=True)
