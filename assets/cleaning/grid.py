"""The steps that both kinds of dataset share: rows go on the grid, and series are summed up."""

from typing import Any

import numpy as np
import pandas as pd

from cyclecast.assets.cleaning.timing import Timing
from cyclecast.assets.profile import Profile
from cyclecast.assets.storage.cleaning import Cleaning
from cyclecast.models.data.panel import Kind
from cyclecast.models.errors import UserError


def on_grid(rows: pd.DataFrame, timing: Timing, store: Cleaning) -> pd.DataFrame:
    """Give each row its grid time. Of two that then share one, the later stays."""
    placed = timing.place(rows["ts"], rows["utc_offset"])
    between = placed.isna()
    stock, ts = rows["stock"].to_numpy(), placed.to_numpy()
    overtaken = np.append((stock[1:] == stock[:-1]) & (ts[1:] == ts[:-1]), False)
    rows = rows.assign(ts=placed)
    if not (between | overtaken).any():
        return rows
    store.set_aside(rows[between].assign(reason="between two grid times"))
    store.set_aside(rows[overtaken].assign(reason="a later row has the same grid time"))
    return rows[~between & ~overtaken].reset_index(drop=True)


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.groupby("stock").agg(
        first_ts=("ts", "first"),
        last_ts=("ts", "last"),
        row_count=("ts", "size"),
        last_factor=("factor", "last"),
    )


def finish(
    store: Cleaning, series: pd.DataFrame, kind: Kind, timing: Timing, **facts: Any
) -> Profile:
    """Store the `series` table, and describe it."""
    if series.empty:
        causes = ", ".join(store.count_set_aside()) or (
            "every session is suspended" if kind == "prices" else "no step is complete"
        )
        raise UserError(f"No rows are left after cleaning: {causes}.")
    store.write("series", series.join(store.series["name"]).rename_axis("stock").reset_index())
    if store.count_set_aside() and len(lost := store.lost_series()):
        named = ", ".join(
            f"{name} ({reason})" for name, reason in lost[:10].itertuples(index=False)
        )
        timing.warnings.append(
            f"Every row of {len(lost):,} series was set aside: {named}. See the `quarantine` table."
        )
    return Profile(
        kind=kind,
        timeline=timing.timeline,
        market_timezone=timing.market_timezone,
        series_count=len(series),
        examples=store.series["series_id"][series.index[:8]].tolist(),
        rows=series["row_count"].sum(),
        first=series["first_ts"].min(),
        last=series["last_ts"].max(),
        warnings=timing.warnings,
        **facts,
    )
