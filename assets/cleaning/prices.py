"""Cleans a group of stocks: removes suspended sessions and works out adjustment factors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cyclecast.assets.cleaning import adjust
from cyclecast.assets.cleaning.adjust import SOURCES, previous
from cyclecast.assets.cleaning.jumps import FLOOR
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.models.errors import UserError

ADJUSTED, UNADJUSTED, UNKNOWN = "already adjusted", "unadjusted", "unknown"


@dataclass(frozen=True)
class Context:
    """What stocks share. Its tables name a stock by `stock`, its place among the sorted codes."""

    settings: SourceSettings
    grid: pd.DatetimeIndex
    vacant: np.ndarray  # [grid] bool: no stock has a row, so the data is missing, not suspended
    factors: pd.DataFrame
    actions: pd.DataFrame
    unread: pd.DataFrame  # `stock` and `ts` of the rows that were quarantined when read


@dataclass(frozen=True)
class Stocks:
    rows: pd.DataFrame  # the traded rows, with `factor`, `position` and `returns`
    suspensions: pd.DataFrame
    set_aside: pd.DataFrame
    disagreements: pd.DataFrame
    adjustment: pd.Series  # by stock: a key of SOURCES, or why there is none
    unstepped: np.ndarray  # [rows] bool: it follows a gap in its stock's sources


def clean_stocks(rows: pd.DataFrame, context: Context) -> Stocks:
    """`rows` holds whole stocks, sorted by `stock` and `ts`."""
    settings = context.settings
    halted = _suspension_reasons(rows)
    off_grid = ~rows["ts"].isin(context.grid).to_numpy()
    copied = rows["value"].to_numpy() == previous(rows["value"].to_numpy(), _firsts(rows))
    filler = off_grid & ((halted != "") | copied)
    flagged = rows.loc[(halted != "") & ~filler, ["stock", "ts"]].assign(
        reason=halted[(halted != "") & ~filler]
    )
    aside = [rows[filler].assign(reason="the exchange was closed")]
    listed, rows = rows, rows[(halted == "") & ~filler]

    stated = rows["basis"].isin(["forward", "backward"])
    rows = rows.assign(
        adjusted=stated if settings.adjusted is None else settings.adjusted,
        factor=rows["factor"] * rows["factor_scale"],
        factors=adjust.factors_from_file(rows, context.factors) if len(context.factors) else np.nan,
    )
    unfactored = _lack_factors(rows, context)
    aside.append(rows[unfactored].assign(reason="no adjustment factor"))
    rows = rows[~unfactored].reset_index(drop=True)

    first, stock = _firsts(rows), rows["stock"].to_numpy()
    rows["position"] = context.grid.searchsorted(rows["ts"])
    close = (rows["value"] * rows["value_scale"]).to_numpy()
    steps, adjusted = _usable(_offered(rows, close, first, listed, context), rows, close, settings)
    step, source, disputes = adjust.combine(steps, previous(close, first))
    adjustment = _adjustment(rows, source, adjusted)
    sourced = rows["stock"].map(adjustment.isin(list(SOURCES))).to_numpy(bool)
    growth = pd.Series(np.nan_to_num(step, nan=1.0)).groupby(stock).cumprod() * rows["value_scale"]
    rows["factor"] = growth / growth.groupby(stock).transform("first")
    rows["returns"] = np.log(adjust.level_steps((rows["value"] * rows["factor"]).to_numpy(), first))
    absent = _absent_sessions(listed, context)
    return Stocks(
        rows,
        pd.concat([flagged, absent]).sort_values(["stock", "ts"]),
        pd.concat(aside)[["row", "ts", "reason"]],
        disputes.join(rows[["stock", "ts"]], on="at").drop(columns="at"),
        adjustment,
        np.isnan(step) & ~first & sourced,
    )


def _firsts(rows: pd.DataFrame) -> np.ndarray:
    return np.diff(rows["stock"].to_numpy(), prepend=-1) != 0


def _suspension_reasons(rows: pd.DataFrame) -> np.ndarray:
    close, volume, trading = (rows[name].to_numpy() for name in ("value", "volume", "trading"))
    # An index or a currency pair never has volume, and is not suspended for lack of it.
    traded = pd.Series(volume > 0).groupby(rows["stock"].to_numpy())
    has_volume = traded.transform("any").to_numpy() & (volume == 0) | traded.cummax().to_numpy()
    last = pd.Series(np.where(close > 0, close, np.nan)).groupby(rows["stock"].to_numpy()).ffill()
    unmoved = (close == previous(last.to_numpy(), _firsts(rows))) | (
        close == rows["prev_close"].to_numpy()
    )
    flat = ~(rows["high"].to_numpy() > rows["low"].to_numpy())
    copied = has_volume & ~(volume > 0) & unmoved & flat & np.isnan(trading)
    reasons = np.array(["", "status flag", "zero price", "copied bar with no volume"], object)
    return reasons[np.select([trading == 0, ~(close > 0), copied], [1, 2, 3], 0)]


def _lack_factors(rows: pd.DataFrame, context: Context) -> np.ndarray:
    """Rows that rely on a factor or an adjusted close, and have neither."""
    forced = context.settings.adjust_from
    levels = [name for name in ("factor", "factors", "adj_close") if forced in (None, name)]
    has_level = (rows[levels] > 0).any(axis=1)
    relies = has_level.groupby(rows["stock"]).transform("any") | (
        "factors" in levels and len(context.factors) > 0
    )
    other = rows[["prev_close", "dividend", "split"]].notna().any(axis=1) | (
        len(context.actions) > 0
    )
    return (relies & ~has_level & ~rows["adjusted"] & ~(other & (forced is None))).to_numpy()


def _offered(
    rows: pd.DataFrame, close: np.ndarray, first: np.ndarray, listed: pd.DataFrame, context: Context
) -> dict[str, np.ndarray]:
    """The steps by each source that the data has."""
    levels = {
        "factor": rows["factor"].to_numpy(),
        "factors": rows["factors"].to_numpy(),
        "adj_close": (rows["adj_close"] * rows["adj_close_scale"]).to_numpy() / close,
    }
    steps = {
        name: adjust.level_steps(level, first)
        for name, level in levels.items()
        if (level > 0).any()
    }
    if rows["prev_close"].notna().any():
        prev_close = (rows["prev_close"] * rows["value_scale"]).to_numpy()
        step = adjust.prev_close_steps(close, prev_close, first)
        # After missing rows the previous close is that of a day we lack, and shows only splits.
        blind = _follow_missing_rows(rows, first, context) & (np.abs(np.log(step)) < FLOOR)
        steps["prev_close"] = np.where(blind, np.nan, step)
    if (declared := listed[["dividend", "split"]].notna().any(axis=1)).any():
        step = adjust.action_steps(rows, close, first, adjust.inline_actions(listed))
        steps["dividends"] = np.where(rows["stock"].isin(listed["stock"][declared]), step, np.nan)
    if len(context.actions):
        steps["actions"] = adjust.action_steps(rows, close, first, context.actions)
    return steps


def _usable(
    steps: dict[str, np.ndarray], rows: pd.DataFrame, close: np.ndarray, settings: SourceSettings
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The steps that are still to be applied, and which rows are adjusted already."""
    adjusted, forced = rows["adjusted"].to_numpy(bool), settings.adjust_from
    exchange = steps.get("prev_close", np.full(len(rows), np.nan))
    claims = [
        steps[name] for name in ("factor", "factors", "dividends", "actions") if name in steps
    ]
    if forced:
        if forced not in steps and len(rows):
            raise UserError(f"adjust_from={forced}, but the data lacks {SOURCES[forced]}.")
        steps = {name: step for name, step in steps.items() if name == forced}
    elif claims and settings.adjusted is None and len(rows):
        adjusted = adjusted | _show_adjustment(rows, close, claims[0], steps)
    if adjusted.any():
        steps = {name: np.where(adjusted, np.nan, step) for name, step in steps.items()}
        # Adjusted exports that share no day still join, if the later one has a previous close.
        seam = adjusted & (rows["part"].diff() != 0).to_numpy()
        moved = seam & (np.abs(exchange - 1) > 1.5 * adjust.TICK / close)
        steps["prev_close"] = np.where(moved, exchange, steps.get("prev_close", np.nan))
    return steps, adjusted


