"""The state of a model's intervals, as it was last stored."""

from dataclasses import replace

import numpy as np

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.storage import ledger
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.intervals.calibration import Calibration


def latest_calibration(dataset: Dataset, run_id: str, forecaster: Forecaster) -> Calibration:
    """Of the forecaster that this MLflow run saved. Pass it to `predict`."""
    saved = forecaster.calibration
    assert saved, "every candidate and version is calibrated before it is saved"
    stored = ledger.calibration(dataset.store, run_id, dataset.rows.today)
    if stored.empty:
        return saved
    stretch = np.reshape(stored["stretch"][0], saved.stretch.shape)
    return replace(saved, stretch=stretch, through=stored["through"][0])
