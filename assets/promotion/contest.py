"""Promotion and rollback on the evidence of the ledger, and by hand."""

import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.forecasts.origins import overlapping_nights
from cyclecast.assets.promotion import evidence
from cyclecast.assets.promotion.succession import (
    PINNED,
    PREVIOUS,
    current_champion,
    is_pinned,
    load_succession,
    make_champion,
    previous_champion,
    shadows,
)
from cyclecast.assets.storage import ledger
from cyclecast.assets.storage.registry import Version
from cyclecast.models.errors import UserError

PROBATION_DATES = 60


def judge_shadows(dataset: Dataset) -> None:
    """Roll back a champion that does worse than the one before it, or promote a better model.

    Every loss comes from a forecast made before its outcome, so neither side has seen those dates.
    """
    state, rivals = load_succession(dataset), shadows(dataset)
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


def promote(dataset: Dataset, number: int) -> Version:
    version = dataset.registry.version(number)
    if current_champion(dataset).number != number:
        make_champion(dataset, version, "promoted", "promoted by hand")
    return version


def roll_back(dataset: Dataset) -> Version:
    """During a probation, to the version that was replaced then, whatever refreshes came since."""
    champion, earlier = current_champion(dataset), load_succession(dataset).champions[:-1]
    on_watch = dataset.registry.aliases().get(PREVIOUS)
    previous = previous_champion(dataset, [*earlier, on_watch] if on_watch else earlier)
    if previous is None:
        raise UserError(f"There was no champion before {champion}, so there is no way back.")
    make_champion(dataset, previous, "rolled_back", f"rolled back by hand from {champion}")
    return previous


def pin(dataset: Dataset, number: int | None = None) -> Version:
    """Hold the champion, or this version, against every automatic change."""
    version = current_champion(dataset) if number is None else promote(dataset, number)
    dataset.registry.set_alias(PINNED, version.number)
    dataset.record("pinned", f"The champion is pinned to {version}.", version.number)
    return version


def unpin(dataset: Dataset) -> None:
    if is_pinned(dataset):
        dataset.registry.set_alias(PINNED, None)
        dataset.record("unpinned", "The champion may be replaced automatically again.")


def _gains(dataset: Dataset, contender: str, since: object) -> pd.Series:
    """The live loss less the contender's, at each origin where both are known."""
    losses = ledger.losses(dataset.database, dataset.name, pd.Timestamp(since or dataset.today))
    losses = losses.reindex(columns=["live", contender])
    return (losses["live"] - losses[contender]).dropna()
