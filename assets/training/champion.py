"""After a full run: refit the best candidate on recent rows, and decide whether it goes live."""

import pandas as pd

from cyclecast.assets.dataset import Dataset, digest
from cyclecast.assets.promotion import succession
from cyclecast.assets.storage import journal, results
from cyclecast.assets.storage.registry import Version
from cyclecast.assets.training.outdated import configured
from cyclecast.assets.training.versions import refresh, register_update, task_key
from cyclecast.models.data.design import Design
from cyclecast.models.errors import UserError


def choose_champion(dataset: Dataset) -> Version:
    listed = results.candidates(dataset.database, dataset.name)
    trained = listed.dropna(subset="selection_loss")
    if trained.empty:
        raise UserError("No candidate was trained. Materialise `candidates` first.")
    best, champion = trained.iloc[0], succession.find_champion(dataset)
    pinned = succession.is_pinned(dataset)
    source = digest(best["run_id"], sorted(listed["recipe"]), dataset.fingerprint, pinned)
    if champion is None or dataset.state("champion") != source:
        _put_forward(dataset, listed, champion, pinned)
    done = {
        "champion": source,
        "configured": configured(dataset),
        "maintained": dataset.rows_stamp(),
    }
    with dataset.database.write() as connection:
        for key, value in done.items():
            journal.set_state(connection, dataset.name, key, value)
    return succession.current_champion(dataset)


def _put_forward(
    dataset: Dataset, listed: pd.DataFrame, champion: Version | None, pinned: bool
) -> None:
    """`listed` are the candidates, best first."""
    best, trained = listed.iloc[0], listed["selection_loss"].count()
    parent = dataset.tracking.load_weights(best["run_id"])
    unfit = _why_unfit(dataset, champion, listed, parent.design) if champion else ""
    rival = None if unfit or not champion else dataset.registry.load(champion)
    tags = {"trigger": "run", "recipe": best["recipe"], "candidate_run": best["run_id"]}
    update = register_update(dataset, parent, parent.refit, tags, rival=rival)
    version = update.version
    _dismiss_challengers(dataset, set() if unfit else set(listed["recipe"]))
    if champion and pinned:
        succession.turn_down(dataset, version, "the champion is pinned")
    elif unfit or not champion:
        dataset.set_state("monitor", None)  # what was normal for the old task says little now
        reason = f"best of {trained} candidates on validation{unfit and ', and '}{unfit}"
        succession.make_champion(dataset, version, "promoted", reason, probation=False)
    elif version.model == champion.model:
        refresh(dataset, update, champion)
    else:
        dataset.registry.set_alias(succession.challenger_alias(version.model), version.number)
        reason = (
            f"it was best on validation, and shadows {champion} until new dates show it better. "
            f"`cyclecast promote {dataset.name} {version.number}` puts it live now"
        )
        succession.turn_down(dataset, version, reason)


def _why_unfit(dataset: Dataset, champion: Version, listed: pd.DataFrame, design: Design) -> str:
    """Why the champion cannot defend its place, or nothing if it can."""
    if champion.tags.get("recipe") not in set(listed["recipe"]):
        return f"the settings of {champion} are no longer among them"
    if champion.tags.get("task") != task_key(design):
        return f"{champion} was built for other series or steps"
    try:
        seen = dataset.registry.load(champion).card.trained_through
    except UserError:
        return f"{champion} cannot be loaded"
    return f"{champion} saw rows that are gone" if seen and seen > dataset.today else ""


def _dismiss_challengers(dataset: Dataset, recipes: set[str]) -> None:
    """All but those with one of these recipes."""
    registry = dataset.registry
    for alias, number in registry.aliases().items():
        listed = registry.version(number).tags.get("recipe") in recipes
        if alias.startswith(succession.CHALLENGER) and not listed:
            registry.set_alias(alias, None)
