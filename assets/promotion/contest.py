"""Promotion and rollback on the evidence of the ledger."""

import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.origins import overlapping_nights
from cyclecast.assets.promotion import evidence
from cyclecast.assets.promotion.champions import (
    PREVIOUS,
    ChampionHistory,
    current_champion,
    is_pinned,
    make_champion,
    shadows,
)
from cyclecast.assets.storage import ledger

PROBATION_DATES = 60


def judge_shadows(dataset: Dataset) -> None:
    """Roll back a champion that does worse than the one before it, or promote a better model.

    Every loss comes from a forecast made before its outcome, so neither side has seen those dates.
    """
    state, rivals = dataset.store.state(ChampionHistory), shadows(dataset)
    if not rivals or is_pinned(dataset):
        return
    design = dataset.registry.load(current_champion(dataset)).design
    overlap = overlapping_nights(design.horizon, design.timeline)
    challengers = [version for role, version in rivals if role != PREVIOUS]
    for role, version in rivals:
        if role == PREVIOUS:
            gains = _gains(dataset, PREVIOUS, state.probation_since)
            if worse := evidence.has_regressed(gains, overlap):
                make_champion(
                    dataset, version, "rolled_back", f"its successor did worse live. {worse.reason}"
                )
                return
            if len(gains) >= max(PROBATION_DATES, 12 * overlap):
                dataset.registry.set_alias(PREVIOUS, None)
    proven = []
    for version in challengers:
        gains = _gains(dataset, version.model, state.contest_since)
        if verdict := evidence.compare(gains, overlap, len(challengers)):
            proven.append((gains.mean(), version, verdict))
    if proven:
        _, version, verdict = max(proven, key=lambda each: each[0])
        make_champion(
            dataset, version, "promoted", f"an improvement shown in the shadow. {verdict.reason}"
        )


def _gains(dataset: Dataset, contender: str, since: object) -> pd.Series:
    """The live loss less the contender's, at each origin where both are known."""
    losses = ledger.losses(dataset.store, pd.Timestamp(since or dataset.rows.today))
    losses = losses.reindex(columns=["live", contender])
    return (losses["live"] - losses[contender]).dropna()
