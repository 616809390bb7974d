"""Who is champion, who was before, and the one way to change that.

MLflow's `champion` alias is the truth. The store remembers where it pointed, and so notices when
someone moves it by hand.
"""

from datetime import datetime

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.graph import record
from cyclecast.assets.storage.registry import CHAMPION, Version
from cyclecast.assets.storage.store import Event, State
from cyclecast.models.errors import UserError

PREVIOUS, PINNED, CHALLENGER = "previous", "pinned", "challenger-"


class ChampionHistory(State):
    key = "succession"
    champions: list[int] = []  # oldest first; a rollback takes the last ones off
    contest_since: datetime | None = None  # challengers' evidence counts from this origin
    probation_since: datetime | None = None  # `previous` has shadowed from this origin
    under_way: tuple[int, str, str, bool] | None = None  # the arguments of `make_champion`


def find_champion(dataset: Dataset) -> Version | None:
    number = dataset.registry.aliases().get(CHAMPION)
    return None if number is None else dataset.registry.version(number)


def current_champion(dataset: Dataset) -> Version:
    if champion := find_champion(dataset):
        return champion
    raise UserError(f"{dataset.name} has no champion yet. Run `cyclecast run {dataset.name}`.")


def follow_alias(dataset: Dataset) -> None:
    """Call with the dataset locked. Takes note of an alias that was moved or removed in MLflow."""
    history, number = dataset.store.state(ChampionHistory), dataset.registry.aliases().get(CHAMPION)
    if number is not None:
        by_hand = number, "promoted", "the champion alias was moved in MLflow", True
        begun = history.under_way
        try:
            version = dataset.registry.version(number)
            if history.champions[-1:] == [number]:
                return record(dataset, ["champion"], version.run_id)
            return make_champion(
                dataset, version, *(begun if begun and begun[0] == number else by_hand)[1:]
            )
        except UserError as error:
            dataset.record("failed", f"The champion alias was moved in MLflow, in vain: {error}")
    if fallback := last_existing(dataset, history.champions):
        make_champion(
            dataset, fallback, "rolled_back", "the champion alias pointed at nothing usable"
        )
    elif number is not None:
        dataset.registry.set_alias(CHAMPION, None)
    if not fallback and history.champions:
        # The registered model was deleted, and its numbers will start again.
        lost = Event(dataset.rows.today, "outdated", "MLflow no longer has any past champion.")
        with dataset.recording(lost) as transaction:
            transaction.save(ChampionHistory())


def last_existing(dataset: Dataset, numbers: list[int]) -> Version | None:
    existing = {each.number: each for each in dataset.registry.versions()} if numbers else {}
    return next((existing[number] for number in reversed(numbers) if number in existing), None)


def shadows(dataset: Dataset) -> list[tuple[str, Version]]:
    """The versions that forecast beside the champion, and their roles in the ledger."""
    task = current_champion(dataset).tags.get("task")  # fewer steps would be an easier test
    return [
        (PREVIOUS if alias == PREVIOUS else "challenger", version)
        for alias, version in sorted(dataset.registry.aliased().items())
        if (alias == PREVIOUS or alias.startswith(CHALLENGER)) and version.tags.get("task") == task
    ]


def challenger_alias(model: str) -> str:
    return CHALLENGER + "".join(char if char.isalnum() else "_" for char in model)


def is_pinned(dataset: Dataset) -> bool:
    return PINNED in dataset.registry.aliases()


def make_champion(
    dataset: Dataset, version: Version, kind: str, reason: str, probation: bool = True
) -> None:
    """`kind` is "promoted", "refreshed" or "rolled_back".

    The version that it replaces then shadows it for a while, so that a bad change can be undone.
    """
    registry, today = dataset.registry, dataset.rows.today
    loaded = registry.load(version)  # the alias never moves to files that cannot be read back
    history, aliases = dataset.store.state(ChampionHistory), registry.aliases()
    # MLflow and the store share no transaction. If killed between them, the next run finishes this.
    under_way = version.number, kind, reason, probation
    dataset.store.save(history.model_copy(update={"under_way": under_way}))
    replaced = last_existing(dataset, [n for n in history.champions if n != version.number])
    if kind == "rolled_back" and version.number in history.champions:
        del history.champions[history.champions.index(version.number) :]
    history.champions = [n for n in history.champions if n != version.number] + [version.number]
    history.under_way = None
    if kind != "refreshed":
        history.contest_since = today
    if kind != "refreshed" or PREVIOUS not in aliases:  # a refresh leaves a probation running
        watched = replaced.number if replaced and probation and kind != "rolled_back" else None
        history.probation_since = today if watched else None
        if watched or PREVIOUS in aliases:
            registry.set_alias(PREVIOUS, watched)
    if challenger_alias(version.model) in aliases:
        registry.set_alias(challenger_alias(version.model), None)
    date = loaded.design.timeline.local_moment(today)
    registry.decide(version.number, f"{kind} on {date:%Y-%m-%d}: {reason}")
    registry.set_alias(CHAMPION, version.number)
    if PINNED in aliases:
        registry.set_alias(PINNED, version.number)
    detail = f"{str(version).capitalize()} is the champion: {reason.rstrip('.')}."
    with dataset.recording(Event(today, kind, detail, version.number)) as transaction:
        transaction.save(history)
    record(dataset, ["champion"], version.run_id)


def reject(dataset: Dataset, version: Version, reason: str, word: str = "rejected") -> None:
    dataset.registry.decide(version.number, f"{word} on {dataset.rows.date}: {reason}")
    dataset.tracking.tag(version.run_id, {"standing": "rejected"})
    detail = f"{str(version).capitalize()} does not go live: {reason}."
    dataset.record("rejected", detail, version.number)
