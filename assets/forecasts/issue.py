"""Issues the forecasts that the ledger lacks, live and in the shadow."""

from contextlib import suppress
from itertools import compress

import numpy as np
import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.forecasts.calibration import latest_calibration
from cyclecast.assets.forecasts.delivery import deliver
from cyclecast.assets.forecasts.latest import Issued, report_missing_day
from cyclecast.assets.graph import builds
from cyclecast.assets.origins import nightly_origins
from cyclecast.assets.promotion.champions import current_champion, shadows
from cyclecast.assets.promotion.chosen import ask_for_full_run
from cyclecast.assets.storage import ledger
from cyclecast.assets.storage.registry import Version
from cyclecast.assets.storage.store import utc_now
from cyclecast.models.errors import TrainingError, UserError
from cyclecast.models.evaluation.walk_forward import catch_up
from cyclecast.models.features.trend import settled_rows
from cyclecast.models.intervals.calibration import Calibration

SAME_FORECAST = 1e-5  # relative; thread counts move the last digits


@builds("forecasts")
def issue_forecasts(dataset: Dataset) -> str:
    """Forecast from the latest row and from every night missed."""
    champion = current_champion(dataset)
    since = ledger.last_origin(dataset.store, dataset.rows.today)
    before = ledger.issued(dataset.store, since) if since else None
    report_missing_day(dataset)
    _check_still_fits(dataset, champion)
    states: dict[str, Calibration] = {}

    def new_rows(version: Version, role: str) -> pd.DataFrame:
        rows, states[version.run_id] = _forecast(dataset, version, since)
        rows = rows.assign(model=version.model, version=version.number, role=role)
        if before is None or rows.empty:
            return rows
        return _not_yet_issued(rows, before, reissue=since == dataset.rows.today)

    others = shadows(dataset)
    versions = [champion, *(version for _, version in others)]
    with dataset.rows.recent(*_history_needed(dataset, versions, since or dataset.rows.today)):
        parts = [new_rows(champion, "live")]
        for role, version in others:
            try:
                parts.append(new_rows(version, role))
            except (TrainingError, UserError) as error:  # it must not cost the live forecast
                dataset.say(f"No shadow forecast from {version}: {error}")
    rows = pd.concat(parts)
    rows = rows.assign(issued_at=utc_now(), is_price=dataset.rows.target.relative)
    issued = Issued(rows=dataset.rows.stamp, run_id=champion.run_id)
    with dataset.store.write() as transaction:
        transaction.insert("ledger", rows)
        ledger.keep_calibrations(transaction, list(states))
        for run_id, state in states.items():
            ledger.put_calibration(transaction, run_id, state)
        transaction.save(issued)
    deliver(dataset)
    _score_matured(dataset, champion)
    return str(ledger.last_issued_at(dataset.store))


def _check_still_fits(dataset: Dataset, champion: Version) -> None:
    forecaster = dataset.registry.load(champion)
    card = forecaster.card
    if card.trained_through and card.trained_through > dataset.rows.today:
        ask_for_full_run(dataset, f"The rows now end before the last that {champion} has seen.")
    elif forecaster.target.channels:  # a new stock needs no such thing
        panel = dataset.rows.panel
        long_enough = np.isfinite(panel.values).sum(axis=0) >= card.design.history
        if new := sorted(set(compress(panel.series, long_enough)) - set(card.design.series.names)):
            ask_for_full_run(dataset, f"The champion does not forecast {', '.join(new[:5])}.")


def _history_needed(
    dataset: Dataset, versions: list[Version], since: pd.Timestamp
) -> tuple[pd.Timestamp, int, set[str]]:
    """A time before every origin that `_forecast` uses, and the rows and bars that they read."""
    horizon, rows, bars = 1, 0, set[str]()
    for version in versions:
        with suppress(UserError):  # one that cannot be loaded is reported when its turn comes
            forecaster = dataset.registry.load(version)
            design = forecaster.design
            since = min(since, latest_calibration(dataset, version.run_id, forecaster).through)
            horizon = max(horizon, design.horizon)
            warmup = max(design.warmup, settled_rows(design.hp_lambda))
            rows = max(rows, design.lookback + warmup)
            bars.update(design.bars)
    first = pd.Timestamp(dataset.rows.profile.first)
    earlier = dataset.rows.profile.timeline.grid(first, max(since, first))[: -horizon - 1]
    return (earlier[-1] if len(earlier) else first), rows, bars


def _forecast(
    dataset: Dataset, version: Version, since: pd.Timestamp | None
) -> tuple[pd.DataFrame, Calibration]:
    """The rows of each night from `since` on, and the intervals' state at the last of them."""
    forecaster = dataset.registry.load(version)
    inputs, times = dataset.rows.inputs(forecaster.design), dataset.rows.panel.times
    # A version never forecasts from before the last row that it has seen.
    start = max(since or times[-1], forecaster.card.trained_through or times[0])
    first = int(times.searchsorted(start))
    origins = first + nightly_origins(times[first:], forecaster.design.timeline)
    state, nights = latest_calibration(dataset, version.run_id, forecaster), []
    usable = forecaster.usable(inputs, origins)
    # With `since`, none is no fault: too little of the day has arrived, as the stale event says.
    for origin in usable if since or len(usable) else origins[-1:]:
        state = catch_up(forecaster, inputs, state, origin).state
        nights.append(forecaster.predict(inputs, [origin], state).drop(columns="actual"))
    return pd.concat(nights, ignore_index=True) if nights else pd.DataFrame(), state


def _not_yet_issued(rows: pd.DataFrame, before: pd.DataFrame, reissue: bool) -> pd.DataFrame:
    model, version, role = rows[["model", "version", "role"]].iloc[0]
    own = before["role"] == role
    if role == "challenger":
        own &= before["model"] == model
    keys = ["series_id", "origin", "step"]
    before = rows[keys].merge(before[own], how="left")
    settled = before["version"].notna()
    if reissue:  # no outcome is known yet, so a new version or a correction reissues
        same = np.isclose(before["forecast"], rows["forecast"], rtol=SAME_FORECAST, atol=1e-9)
        settled = same & (before["version"] == version)
    return rows[~settled.groupby([rows["series_id"], rows["origin"]]).transform("all")]


def _score_matured(dataset: Dataset, champion: Version) -> None:
    rows = ledger.unscored(dataset.store, dataset.rows.today)
    target = dataset.registry.load(champion).target
    blocks = {name: target.forecasts_from(own) for name, own in rows.groupby("contender")}
    losses = {
        contender: target.origin_losses(target.by_origin(block))
        for contender, block in blocks.items()
        if len(block.origins)
    }
    if not losses:
        return
    table = pd.concat(losses, names=["contender", "origin"]).rename("loss").reset_index()
    with dataset.store.write() as transaction:
        transaction.insert("live_losses", table)
