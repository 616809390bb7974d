"""Promotion, rollback and pins that a person asks for."""

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.promotion.champions import (
    PINNED,
    PREVIOUS,
    ChampionHistory,
    current_champion,
    is_pinned,
    last_existing,
    make_champion,
)
from cyclecast.assets.promotion.chosen import Chosen
from cyclecast.assets.storage.registry import Version
from cyclecast.models.errors import UserError


def promote(dataset: Dataset, number: int) -> Version:
    version = dataset.registry.version(number)
    if current_champion(dataset).number != number:
        make_champion(dataset, version, "promoted", "promoted by hand")
    return version


def roll_back(dataset: Dataset) -> None:
    """During a probation, to the version that was replaced then, whatever refreshes came since."""
    champion, earlier = (
        current_champion(dataset),
        dataset.store.state(ChampionHistory).champions[:-1],
    )
    on_watch = dataset.registry.aliases().get(PREVIOUS)
    previous = last_existing(dataset, [*earlier, on_watch] if on_watch else earlier)
    if previous is None:
        raise UserError(f"There was no champion before {champion}, so there is no way back.")
    make_champion(dataset, previous, "rolled_back", f"rolled back by hand from {champion}")


def pin(dataset: Dataset, number: int | None = None) -> None:
    """Hold the champion, or this version, against every automatic change."""
    version = current_champion(dataset) if number is None else promote(dataset, number)
    dataset.registry.set_alias(PINNED, version.number)
    dataset.record("pinned", f"The champion is pinned to {version}.", version.number)


def unpin(dataset: Dataset) -> None:
    """If the pin has held off a full run's choice, the next night makes one again."""
    if is_pinned(dataset):
        dataset.registry.set_alias(PINNED, None)
        if (chosen := dataset.store.state(Chosen)).held_off:
            dataset.store.save(chosen.model_copy(update={"settings": "", "candidates": ""}))
        dataset.record("unpinned", "The champion may be replaced automatically again.")
