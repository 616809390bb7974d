"""Trains each candidate on the training split, as one MLflow run."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from importlib import metadata
from typing import Any

from cyclecast.assets import plots
from cyclecast.assets.containment import contained
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.features.patches import stored_plan
from cyclecast.assets.graph import builds
from cyclecast.assets.hashing import digest
from cyclecast.assets.progress import progress_bar
from cyclecast.assets.promotion.measure import PRETRAINED_CAVEAT, Measure
from cyclecast.assets.storage import results
from cyclecast.assets.storage.tracking import DESCRIPTION, FIT
from cyclecast.assets.training.cluster import workers_for
from cyclecast.models.data.design import Design
from cyclecast.models.data.recipe import BACKTEST_SETTINGS, Recipe
from cyclecast.models.data.split import Split
from cyclecast.models.errors import TrainingError, UserError
from cyclecast.models.evaluation.selection import validate
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.registry import (
    model_name,
    require_known_models,
)
from cyclecast.models.targets.target import Scores
from cyclecast.models.training.loop import History, OnStep
from cyclecast.models.training.workers import HERE, Workers
from cyclecast.models.windows.inputs import Inputs

# These change how a model is evaluated or where it runs, not which model it is.
NOT_IN_RECIPE = {"model", "device", "seed", "test_start", "benchmark", *BACKTEST_SETTINGS}

Trained = tuple[Forecaster, History, float, Scores]  # with the seconds, and validation's scores


@builds("candidates")
def train_candidates(dataset: Dataset) -> str:
    """Train those whose settings or rows changed. One that fails does not stop the others."""
    design, split = stored_plan(dataset)
    forecasters, unbuilt = _build_all(dataset, design)  # first, so a bad setting costs no training
    dataset.registry.claim()
    dataset.tracking.close_abandoned_runs()
    stored = results.candidates(dataset.store).set_index("model")
    runs: list[str] = []  # of the candidates that are up to date
    started: list[tuple[Forecaster, dict[str, Any], Callable[..., Trained]]] = []
    with workers_for(dataset.settings) as workers:
        # An ensemble comes last, so that it can copy those of them that are its members.
        for forecaster in sorted(forecasters, key=lambda each: bool(each.members)):
            card = forecaster.card.model_dump(mode="json")
            data = digest(dataset.rows.fingerprint, split, card, metadata.version("cyclecast"))
            row = {
                "model": forecaster.name,
                "recipe": recipe_key(dataset, forecaster),
                "data": data,
            }
            own = stored["run_id"][stored["error"].isna()].get(forecaster.name)
            run_id, job = _fitted_before(dataset, row, own)
            if job and run_id == own:
                runs.append(run_id)
                continue
            arguments = dataset.rows.inputs(design), forecaster, split
            if not job and forecaster.members:  # combined here, from members that the workers fit
                job = partial(_fit, *arguments, map(dataset.tracking.load_weights, runs), workers)
            started.append((forecaster, row, job or workers.submit(_fit, *arguments)))
        for forecaster, row, job in started:
            _record(dataset, forecaster, row, job)
            if "error" not in row:
                runs.append(row["run_id"])
    with dataset.store.write() as transaction:
        for name, error in unbuilt.items():  # its recipe stays, so its version may too
            blank = {"run_id": "", "data": "", "recipe": stored["recipe"].get(name, "")}
            results.put_candidate(transaction, blank | {"model": name, "error": error})
        results.keep_candidates(transaction, [*unbuilt, *(each.name for each in forecasters)])
    _report_failures(dataset)
    return digest(sorted(runs))


def fail_candidate(dataset: Dataset, model: str, error: str) -> None:
    """One that was trained, but failed later on. It cannot become the champion."""
    with dataset.store.write() as transaction:
        results.mark_failed(transaction, model, error)
    _report_failures(dataset)


def _report_failures(dataset: Dataset) -> None:
    listed = results.candidates(dataset.store)
    failed = listed.dropna(subset="error")
    if len(failed) == len(listed):
        raise UserError(failed["error"].iloc[0])
    texts = [f"Candidate {row.model} failed: {row.error}" for row in failed.itertuples()]
    dataset.health.report("candidates", "failed", " ".join(texts), texts)


def _fitted_before(
    dataset: Dataset, row: dict[str, Any], own: str | None
) -> tuple[str, Callable[..., Trained] | None]:
    """The run of an equal fit, the dataset's `own` if it can be, and a job that gives that fit."""
    found = dataset.tracking.fitted_runs(digest(row["recipe"], row["data"]))
    for run in sorted(found, key=lambda run: run.info.run_id != own):
        with suppress(TrainingError), contained():  # its files may be gone
            forecaster, logged = dataset.tracking.load_weights(run.info.run_id), run.data.metrics
            if not forecaster.why_outdated():
                valid = (
                    name for name in logged if name.startswith("valid_") and name != "valid_loss"
                )
                scores = {name.removeprefix("valid_"): logged[name] for name in valid}
                fit = (
                    forecaster,
                    History(steps=int(logged["fit_steps"])),
                    logged["fit_seconds"],
                    scores,
                )
                return run.info.run_id, lambda on_step, fit=fit: fit
    return "", None


