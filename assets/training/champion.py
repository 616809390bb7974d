"""After a full run: refit the best candidate on recent rows, and decide whether it goes live."""

import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drift.watch import Watched
from cyclecast.assets.graph import Builds
from cyclecast.assets.hashing import digest
from cyclecast.assets.promotion import champions
from cyclecast.assets.promotion.chosen import Chosen
from cyclecast.assets.storage import results
from cyclecast.assets.storage.registry import Version
from cyclecast.assets.training.versions import refresh, register_update, task_key
from cyclecast.models.data.design import Design
from cyclecast.models.errors import UserError


def choose_champion(dataset: Dataset) -> None:
    builds, chosen = Builds(dataset), dataset.store.state(Chosen)
    builds.require_needs("champion")
    listed, champion = results.candidates(dataset.store), champions.find_champion(dataset)
    pinned = champions.is_pinned(dataset)
    source = digest(listed["run_id"].iloc[0], sorted(listed["recipe"]), pinned)
    if champion is None or chosen.candidates != source:
        _put_forward(dataset, listed, champion, pinned)
    chosen.candidates, chosen.rows = source, dataset.rows.stamp
    if builds.is_current("clean"):  # or an edit of how the rows are read is still to come
        chosen.settings = dataset.saved_settings.shaping()
    dataset.store.save(chosen)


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
        champions.reject(dataset, version, "the champion is pinned")
    elif unfit or not champion:
        dataset.store.save(Watched())  # what was normal for the old task says little now
        reason = f"best of {trained} candidates on validation" + (f", and {unfit}" if unfit else "")
        champions.make_champion(dataset, version, "promoted", reason, probation=False)
    elif version.model == champion.model:
        refresh(dataset, update, champion)
    else:
        dataset.registry.set_alias(champions.challenger_alias(version.model), version.number)
        reason = (
            f"it was best on validation, and shadows {champion} until new dates show it better. "
            f"`cyclecast promote {dataset.name} {version.number}` puts it live now"
        )
        champions.reject(dataset, version, reason)


def _why_unfit(dataset: Dataset, champion: Version, listed: pd.DataFrame, design: Design) -> str:
    """Why the champion cannot defend its place, or nothing if it can."""
    if champion.recipe not in set(listed["recipe"]):
        return f"the settings of {champion} are no longer among them"
    if champion.tags.get("task") != task_key(design):
        return f"{champion} was built for other series or steps"
    try:
        seen = dataset.registry.load(champion).card.trained_through
    except UserError:
        return f"{champion} cannot be loaded"
    return f"{champion} saw rows that are gone" if seen and seen > dataset.rows.today else ""


def _dismiss_challengers(dataset: Dataset, recipes: set[str]) -> None:
    """All but those with one of these recipes."""
    registry = dataset.registry
    for alias, number in registry.aliases().items():
        if (
            alias.startswith(champions.CHALLENGER)
            and registry.version(number).recipe not in recipes
        ):
            registry.set_alias(alias, None)
