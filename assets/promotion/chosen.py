"""What the last full run chose from, and so whether a night's refits are still enough."""

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.storage.registry import CHAMPION, Version
from cyclecast.assets.storage.store import State
from cyclecast.models.errors import UserError

MOST_FULL_RUNS = 3  # on the same rows, should a model come out of each one outdated


class Chosen(State):
    key = "champion"
    candidates: str = ""  # a hash of them
    settings: str = ""  # a hash of those in cyclecast.toml
    rows: str = ""  # the stamp of the last that a full run or a night's upkeep dealt with
    outdated: dict[str, str] = {}  # by topic, the reasons for which a full run was asked
    asked: bool = False  # and it is still to come
    asked_on: list[str] = []  # the stamps of the rows, the last few times
    held_off: bool = False  # a pin kept the best candidate from going live


def needs_full_run(dataset: Dataset) -> bool:
    if CHAMPION not in dataset.registry.aliases():
        return True
    chosen = dataset.store.state(Chosen)
    return chosen.asked or chosen.settings != dataset.saved_settings.shaping()


def why_outdated(dataset: Dataset, champion: Version) -> str:
    """Why it must be trained anew, or nothing. It runs the model, once for each version."""
    try:
        seen = dataset.registry.load(champion).card.trained_through
    except UserError as error:
        return str(error)
    if reason := dataset.registry.why_outdated(champion):
        return f"{str(champion).capitalize()} is outdated: {reason}."
    if seen and seen > dataset.rows.today:
        return f"The rows now end before the last that {champion} has seen."
    return ""


def check_champion(dataset: Dataset, champion: Version) -> None:
    report_outdated(dataset, "outdated", why_outdated(dataset, champion))


def report_outdated(dataset: Dataset, topic: str, reason: str) -> None:
    """A full run is asked for once for each reason, since a pinned champion outlasts it."""
    chosen = dataset.store.state(Chosen)
    if chosen.outdated.get(topic, "") != reason:
        stamp = dataset.rows.stamp
        if not reason or chosen.asked_on.count(stamp) < MOST_FULL_RUNS:
            chosen.outdated[topic] = reason
            if reason:
                chosen.asked, chosen.asked_on = True, [*chosen.asked_on[-MOST_FULL_RUNS:], stamp]
            dataset.store.save(chosen)
    dataset.health.report(topic, "outdated", reason)
