"""Where a stage's fits run."""

from contextlib import AbstractContextManager, closing

from cyclecast.assets.config import DatasetSettings
from cyclecast.models.training.workers import HERE, Cluster, Workers


def workers_for(settings: DatasetSettings) -> AbstractContextManager[Workers]:
    address = settings.dask_scheduler
    return closing(Cluster(address, settings.device) if address else HERE)
