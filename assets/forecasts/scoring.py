"""Turns matured forecasts into the losses that decide promotion and rollback."""

import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.promotion.champions import ChampionHistory
from cyclecast.assets.storage import ledger
from cyclecast.assets.storage.store import State
from cyclecast.models.targets.target import Target


class Scored(State):
    key = "live_losses"
    load: int | None = None  # the last whose rows the losses know of


def score_matured(dataset: Dataset, target: Target) -> None:
    """Where a late or corrected row changes an outcome, the losses that still count are redone."""
    store = dataset.store
    before, load = store.state(Scored).load, ledger.last_load(store)
    if before not in (None, load) and (changed := ledger.first_origin_changed(store, before)):
        history = store.state(ChampionHistory)
        counted = [each for each in (history.contest_since, history.probation_since) if each]
        with store.write() as transaction:
            start = max(changed, min(counted, default=changed))
            transaction.delete(["live_losses"], "origin >= $start", start=start)
    rows = ledger.unscored(store, dataset.rows.today)
    blocks = {name: target.forecasts_from(own) for name, own in rows.groupby("contender")}
    losses = {
        contender: target.origin_losses(target.by_origin(block))
        for contender, block in blocks.items()
        if len(block.origins)
    }
    if losses or before != load:
        with store.write() as transaction:
            if losses:
                table = pd.concat(losses, names=["contender", "origin"]).rename("loss")
                transaction.insert("live_losses", table.reset_index())
            transaction.save(Scored(load=load))