def model_references(dataset: Dataset) -> list[str]:
    """The candidates' names and, for the user's own models, their files."""
    settings, target = dataset.settings, dataset.rows.target
    listed: Sequence[str] = settings.models
    if "models" not in settings.model_fields_set:
        listed = target.default_models(listed, dataset.rows.profile.series_count)
    names = dict.fromkeys([*target.baselines, *listed])
    return [str(dataset.project.root / name) if name.endswith(".py") else name for name in names]


def recipe_key(dataset: Dataset, forecaster: Forecaster) -> str:
    """Equal for two fits that the user set up alike, whatever rows have arrived in between."""
    settings = dataset.settings
    shared = settings.model_dump(
        include=set(Recipe.model_fields) - NOT_IN_RECIPE, exclude_defaults=True
    )
    own = settings.model.get(forecaster.name, {})
    return digest(forecaster.name, shared, own, forecaster.source)


def run_params(forecaster: Forecaster, fingerprint: str) -> dict[str, Any]:
    card = forecaster.card
    design = card.design.model_dump(
        exclude={"series", "past", "known", "timeline", "events", "factors", "usual", "static"}
    )
    return {
        "model": card.model,
        "seed": card.seed,
        "data_fingerprint": fingerprint,
        "series": len(card.design.series.names),
        "parameters": forecaster.parameters,
        **design,
        **{f"{card.model}.{name}": value for name, value in card.settings.items()},
    }


def _build_all(dataset: Dataset, design: Design) -> tuple[list[Forecaster], dict[str, str]]:
    """With the error of each that could not be built. A mistake in one of ours stops the run."""
    settings, references = dataset.settings, model_references(dataset)
    names = [model_name(reference) for reference in references]
    if len(set(names)) < len(names):
        raise UserError("Two model files have the same name. Rename one.")
    require_known_models(settings.model, references)
    built, errors = [], {}
    for reference, name in zip(references, names, strict=True):
        try:
            with contained():
                own = settings.model.get(name)
                built.append(Forecaster.build(reference, design, settings.seed, own))
        except TrainingError as error:
            if isinstance(error.__cause__, UserError) and not reference.endswith(".py"):
                raise error.__cause__ from None
            errors[name] = str(error)
    return built, errors


def _fit(
    inputs: Inputs,
    forecaster: Forecaster,
    split: Split,
    fitted: Iterable[Forecaster] = (),
    workers: Workers = HERE,
    on_step: OnStep | None = None,
) -> Trained:
    started = time.perf_counter()
    history = forecaster.fit(inputs, split, on_step, fitted, workers)
    seconds = time.perf_counter() - started
    return forecaster, history, seconds, validate(forecaster, inputs, split.valid)


def _description(forecaster: Forecaster, loss: float) -> dict[str, str | None]:
    measure = Measure.of(forecaster.target)
    caveat = PRETRAINED_CAVEAT if forecaster.is_pretrained else None
    about = (
        f"The candidate {forecaster.name}, fitted on the training rows. Its {measure.name} on "
        f"validation, which chooses the champion, is {measure.score(loss)}. {caveat or ''}"
    )
    return {DESCRIPTION: about.strip(), "caveat": caveat}


def _record(
    dataset: Dataset, forecaster: Forecaster, row: dict[str, Any], job: Callable[..., Trained]
) -> None:
    """Wait for a candidate's fit, and store it. Only this process writes to MLflow or the store."""
    tracking, name, scores = dataset.tracking, forecaster.name, Scores()
    try:
        tags = {"stage": "candidate", "model": name, FIT: digest(row["recipe"], row["data"])}
        with tracking.run(name, tags) as run_id:
            row["run_id"] = run_id
            tracking.log(run_id, run_params(forecaster, dataset.rows.fingerprint))
            with progress_bar(f"Training {name}") as on_step, contained():
                forecaster, history, seconds, scores = job(on_step=on_step)
            costs = {"seconds": seconds, "steps": history.steps}
            counts = costs | ({"members": history.members} if history.members else {})
            tracking.log(run_id, scores={"valid": scores, "fit": counts}, history=history)
            with contained():  # saving runs it once more
                tracking.save_weights(run_id, forecaster)
            if history.train_loss:
                tracking.log_file(run_id, "plots/loss.png", plots.png(plots.loss_curves(history)))
            loss = forecaster.selection_loss(scores)
            tracking.log(run_id, forecaster.details, {"selection": {"loss": loss}})
            tracking.tag(run_id, _description(forecaster, loss))
        for note in history.notes:
            dataset.say(note)
        row |= costs | {"selection_loss": loss}
        dataset.say(f"Trained {name} in {seconds:.1f} s")
    except TrainingError as error:
        row["error"] = str(error)
        tracking.client.set_tag(row["run_id"], "error", str(error))
        scores = {}
    with dataset.store.write() as transaction:
        results.put_candidate(transaction, row)
        results.add_metrics(transaction, name, "valid", scores)
