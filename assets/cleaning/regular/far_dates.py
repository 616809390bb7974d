"""Rows whose date is far from all others, as when a year was mistyped."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd

LASTS = 3  # times in a row, after which rows that follow a long gap are a real resumption
DAY = np.timedelta64(1, "D")


def credible_span(times: pd.DataFrame) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first and last `ts` that are no strays, given the `load_id` that first brought each."""
    loads = times.groupby("ts")["load_id"].min()
    ts, gaps = loads.index.to_numpy(), np.diff(loads.index.to_numpy())
    if len(ts) <= LASTS:
        return loads.index[0], loads.index[-1]
    # The longest gap that is normal here, as a weekend is, without those that may be strays'.
    ordered = np.sort(gaps)
    normal = ordered[min(int(0.99 * len(gaps)), max(len(gaps) - 2 * LASTS, len(gaps) // 2 - 1, 0))]
    is_long = gaps > max(3.5 * normal, np.clip(48 * np.median(gaps), DAY, 14 * DAY))
    # A row that came before those it follows was early, however near they have come since.
    came_early = (gaps > normal) & (loads.to_numpy()[1:] < loads.to_numpy()[:-1])
    starts = np.append(0, np.flatnonzero(is_long | came_early) + 1)
    ends = np.append(starts[1:], len(ts))
    tomorrow = np.datetime64(datetime.now(UTC).replace(tzinfo=None)) + 2 * DAY
    lasting = ends - starts >= LASTS
    if (lasting & (ts[starts] < tomorrow)).any():
        lasting &= ts[starts] < tomorrow
    if 2 * (ends - starts)[lasting].sum() < len(ts):  # they are all scattered
        return loads.index[0], loads.index[-1]
    return loads.index[starts[lasting][0]], loads.index[ends[lasting][-1] - 1]
