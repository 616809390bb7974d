"""What the last full run chose from, and so whether a night's refits are still enough."""

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.storage.registry import CHAMPION
from cyclecast.assets.storage.store import Event, State


class Chosen(State):
    key = "champion"
    candidates: str = ""  # a hash of them
    settings: str = ""  # a hash of those in cyclecast.toml, or blank once a full run is asked for
    rows: str = ""  # the stamp of the last that a full run or a night's upkeep dealt with
    outdated: str = ""  # the last reason for asking


def needs_full_run(dataset: Dataset) -> bool:
    edited = dataset.store.state(Chosen).settings != dataset.saved_settings.shaping()
    return edited or CHAMPION not in dataset.registry.aliases()


def ask_for_full_run(dataset: Dataset, reason: str) -> None:
    """Once for each reason, since a pinned champion outlasts the run."""
    if dataset.store.state(Chosen).outdated != reason:
        event = Event(dataset.rows.today, "outdated", f"{reason} The next night makes a full run.")
        with dataset.recording(event) as transaction:
            transaction.save(Chosen(outdated=reason))
