"""Brings a model up to date and registers it as a version."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.forecasts.calibration import latest_calibration
from cyclecast.assets.progress import progress_bar
from cyclecast.assets.promotion.champions import (
    challenger_alias,
    current_champion,
    is_pinned,
    make_champion,
    reject,
)
from cyclecast.assets.promotion.measure import PRETRAINED_CAVEAT
from cyclecast.assets.storage import results
from cyclecast.assets.storage.registry import Version
from cyclecast.assets.storage.store import Event
from cyclecast.assets.training.candidates import run_params
from cyclecast.assets.training.holdout import Holdout, task_key, weigh
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.intervals.calibration import Calibration
from cyclecast.models.targets.target import Scores
from cyclecast.models.training.loop import History

Fitter = Callable[..., tuple[Forecaster, History]]  # a parent's `refit`, or the like


@dataclass(frozen=True)
class Update:
    version: Version
    holdout: Holdout


def register_update(
    dataset: Dataset,
    parent: Forecaster,
    fitter: Fitter,
    tags: dict[str, str],
    *,
    rival: Forecaster | None = None,
    after_break: bool = False,
) -> Update:
    """Fit on all matured rows but a recent hold-out, on which `rival` was not fitted either.

    `tags` give at least the `trigger`, the `recipe`, and the `parent` or the `candidate_run`.
    """
    inputs, name, tracking = dataset.rows.inputs(parent.design), parent.name, dataset.tracking
    origins, held_out = parent.hold_out(inputs, rival, short=after_break)
    tags = tags | {
        "model": name,
        "task": task_key(parent.design),
        "data_fingerprint": dataset.rows.fingerprint,
    }
    title = f"{name} {tags['trigger']} {dataset.rows.date}"
    started = time.perf_counter()
    with tracking.run(title, tags | {"stage": "version"}) as run_id:
        with progress_bar(f"Updating {name}") as on_step:
            child, history = fitter(inputs, origins, on_step=on_step)
        costs = {"seconds": time.perf_counter() - started, "steps": history.steps}
        child.calibration = _inherited_calibration(dataset, parent, tags)
        scores = child.calibrate(inputs, held_out)
        tags["trained_through"] = str(child.card.trained_through)
        tags |= {"caveat": PRETRAINED_CAVEAT} if child.is_pretrained else {}
        holdout = weigh(dataset, child, held_out, scores, by_error=after_break)
        inherited = _candidate_scores(dataset, name) if tags["trigger"] == "run" else {}
        logged = {"holdout": holdout.metrics, "fit": costs} | inherited
        params = run_params(child, dataset.rows.fingerprint) | holdout.params
        params |= {key: tags[key] for key in ("trigger", "trained_through")}
        tracking.log(run_id, params, logged, history)
        tracking.tag(run_id, {"caveat": tags.get("caveat")})
        through = child.design.timeline.spelled(tags["trained_through"])
        about = (
            f"{name}, trained through {through} (trigger: {tags['trigger']})."
            f" It has {holdout}. {tags.get('caveat', '')}"
        )
        version = dataset.registry.register(run_id, child, tags, about)
    kind = "recalibrated" if tags["trigger"] == "drift_recalibration" else "retrained"
    detail = f"{kind.capitalize()} {name} as version {version.number} (trigger: {tags['trigger']})."
    with dataset.recording(Event(dataset.rows.today, kind, detail, version.number)) as transaction:
        results.add_metrics(transaction, name, "holdout", scores, version.number)
        results.add_metrics(transaction, name, "fit", costs, version.number)
    return Update(version, holdout)


def refresh(dataset: Dataset, update: Update, champion: Version, after_break: bool = False) -> None:
    """Put an update of the champion's own model live, if it is no worse on the held-out rows.

    After a break those are too few for a RankIC, so errors decide, and a probation follows.
    """
    version, holdout = update.version, update.holdout
    if is_pinned(dataset) or current_champion(dataset).number != champion.number:
        reject(dataset, version, "the champion is pinned, or was changed meanwhile")
    elif holdout.loss > holdout.rival_loss:
        reject(dataset, version, f"it has {holdout}")
    else:
        reason = f"a refresh, with {holdout}"
        make_champion(dataset, version, "refreshed", reason, probation=after_break)


def shadow(dataset: Dataset, update: Update) -> None:
    """Have an update of another model forecast beside the champion."""
    version = update.version
    dataset.registry.set_alias(challenger_alias(version.model), version.number)
    decision = f"made a challenger on {dataset.rows.date}, until new dates show it better"
    dataset.registry.decide(version.number, f"{decision}. It has {update.holdout}")


def _inherited_calibration(
    dataset: Dataset, parent: Forecaster, tags: dict[str, str]
) -> Calibration:
    """As the version before has adapted it or, for a first version, as its backtest has."""
    if "parent" not in tags:
        return latest_calibration(dataset, tags["candidate_run"], parent)
    before = dataset.registry.version(int(tags["parent"]))
    return latest_calibration(dataset, before.run_id, dataset.registry.load(before))


def _candidate_scores(dataset: Dataset, model: str) -> dict[str, Scores]:
    """The scores of the candidate that was refitted, so that versions compare in MLflow."""
    tables = {split: results.scores(dataset.store, split) for split in ("valid", "test")}
    return {
        f"candidate_{split}": table.loc[model].dropna().to_dict()
        for split, table in tables.items()
        if model in table.index
    }
