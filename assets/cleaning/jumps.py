"""Finds moves that look like a fault in the data, such as a split that was not adjusted."""

import numpy as np
import pandas as pd

# A log return must pass all of these. Each looks only at rows up to its own date.
FLOOR = 0.24  # just past a 20% price limit, and short of a 10送3
WIDE_FLOOR = 0.36  # outside Shanghai and Shenzhen: past Beijing's 30%, and short of a 3-for-2
SIGMAS = 6  # of the stock's recent moves, and of that day's spread among stocks
RECENT_ROWS, NEW_LISTING_ROWS = 60, 5
LONG_SUSPENSION = 10  # sessions, after which a stock may resume at any price
MARKET_STOCKS = 3  # other stocks that it takes to speak of a market
SPLITS = np.array([1.3, 1.4, 1.5, 1.6, 1.8, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 15, 20])
MAD_TO_SIGMA = 1.4826


def find_jumps(
    returns: np.ndarray, stock: np.ndarray, position: np.ndarray, names: list[str]
) -> pd.DataFrame:
    """The `at`, `change` and `cause` of each jump.

    The rows are sorted by stock, then time. `returns` is NaN at a stock's first row, and
    `position` counts grid steps.
    """
    candidates = np.flatnonzero(np.abs(returns) > FLOOR)
    wanted = np.zeros(position.max(initial=0) + 1, bool)
    wanted[position[candidates]] = True
    peers = np.flatnonzero(wanted[position] & ~np.isnan(returns))
    peers = peers[np.argsort(position[peers], kind="stable")]
    days = position[peers]
    found = []
    for at in candidates:
        start = max(np.searchsorted(stock, stock[at]) + 1, at - RECENT_ROWS)
        sessions = position[at] - position[at - 1]
        if at - start < NEW_LISTING_ROWS or sessions > LONG_SUSPENSION:
            continue
        others = peers[days.searchsorted(position[at]) : days.searchsorted(position[at], "right")]
        others = returns[others[others != at]]
        market, spread = 0.0, 0.0
        if len(others) >= MARKET_STOCKS:
            market = np.median(others)
            spread = MAD_TO_SIGMA * np.median(np.abs(others - market))
        usual = MAD_TO_SIGMA * np.median(np.abs(returns[start:at]))
        floor = FLOOR if names[stock[at]].endswith((".SH", ".SZ")) else WIDE_FLOOR
        bound = max(floor, SIGMAS * spread, SIGMAS * usual * np.sqrt(sessions))
        own = returns[at] - market
        if abs(own) > bound:
            found.append((at, np.expm1(returns[at]), _cause(own)))
    return pd.DataFrame(found, columns=["at", "change", "cause"]).astype({"at": int})


def _cause(move: float) -> str:
    misses = np.abs(np.log(SPLITS) - abs(move))
    if misses.min() > 0.05:
        return "no action explains it"
    ratio = SPLITS[misses.argmin()]
    return (
        f"like an unadjusted {ratio:g}-for-1 split"
        if move < 0
        else f"like an unadjusted 1-for-{ratio:g} split"
    )
