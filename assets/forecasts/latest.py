"""The latest forecast, and the series that it lacks. Needs no model."""

import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.storage import ledger
from cyclecast.assets.storage.store import Event, State
from cyclecast.models.errors import UserError

RECENT_TIMES = 20  # a series that has been silent for longer is delisted or long suspended
STALE_SHARE = 0.2


class Issued(State):
    """What the latest forecast was made from."""

    key = "forecasts"
    rows: str = ""  # their stamp
    run_id: str = ""  # of the version


class Missing(State):
    key = "stale"
    detail: str = ""


def latest_forecast(dataset: Dataset) -> pd.DataFrame:
    """The live forecast from the last origin, as last issued."""
    origin = ledger.last_origin(dataset.store, dataset.rows.today)
    if origin is None:
        raise UserError(f"{dataset.name} has no forecast yet. Run `cyclecast run {dataset.name}`.")
    rows = ledger.issued(dataset.store, origin)
    return rows[rows["role"] == "live"].drop(columns="role").reset_index(drop=True)


def stale_series(dataset: Dataset) -> pd.Series:
    """The last time of each series that had a row lately, but has none at the latest time."""
    last = _recently_seen(dataset)
    return last[last < dataset.rows.today]


def report_missing_day(dataset: Dataset) -> None:
    """Record it, once, when much of the latest day is missing."""
    last = _recently_seen(dataset)
    stale = last.index[last < dataset.rows.today]
    if len(stale) <= STALE_SHARE * len(last):
        return
    names = ", ".join(stale[:5]) + (" and others" if len(stale) > 5 else "")
    detail = (
        f"{len(stale)} of {len(last)} series have no row at "
        f"{str(dataset.rows.today).removesuffix(' 00:00:00')} and are stale: {names}."
    )
    if dataset.store.state(Missing).detail != detail:
        with dataset.recording(Event(dataset.rows.today, "stale", detail)) as transaction:
            transaction.save(Missing(detail=detail))


def _recently_seen(dataset: Dataset) -> pd.Series:
    step = dataset.rows.profile.timeline.step
    since = dataset.rows.today - max(RECENT_TIMES * step, pd.Timedelta(days=1))
    return ledger.last_seen(dataset.store, since, dataset.rows.today)
