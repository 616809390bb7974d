"""Whether the rows of regular series lie on a grid already, or must be gathered onto one."""

import numpy as np
import pandas as pd

from cyclecast.assets.cleaning.timing import (
    ROUND_STEPS,
    SECOND,
    Timing,
    check_size,
    infer_timing,
    name_of,
)
from cyclecast.assets.ingestion.names import mentions
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.models.data.timeline import DAY
from cyclecast.models.errors import UserError

MOST_LOST = 0.2  # the share of rows that may miss the grid, or share a step with a later row
OTHER_WAYS = "Set aggregate=mean, sum or difference to use every row of a step."


def choose_grid(
    times: pd.DataFrame,
    sample: pd.DataFrame,
    targets: pd.DataFrame,
    settings: SourceSettings,
    format1: bool,
) -> tuple[SourceSettings, Timing]:
    """The settings with `frequency` and `aggregate` as they are needed, and the grid.

    `sample` holds the rows of some whole series.
    """
    names = targets["series_id"].tolist()

    def timing_with(**changes: object) -> tuple[SourceSettings, Timing]:
        chosen = settings.model_copy(update=changes)
        return chosen, infer_timing(times, "series", names, chosen, format1)

    if settings.aggregate and settings.frequency:
        return timing_with()
    gaps = sample["ts"].groupby(sample["stock"]).diff()
    own_gap = gaps.groupby(sample["stock"]).median().min()  # of the fastest series
    timing = infer_timing(times, "series", names, settings, format1, checked=False)
    steps = timing.place(sample["ts"], sample["utc_offset"]).to_numpy()
    off_grid = np.isnat(steps).mean()
    overtaken = ((steps[1:] == steps[:-1]) & gaps.notna().to_numpy()[1:]).sum() / len(steps)
    step = timing.timeline.step
    is_even = off_grid + overtaken <= MOST_LOST
    # Loggers that each keep their own minutes make the grid of all their times too fine.
    apart = sample["stock"].nunique() > 1 and len(sample) < 1.2 * sample["ts"].nunique()
    staggered = apart and not settings.frequency and step < DAY and own_gap > 1.5 * step
    if format1 and not settings.aggregate and (settings.frequency or off_grid <= MOST_LOST):
        return timing_with()
    if is_even and not staggered:
        check_size(
            timing.timeline, pd.DatetimeIndex(times["ts"].unique()), len(names), timing.gathers
        )
        return settings, timing
    is_steady = ((gaps - own_gap).abs() <= own_gap / 10).sum() > 0.8 * gaps.count()
    if settings.aggregate:
        totals = "sum" in str(settings.aggregate) and not is_steady
        daily = times["ts"].iloc[-1] - times["ts"].iloc[0] >= 60 * DAY
        return timing_with(frequency=("D" if daily else "h") if totals else _round_step(own_gap))
    frequency = settings.frequency or _round_step(own_gap)
    are_levels = all(mentions(column, "level") for column in targets["column"].unique())
    if not (settings.frequency or is_steady or are_levels):
        raise UserError(
            f"The rows are not evenly spaced: they come about every {_round_step(own_gap)}. "
            f"Choose a grid and how to fill it: frequency={frequency} with aggregate=last or mean "
            "for readings, or aggregate=difference for a cumulative meter; frequency=D with "
            "aggregate=sum for sales and other events."
        )
    chosen, timing = timing_with(frequency=frequency, aggregate="last")
    timing.warnings.append(
        f"The rows do not lie on a grid of frequency={frequency}, so each step has the last "
        f"reading up to it. {OTHER_WAYS}"
    )
    return chosen, timing


def hint_at_meters(rows: pd.DataFrame, columns: pd.Series, warnings: list[str]) -> None:
    """A meter's total is rarely what its owner wants forecast. `columns` is by `stock`."""
    for column in columns.dropna().unique()[:50]:
        if not mentions(column, "cumulative"):
            continue
        own = rows[rows["stock"].map(columns) == column]
        rises = own["value"].groupby(own["stock"]).diff().dropna()
        hint = (
            f"{column!r} only rises, like a cumulative meter. To forecast what each step adds, set "
            "aggregate=difference."
        )
        rising = len(rises) > 50 and (rises >= 0).mean() > 0.995 and (rises > 0).mean() > 0.3
        if rising and hint not in warnings:
            warnings.append(hint)


def _round_step(gap: pd.Timedelta) -> str:
    seconds = next((each for each in ROUND_STEPS if each * SECOND >= 0.9 * gap), None)
    return name_of(seconds * SECOND) if seconds else "D" if gap < 4 * DAY else "W"
