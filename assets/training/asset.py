"""The `candidates` asset."""

from collections.abc import Iterator

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.orchestration import Result, built, stage


@stage("candidates", kinds=("pytorch", "mlflow"))
def candidates(dataset: Dataset) -> Iterator[Result]:
    """Each model and baseline, trained on the training split and stopped early on validation.
    Every candidate is an MLflow run. One whose rows and settings are unchanged is kept.
    """
    from cyclecast.assets.training.candidates import train_candidates

    train_candidates(dataset)
    yield built(dataset, "candidates", mlflow_experiment=dataset.tracking.name)
