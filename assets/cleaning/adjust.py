"""Adjustment factors, from whichever source a stock's rows allow.

Each source gives a row's step: by how much the factor grows between the previous traded row and
this one. A source that cannot tell gives NaN, never 1. Rows are sorted by stock, then time.
"""

import numpy as np
import pandas as pd

# In order of preference.
SOURCES = {
    "factor": "the factor column",
    "factors": "the table of factors",
    "adj_close": "the adjusted close",
    "prev_close": "the previous close",
    "dividends": "dividend and split columns",
    "actions": "the table of corporate actions",
}
TICK = 0.01
DECISIVE = 6  # odds of 400 to 1
DISAGREEMENT = 0.002  # beyond a tick; vendors' formulas for one dividend differ by less


def previous(values: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Each row's predecessor within its stock."""
    return np.where(first, np.nan, np.roll(values, 1))


def level_steps(level: np.ndarray, first: np.ndarray) -> np.ndarray:
    level = np.where(level > 0, level, np.nan)
    return level / previous(level, first)


def prev_close_steps(close: np.ndarray, prev_close: np.ndarray, first: np.ndarray) -> np.ndarray:
    steps = previous(close, first) / np.where(prev_close > 0, prev_close, np.nan)
    return np.where(np.abs(steps - 1) < 1e-6, 1.0, steps)  # what single precision leaves behind


def action_steps(
    rows: pd.DataFrame, close: np.ndarray, first: np.ndarray, actions: pd.DataFrame
) -> np.ndarray:
    """The exchange's rule: reference = (close - cash + rights · price) / (split + rights).

    An action takes effect at the first traded row on or after its ex-date, so several that fall
    in one suspension apply there in turn.
    """
    before = previous(close, first)
    reference = before.copy()
    traded = rows[["stock", "ts"]].assign(at=np.arange(len(rows))).sort_values("ts", kind="stable")
    events = pd.merge_asof(
        actions.sort_values("ts"), traded, on="ts", by="stock", direction="forward"
    )
    events = events.dropna(subset="at")
    for _, turn in events.groupby(events.groupby("at").cumcount()):
        at = turn["at"].to_numpy(int)
        paid = turn["rights"] * turn["rights_price"] - turn["dividend"]
        reference[at] = (reference[at] + paid) / (turn["split"] + turn["rights"])
    return before / np.where(reference > 0, reference, np.nan)


def inline_actions(rows: pd.DataFrame) -> pd.DataFrame:
    """Dividend and split columns as actions. A dividend on a split's day is per new share."""
    split = rows["split"].where(rows["split"] > 0, 1.0)
    dividend = rows["dividend"].fillna(0.0) * rows["value_scale"] * split
    actions = rows[["stock", "ts"]].assign(
        dividend=dividend, split=split, rights=0.0, rights_price=0.0
    )
    return actions[(dividend != 0) | (split != 1)]


def factors_from_file(rows: pd.DataFrame, factors: pd.DataFrame) -> np.ndarray:
    """Each row's factor, from a list of changes or from a list of every day.

    A daily list that skips a day gives that day a factor only if it is the same on both sides.
    """
    factors = factors.sort_values(["stock", "ts"])
    repeats = factors.groupby("stock")["factor"].diff().eq(0).groupby(factors["stock"])
    daily = repeats.sum() > 0.8 * (repeats.size() - 1)
    days = (
        rows[["stock"]]
        .assign(ts=rows["ts"].dt.normalize())
        .reset_index(drop=True)
        .sort_values("ts")
    )
    latest, following = (
        pd.merge_asof(days, factors.sort_values("ts"), on="ts", by="stock", direction=direction)[
            "factor"
        ]
        for direction in ("backward", "forward")
    )
    unsure = days["stock"].isin(daily.index[daily]).to_numpy() & (latest != following)
    return latest.mask(unsure).set_axis(days.index).sort_index().to_numpy()


def already_applied(
    stock: np.ndarray, returns: np.ndarray, claimed: np.ndarray, exchange: np.ndarray
) -> np.ndarray:
    """Whether each row's stock has the `claimed` steps in its prices already, as JoinQuant's do.

    Raw prices drop at a step, and adjusted ones do not. The `exchange` step, from the previous
    close, shows that drop without the day's noise. A stock with too little evidence follows the
    others, and without decisive evidence the prices are raw.
    """
    step, exact = np.nan_to_num(np.log(claimed)), ~np.isnan(exchange)
    daily = max(0.025, 1.5 * np.median(np.abs(np.nan_to_num(returns))))

    def for_raw(drop: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        """A log likelihood ratio, clipped so that one limit-up on an ex-date decides nothing."""
        reach = np.abs(step) / 2 + noise
        lean = np.clip(np.nan_to_num(drop) - step / 2, -reach, reach)
        return np.bincount(stock, step * lean / noise**2)

    odds = for_raw(np.where(exact, np.log(exchange), -returns), np.where(exact, 0.002, daily))
    applied = np.where(np.abs(odds) > DECISIVE, odds < 0, odds.sum() < -DECISIVE)
    # A previous close that only repeats the last close hides the drops that the returns show.
    return (applied & (for_raw(-returns, daily) < DECISIVE))[stock]


def scaled_by_factor(stock: np.ndarray, close: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Whether each row's stock trades in whole ticks only once the factor is divided out."""
    unscaled = close / np.where(factor > 0, factor, np.nan)
    return (_share_in_ticks(stock, unscaled) > 0.9) & (_share_in_ticks(stock, close) < 0.9)


def scaled_before_last_step(stock: np.ndarray, close: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Whether each row's stock trades in whole ticks since its last action, and never before.

    That shows forward adjustment even where the dividends are too small to show in the returns.
    """
    acts = pd.Series(np.abs(steps - 1) > 1e-9).groupby(stock)
    since = (acts.cumsum() == acts.transform("sum")).to_numpy()
    before, after = (
        _share_in_ticks(stock, np.where(own, close, np.nan)) for own in (~since, since)
    )
    enough = pd.Series(since).groupby(stock).transform("sum").to_numpy() >= 5
    return (before < 0.2) & (after == 1) & enough


def _share_in_ticks(stock: np.ndarray, price: np.ndarray) -> np.ndarray:
    whole = np.abs(price / TICK - np.rint(price / TICK)) < 0.02
    cells = pd.Series(np.where(price > 0, whole, np.nan))
    return cells.groupby(stock).transform("mean").to_numpy(float)


def combine(
    steps: dict[str, np.ndarray], before: np.ndarray
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Each row's step from its best source, that source's number, and where others disagree."""
    step, source = np.full(len(before), np.nan), np.full(len(before), -1)
    names, disputes = np.array(list(SOURCES)), []
    for number, name in enumerate(SOURCES):
        if (offered := steps.get(name)) is None:
            continue
        at = np.flatnonzero(np.abs(offered / step - 1) > DISAGREEMENT + TICK * step / before)
        used = {"at": at, "used": names[source[at]], "used_step": step[at]}
        disputes.append(pd.DataFrame(used | {"other": name, "other_step": offered[at]}))
        fill = np.isnan(step) & ~np.isnan(offered)
        step[fill], source[fill] = offered[fill], number
    return step, source, pd.concat(disputes) if disputes else pd.DataFrame({"at": np.zeros(0, int)})
