"""Feeds the ledger's matured residuals to the monitor, and keeps its incidents. Loads no model."""

from datetime import datetime

import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drift.monitor import Monitor
from cyclecast.assets.drift.residuals import residuals
from cyclecast.assets.forecasts.latest import Issued
from cyclecast.assets.origins import nightly_origins
from cyclecast.assets.storage import ledger, tables
from cyclecast.assets.storage.store import Event, State


class Watched(State):
    key = "monitor"
    origin: datetime | None = None  # the last that the monitor has seen
    monitor: str = ""


class Answered(State):
    key = "answered"
    event: int = 0  # the number of the last incident that a run has answered


def watch(dataset: Dataset) -> None:
    """Call with the dataset locked. The monitor's state and its incidents are stored together."""
    store = dataset.store
    origin, stored = store.state(Issued).origin, store.state(Watched)
    if origin is None or origin == stored.origin:
        return
    monitor = Monitor.from_json(stored.monitor) if stored.monitor else _seeded(dataset, origin)
    monitor.spelled = dataset.rows.profile.timeline.spelled
    matured = ledger.matured(store, monitor.through, dataset.rows.today)
    rows = residuals(matured, dataset.rows.target.relative)
    incidents = monitor.update(rows, tables.read_table(store, "jumps"))
    events = [Event(incident.ts, incident.kind, incident.detail) for incident in incidents]
    with dataset.recording(*events) as transaction:
        transaction.save(Watched(origin=origin, monitor=monitor.to_json()))


def open_incidents(dataset: Dataset) -> pd.DataFrame:
    """The `drift` events that no run has answered yet."""
    events = dataset.store.events(after=dataset.store.state(Answered).event)
    return events[events["kind"] == "drift"]


def close_incidents(dataset: Dataset, incidents: pd.DataFrame) -> None:
    dataset.store.save(Answered(event=int(incidents["number"].max())))


def _seeded(dataset: Dataset, origin: datetime) -> Monitor:
    """From the backtest of the live model: errors on rows that it had not seen."""
    store = dataset.store
    model = ledger.issued(store, origin).query("role == 'live'")["model"].iloc[0]
    origins = ledger.backtest_origins(store, model)
    if origins.empty:
        model, origins = "naive", ledger.backtest_origins(store, "naive")
    nightly = origins[nightly_origins(origins, dataset.rows.profile.timeline)]
    rows = ledger.held_out(store, model, list(nightly))
    return Monitor.seeded(residuals(rows, dataset.rows.target.relative))
