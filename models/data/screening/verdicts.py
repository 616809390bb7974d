"""Why a reading is suspect, and for how long."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import numpy as np
import pandas as pd

from cyclecast.models.data.timeline import DAY, Timeline

PLAIN_WEEK = pd.Timestamp("2021-08-02")  # from this Monday, the large exchanges had no holiday


class Reason(IntEnum):
    FINE = 0
    SPIKE = 1
    DROP = 2
    STUCK = 3
    JUMP = 4


REASONS = {
    Reason.SPIKE: "far larger than any earlier reading",
    Reason.DROP: "at or near zero, which this series stays far from",
    Reason.STUCK: "the same reading over and over, in a series that does not stick",
    Reason.JUMP: "too far from the last close to be a real move",
}


@dataclass(frozen=True)
class Pace:
    """Lengths of time, in rows."""

    patience: int  # a change that lasts longer is real
    day: int
    cycle: int  # a week, or a year where rows are further apart than a day
    anniversaries: tuple[int, ...] = ()  # back to the same weekday or date of the last year

    @property
    def memory(self) -> int:
        return 20 * self.patience


@cache
def pace_of(timeline: Timeline) -> Pace:
    days = timeline.step / DAY
    if days > 1:
        return Pace(patience=3 if days < 28 else 2, day=1, cycle=max(round(365 / days), 2))
    week = round(7 / days)
    if timeline.step >= pd.Timedelta(minutes=1):  # closed hours have no rows
        week = len(timeline.grid(PLAIN_WEEK, PLAIN_WEEK + 7 * DAY - pd.Timedelta(seconds=1)))
    day = max(round(week / 7), 1)
    anniversaries = (52 * week, 52 * week + day, 52 * week + 2 * day)
    return Pace(max(3 * day, 5), day, max(week, 2), anniversaries)


def believed_after(timeline: Timeline) -> int:
    """For how many rows a change that lasts is masked."""
    return pace_of(timeline).patience


def suspects(
    reasons: np.ndarray, values: np.ndarray, times: pd.DatetimeIndex, series: Sequence[str]
) -> pd.DataFrame:
    """The masked cells as rows of `series_id, ts, value, reason`, oldest first."""
    row, column = np.nonzero(reasons)
    texts = np.array([REASONS.get(reason, "") for reason in Reason])
    return pd.DataFrame(
        {
            "series_id": np.array(series, str)[column],
            "ts": times[row],
            "value": values[row, column],
            "reason": texts[reasons[row, column]],
        }
    )
