"""Who is champion, who was before, and the one way to change that.

MLflow's `champion` alias is the truth. The store remembers where it pointed, and so notices when
someone moves it by hand.
"""

from datetime import datetime

from pydantic import BaseModel

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.storage import journal
from cyclecast.assets.storage.registry import CHAMPION, Version
from cyclecast.models.errors import UserError

PREVIOUS, PINNED, CHALLENGER = "previous", "pinned", "challenger-"


class Succession(BaseModel):
    champions: list[int] = []  # oldest first; a rollback takes the last ones off
    contest_since: datetime | None = None  # challengers' evidence counts from this origin
    probation_since: datetime | None = None  # `previous` has shadowed from this origin


def load_succession(dataset: Dataset) -> Succession:
    return Succession.model_validate(dataset.state("succession") or {})


def find_champion(dataset: Dataset) -> Version | None:
    """The champion, after taking note of an alias that was moved or removed in MLflow."""
    registry = dataset.registry
    number, known = registry.aliases().get(CHAMPION), load_succession(dataset).champions
    if known and number == known[-1]:
        return registry.version(number)
    if number is not None:
        moved = registry.version(number)
        try:
            begun = dataset.state("crowning") or [None]
            by_hand = ["promoted", "the champion alias was moved in MLflow"]
            make_champion(dataset, moved, *(begun[1:] if begun[0] == number else by_hand))
            return moved
        except UserError as error:
            dataset.record("failed", f"The champion alias was moved in MLflow, but {error}")
    fallback = previous_champion(dataset, known)
    if fallback:
        make_champion(
            dataset, fallback, "rolled_back", "the champion alias pointed at nothing usable"
        )
    elif known:  # the registered model was deleted, and its numbers will start again
        dataset.set_state("succession", None)
    return fallback


def current_champion(dataset: Dataset) -> Version:
    champion = find_champion(dataset)
    if champion is None:
        raise UserError(f"{dataset.name} has no champion yet. Run `cyclecast run {dataset.name}`.")
    return champion


def previous_champion(dataset: Dataset, champions: list[int]) -> Version | None:
    """The last of these that still exists."""
    existing = (
        {version.number: version for version in dataset.registry.versions()} if champions else {}
    )
    return next((existing[number] for number in reversed(champions) if number in existing), None)


def shadows(dataset: Dataset) -> list[tuple[str, Version]]:
    """The versions that forecast beside the champion, and their roles in the ledger."""
    aliased = {
        alias: dataset.registry.version(n) for alias, n in dataset.registry.aliases().items()
    }
    task = aliased[CHAMPION].tags.get("task")  # fewer steps would be an easier test
    return [
        (PREVIOUS if alias == PREVIOUS else "challenger", version)
        for alias, version in sorted(aliased.items())
        if (alias == PREVIOUS or alias.startswith(CHALLENGER)) and version.tags.get("task") == task
    ]


def challenger_alias(model: str) -> str:
    return CHALLENGER + "".join(char if char.isalnum() else "_" for char in model)


def is_pinned(dataset: Dataset) -> bool:
    return PINNED in dataset.registry.aliases()


def make_champion(
    dataset: Dataset, version: Version, kind: str, reason: str, probation: bool = True
) -> None:
    """Make `version` the champion. `kind` is "promoted", "refreshed" or "rolled_back".

    The version that it replaces then shadows it for a while, so that a bad change can be undone.
    """
    registry, state = dataset.registry, load_succession(dataset)
    registry.load(version)  # the alias never moves to files that cannot be read back
    aliases = registry.aliases()
    replaced = previous_champion(dataset, [n for n in state.champions if n != version.number])
    if kind == "rolled_back" and version.number in state.champions:
        del state.champions[state.champions.index(version.number) :]
    state.champions = [n for n in state.champions if n != version.number] + [version.number]
    if kind != "refreshed":
        state.contest_since = dataset.today
    if kind != "refreshed" or PREVIOUS not in aliases:  # a refresh leaves a probation running
        watched = replaced.number if replaced and probation and kind != "rolled_back" else None
        state.probation_since = dataset.today if watched else None
        if watched or PREVIOUS in aliases:
            registry.set_alias(PREVIOUS, watched)
    if challenger_alias(version.model) in aliases:
        registry.set_alias(challenger_alias(version.model), None)
    registry.tag(version.number, "decision", f"{kind} on {dataset.today:%Y-%m-%d}: {reason}")
    # MLflow and the store share no transaction. If killed between them, the next run finishes this.
    dataset.set_state("crowning", [version.number, kind, reason, probation])
    registry.set_alias(CHAMPION, version.number)
    if PINNED in aliases:
        registry.set_alias(PINNED, version.number)
    detail = f"{str(version).capitalize()} is the champion: {reason.rstrip('.')}."
    with dataset.recording(
        journal.Event(dataset.today, kind, detail, version.number)
    ) as connection:
        journal.set_state(connection, dataset.name, "succession", state.model_dump(mode="json"))
        journal.set_state(connection, dataset.name, "crowning", None)


def turn_down(dataset: Dataset, version: Version, reason: str) -> None:
    dataset.registry.tag(
        version.number, "decision", f"rejected on {dataset.today:%Y-%m-%d}: {reason}"
    )
    detail = f"{str(version).capitalize()} does not go live: {reason}."
    dataset.record("rejected", detail, version.number)
