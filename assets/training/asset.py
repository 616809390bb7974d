"""The `candidates` asset."""

import dagster as dg

from cyclecast.assets.orchestration import OpenDataset, built, stage


@stage("candidates", kinds=("pytorch", "mlflow"))
def candidates(dataset: OpenDataset) -> dg.MaterializeResult:
    """Each model and baseline, trained on the training split and stopped early on validation.
    Every candidate is an MLflow run. One whose rows and settings are unchanged is kept.
    """
    from cyclecast.assets.training.candidates import train_candidates

    train_candidates(dataset)
    return built(dataset, "candidates", mlflow_experiment=dataset.tracking.name)
