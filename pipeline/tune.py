"""`cyclecast tune`: a search of one model's settings, as nested MLflow runs."""

import time

import pandas as pd

from cyclecast.assets import config
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.storage.tracking import Tracking
from cyclecast.assets.training.candidates import model_references
from cyclecast.assets.training.cluster import workers_for
from cyclecast.models.errors import TrainingError, UserError
from cyclecast.models.evaluation.tuning import Trial, search, search_space
from cyclecast.models.registry import model_name
from cyclecast.models.targets.kinds import plan


def run_tuning(
    dataset: Dataset, model: str | None, trials: int, seconds: float, write: bool
) -> pd.DataFrame:
    reference = _reference(dataset, model)
    name, settings = model_name(reference), dataset.settings
    space = search_space(reference, dataset.rows.profile.kind)
    if not space:
        raise UserError(f"{name} has no settings to search. Name another with --model.")
    if trials < 1 or seconds <= 0:
        raise UserError("The numbers of trials and seconds must be positive.")
    design, split = plan(dataset.rows.panel, settings)
    given = settings.model.get(name, {})
    tracking, done, deadline = dataset.tracking, [], time.monotonic() + seconds
    inputs, tags = dataset.rows.inputs(design), {"stage": "tuning", "model": name}
    with tracking.run(f"tune {name}", tags) as parent, workers_for(settings) as workers:
        for trial in search(reference, inputs, split, settings.seed, given, trials, workers):
            done.append(trial)
            _log(tracking, parent, name, trial)
            outcome = f"failed: {trial.error}" if trial.error else f"has loss {trial.loss:.5g}"
            dataset.say(f"Trial {trial.number} of {name} {outcome}")
            if time.monotonic() > deadline:
                break
        finished = [trial for trial in done if not trial.error]
        if not finished:
            raise TrainingError(f"Every trial of {name} failed. The first: {done[0].error}")
        best = min(finished, key=lambda trial: trial.loss)
        params = {"seed": settings.seed, "data_fingerprint": dataset.rows.fingerprint}
        params |= {"trials": len(done), "best_trial": best.number} | best.changes
        tracking.log(parent, params, {"valid": best.scores})
    dataset.say(f"Trial {best.number} is the best of {len(done)} on validation.")
    if write:
        config.save_model_settings(dataset.project, dataset.name, name, best.changes, space)
        dataset.say(f"Its settings are now those of model.{name} in cyclecast.toml.")
    rows = [
        {"trial": trial.number, "validation_loss": trial.loss, "seconds": trial.seconds}
        | {setting: trial.changes.get(setting) for setting in space}
        | {"error": trial.error}
        for trial in done
    ]
    return pd.DataFrame(rows).sort_values(["validation_loss", "trial"], ignore_index=True)


def _reference(dataset: Dataset, model: str | None) -> str:
    """The named model, or else the first of the dataset's `models`."""
    listed = {model_name(reference): reference for reference in model_references(dataset)}
    model = model or dataset.settings.models[0]
    return listed.get(model_name(model), model)


def _log(tracking: Tracking, parent: str, name: str, trial: Trial) -> None:
    tags = {"mlflow.parentRunId": parent, "stage": "trial", "model": name}
    tags |= {"error": trial.error} if trial.error else {}
    with tracking.run(f"{name} trial {trial.number}", tags) as run_id:
        scores = {"valid": trial.scores, "fit": {"seconds": trial.seconds}}
        tracking.log(run_id, trial.changes, scores, trial.history)
    if trial.error:
        tracking.client.set_terminated(run_id, "FAILED")
