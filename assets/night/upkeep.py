"""Keeping models sound between full runs: the response to drift, and the nightly refits."""

import time
from contextlib import suppress
from functools import partial

from cyclecast.assets.containment import contained
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drift.watch import close_incidents, open_incidents
from cyclecast.assets.forecasts.issue import issue_forecasts
from cyclecast.assets.forecasts.latest import Issued
from cyclecast.assets.graph import builds
from cyclecast.assets.hashing import digest
from cyclecast.assets.night.plan import can_learn
from cyclecast.assets.promotion.champions import challenger_alias, current_champion
from cyclecast.assets.promotion.chosen import Chosen
from cyclecast.assets.promotion.contest import is_resting, judge_shadows
from cyclecast.assets.storage import results
from cyclecast.assets.storage.registry import Version
from cyclecast.assets.training.versions import Update, refresh, register_update, shadow
from cyclecast.models.errors import TrainingError, UserError


@builds("challengers")
def maintain(dataset: Dataset, refit: bool = True) -> str:
    """Answer any open incident, weigh the shadows, refit on new rows, and forecast afresh."""
    before = dataset.registry.aliases()
    if can_learn(dataset):
        dataset.tracking.close_abandoned_runs()
        respond_to_drift(dataset)
        judge_shadows(dataset)
        _issue_if_replaced(dataset)
        if refit:
            refit_all(dataset)
    if (aliases := dataset.registry.aliases()) != before:
        issue_forecasts(dataset)
    dataset.store.save(dataset.store.state(Chosen).model_copy(update={"rows": dataset.rows.stamp}))
    return digest(aliases)


def respond_to_drift(dataset: Dataset) -> None:
    """First the quick recalibration of the last layer, then a full retrain."""
    incidents = open_incidents(dataset)
    if incidents.empty:
        return
    for incident in incidents.itertuples():
        day = dataset.rows.profile.timeline.spelled(incident.ts)
        dataset.say(f"Answering the break of {day}. {incident.detail}")
    has_last_layer = dataset.registry.load(current_champion(dataset)).has_last_layer
    for trigger in (
        ["drift_recalibration", "drift_retrain"] if has_last_layer else ["drift_retrain"]
    ):
        champion = current_champion(dataset)
        tags = {"trigger": trigger, "recipe": champion.recipe, "parent": str(champion.number)}
        tags["incident"] = incidents["detail"].iloc[-1]
        try:
            with contained():
                parent = dataset.registry.load(champion)
                fitter = parent.retrain if trigger == "drift_retrain" else parent.recalibrate
                update = register_update(dataset, parent, fitter, tags, after_break=True)
        except TrainingError as error:
            dataset.record("failed", f"The {trigger} of {champion} failed: {error}")
            continue
        refresh(dataset, update, champion, after_break=True)
        _issue_if_replaced(dataset)
    close_incidents(dataset, incidents)


def refit_all(dataset: Dataset) -> None:
    """The champion's model, then the challengers, stalest first, until the budget is spent."""
    deadline, today = time.monotonic() + dataset.settings.retrain_seconds, str(dataset.rows.today)
    champion, failures = current_champion(dataset), dict[str, str]()
    if champion.trained_through >= today:
        return
    newest: dict[str, Version] = {}
    for each in dataset.registry.versions():
        newest.setdefault(each.recipe, each)
    if newest[champion.recipe].trained_through < today:  # or one was turned down tonight
        try:
            refresh(dataset, _refit(dataset, champion, deadline), champion)
        except TrainingError as error:
            failures[champion.model] = str(error)
        _issue_if_replaced(dataset)

    rivals = [
        row for row in results.trained(dataset.store).itertuples() if row.model != champion.model
    ]
    aliases = dataset.registry.aliases()
    for row in sorted(rivals, key=lambda row: _trained_through(newest.get(row.recipe))):
        alias, version = challenger_alias(row.model), newest.get(row.recipe)
        if time.monotonic() > deadline:
            dataset.say(f"The budget of {dataset.settings.retrain_seconds:g} s is spent")
            break
        if _trained_through(version) >= today or (row.model == "naive" and alias in aliases):
            continue
        if version and alias in aliases and is_resting(dataset, version, len(rivals)):
            continue
        try:
            update = _refit(dataset, version, deadline, row.run_id, row.recipe)
            shadow(dataset, update)
        except TrainingError as error:
            failures[row.model] = str(error)
    texts = (f"The nightly refit of {model} failed: {error}" for model, error in failures.items())
    dataset.health.report("refits", "failed", " ".join(texts), failures)


def _issue_if_replaced(dataset: Dataset) -> None:
    """At once, since the fits that follow may take a while."""
    if current_champion(dataset).run_id != dataset.store.state(Issued).run_id:
        issue_forecasts(dataset, in_shadow=False)


@contained()
def _refit(
    dataset: Dataset, version: Version | None, deadline: float, run_id: str = "", recipe: str = ""
) -> Update:
    """Refit a version or, for a model that has none that loads, the candidate in `run_id`.

    Each night starts from the last full fit. Starting from the night before would add up to
    hundreds of epochs on nearly the same rows.
    """
    registry, parent, rival = dataset.registry, None, None
    tags = {"trigger": "nightly", "recipe": version.recipe if version else recipe}
    if version:
        existing = {str(each.number): each for each in registry.versions()}
        for start in (existing.get(version.tags.get("warm_start", ""), version), version):
            with suppress(UserError):
                rival, parent = registry.load(version), registry.load(start)
                tags |= {"warm_start": str(start.number), "parent": str(version.number)}
                break
    if parent is None:
        parent, tags["candidate_run"] = dataset.tracking.load_weights(run_id), run_id
    return register_update(
        dataset, parent, partial(parent.refit, deadline=deadline), tags, rival=rival
    )


def _trained_through(version: Version | None) -> str:
    return version.trained_through if version else ""