def _show_adjustment(
    rows: pd.DataFrame, close: np.ndarray, claimed: np.ndarray, steps: dict[str, np.ndarray]
) -> np.ndarray:
    """Rows that do not say whether they are adjusted, but plainly are."""
    stock, returns = rows["stock"].to_numpy(), np.log(adjust.level_steps(close, _firsts(rows)))
    exact = steps.get("prev_close", steps.get("adj_close", np.full(len(rows), np.nan)))
    applied = adjust.already_applied(stock, returns, claimed, exact)
    applied |= np.isnan(exact) & adjust.scaled_before_last_step(stock, close, claimed)
    # Beside an adjusted close, a close may include the splits and still lack the dividends.
    applied &= (rows["adj_close"].isna() | rows["factor"].notna()).to_numpy()
    if "factor" in steps:
        applied |= adjust.scaled_by_factor(stock, close, rows["factor"].to_numpy())
    return applied & (rows["basis"] == "").to_numpy()


def _follow_missing_rows(rows: pd.DataFrame, first: np.ndarray, context: Context) -> np.ndarray:
    position = rows["position"].to_numpy()
    follows = ~first & context.vacant[position - 1]
    if len(context.unread):
        just_before = pd.MultiIndex.from_arrays([rows["stock"], context.grid[position - 1]])
        follows |= just_before.isin(pd.MultiIndex.from_frame(context.unread)) & (
            np.diff(position, prepend=0) > 1
        )
    return follows


def _adjustment(rows: pd.DataFrame, source: np.ndarray, adjusted: np.ndarray) -> pd.Series:
    stocks = pd.DataFrame(
        {
            "source": np.where(source < 0, len(SOURCES), source),
            "adjusted": adjusted,
            "raw": (rows["basis"] == "raw").to_numpy(),
        }
    ).groupby(rows["stock"].to_numpy())
    best, flags = stocks["source"].min(), stocks[["adjusted", "raw"]].any()
    label = best.map(dict(enumerate(SOURCES))).astype(object)
    label = label.fillna(flags["raw"].map({True: UNADJUSTED, False: UNKNOWN}))
    return label.mask(flags["adjusted"], ADJUSTED)


def _absent_sessions(listed: pd.DataFrame, context: Context) -> pd.DataFrame:
    """Sessions between a stock's first and last rows for which it has none."""
    grid, stock = context.grid, listed["stock"].to_numpy()
    after, upto = grid.searchsorted(listed["ts"], side="right"), grid.searchsorted(listed["ts"])
    counts = np.where(stock[1:] == stock[:-1], upto[1:] - after[:-1], 0).clip(0)
    positions = np.repeat(after[:-1] - counts.cumsum() + counts, counts) + np.arange(counts.sum())
    absent = pd.DataFrame({"stock": np.repeat(stock[:-1], counts), "ts": grid[positions]})
    absent = absent[~context.vacant[positions]].merge(context.unread, how="left", indicator=True)
    return absent.loc[absent["_merge"] == "left_only", ["stock", "ts"]].assign(
        reason="no row on a session"
    )
