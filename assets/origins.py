"""Where a nightly run forecasts from."""

import math

import numpy as np
import pandas as pd

from cyclecast.models.data.timeline import DAY, Timeline


def nightly_origins(times: pd.DatetimeIndex, timeline: Timeline) -> np.ndarray:
    """The positions of each day's last time."""
    return np.flatnonzero(~timeline.local(times).normalize().duplicated(keep="last"))


def overlapping_nights(horizon: int, timeline: Timeline) -> int:
    """How many consecutive nightly forecasts share a target."""
    return math.ceil(horizon * min(timeline.step / DAY, 1))
