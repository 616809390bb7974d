"""Keeping models sound between full runs: the response to drift, and the nightly refits."""

import time
from functools import partial

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drift.watch import close_incidents, open_incidents
from cyclecast.assets.forecasts.issue import issue_forecasts
from cyclecast.assets.graph import builds
from cyclecast.assets.hashing import digest
from cyclecast.assets.promotion.champions import challenger_alias, current_champion
from cyclecast.assets.promotion.chosen import Chosen
from cyclecast.assets.promotion.contest import judge_shadows
from cyclecast.assets.promotion.retention import prune_versions
from cyclecast.assets.storage import results
from cyclecast.assets.storage.registry import Version
from cyclecast.assets.training.versions import Update, refresh, register_update
from cyclecast.models.errors import TrainingError, UserError
from cyclecast.models.forecaster import Forecaster


@builds("challengers")
def maintain(dataset: Dataset, refit: bool = True) -> str:
    """Answer any open incident, weigh the shadows, refit on new rows, and forecast afresh."""
    before = dataset.registry.aliases()
    respond_to_drift(dataset)
    judge_shadows(dataset)
    if refit:
        refit_all(dataset)
        prune_versions(dataset)
    if (aliases := dataset.registry.aliases()) != before:
        issue_forecasts(dataset)
    dataset.store.save(dataset.store.state(Chosen).model_copy(update={"rows": dataset.rows.stamp}))
    return digest(aliases)


def respond_to_drift(dataset: Dataset) -> None:
    """First the quick recalibration of the last layer, then a full retrain."""
    incidents = open_incidents(dataset)
    if incidents.empty:
        return
    has_last_layer = dataset.registry.load(current_champion(dataset)).has_last_layer
    for trigger in (
        ["drift_recalibration", "drift_retrain"] if has_last_layer else ["drift_retrain"]
    ):
        champion = current_champion(dataset)
        tags = {
            "trigger": trigger,
            "recipe": champion.recipe,
            "parent": str(champion.number),
        }
        tags["incident"] = incidents["detail"].iloc[-1]
        try:
            parent = dataset.registry.load(champion)
            fitter = parent.retrain if trigger == "drift_retrain" else parent.recalibrate
            update = register_update(dataset, parent, fitter, tags, after_break=True)
        except (TrainingError, UserError) as error:
            dataset.record("failed", f"The {trigger} of {champion} failed: {error}")
            continue
        if refresh(dataset, update, champion, after_break=True):
            issue_forecasts(dataset)  # the retrain that follows may take a while
    close_incidents(dataset, incidents)


def refit_all(dataset: Dataset) -> None:
    """The champion's model, then the challengers, stalest first, until the budget is spent."""
    deadline = time.monotonic() + dataset.settings.retrain_seconds
    champion = current_champion(dataset)
    if _trained_through(champion) >= str(dataset.rows.today):
        return
    newest: dict[str, Version] = {}
    for each in dataset.registry.versions():
        newest.setdefault(each.recipe, each)
    latest = newest[champion.recipe]
    turned_down_tonight = _trained_through(latest) >= str(dataset.rows.today)
    if not turned_down_tonight and (update := _refit(dataset, champion, deadline)):
        refresh(dataset, update, champion)

    trained = results.trained(dataset.store)
    rivals = [row for row in trained.itertuples() if row.model != champion.model]
    aliases = dataset.registry.aliases()
    for row in sorted(rivals, key=lambda row: _trained_through(newest.get(row.recipe))):
        alias, version = challenger_alias(row.model), newest.get(row.recipe)
        if time.monotonic() > deadline:
            dataset.say(f"The budget of {dataset.settings.retrain_seconds:g} s is spent")
            break
        if _trained_through(version) >= str(dataset.rows.today) or (
            row.model == "naive" and alias in aliases
        ):
            continue
        if update := _refit(dataset, version, deadline, row.run_id, row.recipe):
            dataset.registry.set_alias(alias, update.version.number)


def _refit(
    dataset: Dataset, version: Version | None, deadline: float, run_id: str = "", recipe: str = ""
) -> Update | None:
    """Refit a version or, for a model that has none yet, the candidate in `run_id`.

    Each night starts from the last full fit. Starting from the night before would add up to
    hundreds of epochs on nearly the same rows.
    """
    registry, rival = dataset.registry, None
    tags = {"trigger": "nightly", "recipe": version.recipe if version else recipe}
    try:
        parent: Forecaster
        if version:
            existing = {str(each.number): each for each in registry.versions()}
            start = existing.get(version.tags.get("warm_start", ""), version)
            parent, rival = registry.load(start), registry.load(version)
            tags |= {"warm_start": str(start.number), "parent": str(version.number)}
        else:
            parent = dataset.tracking.load_weights(run_id)
            tags["candidate_run"] = run_id
        fitter = partial(parent.refit, deadline=deadline)
        return register_update(dataset, parent, fitter, tags, rival=rival)
    except (TrainingError, UserError) as error:
        dataset.record(
            "failed", f"The nightly refit of {version or 'a challenger'} failed: {error}"
        )
        return None


def _trained_through(version: Version | None) -> str:
    return version.trained_through if version else ""
