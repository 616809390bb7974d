"""`cyclecast bench`: the published protocol on one file, logged to MLflow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from cyclecast.assets import config
from cyclecast.assets.progress import progress_bar
from cyclecast.assets.project import Project
from cyclecast.assets.refresh import read_panel
from cyclecast.assets.storage.tracking import Tracking
from cyclecast.assets.training.candidates import run_params
from cyclecast.models.errors import UserError
from cyclecast.models.evaluation.protocol import SplitName, run_protocol
from cyclecast.models.registry import find_model, model_name

EXPERIMENT = "cyclecast bench"  # no dataset can have this name


def run_bench(
    file: Path,
    reference: str,
    given: Mapping[str, Any],
    split: SplitName,
    preset: str,
    part: Literal["valid", "test"],
) -> dict[str, Any]:
    find_model(reference, "series")
    name = model_name(reference)
    overrides = config.as_overrides({f"model.{name}.preset": preset, **given})
    settings = config.validate("bench", config.apply_overrides({"kind": "series"}, overrides))
    if settings.kind != "series":
        raise UserError(
            "The published protocol is for regular series. Use `cyclecast run` on prices."
        )
    panel = read_panel(file, settings)
    with progress_bar(f"Training {name}") as on_step:
        result = run_protocol(panel, reference, settings.recipe, part, split, on_step)
    design, scores = result.forecaster.design, result.scores
    project = Project.at()
    tracking = Tracking(project.home, EXPERIMENT, project.tracking_uri)
    tags = {"stage": "bench", "model": name, "file": file.name, "preset": preset}
    with tracking.run(f"{name} {file.name} {design.lookback}/{design.horizon}", tags) as run_id:
        costs = {"cpu_seconds": result.cpu_seconds, "steps": result.history.steps}
        params = run_params(result.forecaster, panel.fingerprint())
        tracking.log(run_id, params, {part: scores, "fit": costs}, result.history)
    return {
        "model": name,
        "lookback": design.lookback,
        "horizon": design.horizon,
        "part": part,
        "mse": scores["mse_scaled"],
        "mae": scores["mae_scaled"],
        "windows": int(scores["windows"]),
        "parameters": params["parameters"],
        **costs,
        "mlflow_run": run_id,
    }
