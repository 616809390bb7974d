"""neuralforecast's models at their defaults, trained and scored on the rows that ours are."""

import logging
import time

import numpy as np
import pandas as pd
from neuralforecast import NeuralForecast, models
from pytorch_lightning import Callback

from cyclecast.models.data.panel import Panel
from cyclecast.models.data.split import Split

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class FitClock(Callback):
    """A class attribute, because neuralforecast copies its models and their callbacks."""

    seconds = 0.0

    def on_train_start(self, *_: object) -> None:
        FitClock.seconds = -time.process_time()

    def on_train_end(self, *_: object) -> None:
        FitClock.seconds += time.process_time()


def run_peer(
    name: str, panel: Panel, split: Split, lookback: int, horizon: int, **changes: int
) -> dict[str, float]:
    """The test MSE and the CPU seconds of the training steps. It is spared validation passes."""
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    end = split.test.stop + horizon
    wide = pd.DataFrame(panel.values[:end], panel.times[:end].rename("ds"), panel.series)
    training = wide[: split.train_rows]
    scaled = (wide - training.mean()) / training.std(ddof=0)
    rows = scaled.reset_index().melt("ds", var_name="unique_id", value_name="y")
    if name == "iTransformer":
        changes["n_series"] = len(panel.series)
    model = getattr(models, name)(
        horizon, lookback, **changes, **QUIET, limit_val_batches=0, callbacks=[FitClock()]
    )
    test_rows = end - split.test.start - 1
    scored = NeuralForecast([model], panel.timeline.frequency).cross_validation(
        rows, n_windows=None, val_size=end - test_rows - split.train_rows, test_size=test_rows
    )
    assert scored["cutoff"].nunique() == len(split.test)
    mse = float(np.mean(np.square(scored[name] - scored["y"])))
    return {"mse": mse, "fit_seconds": FitClock.seconds}
