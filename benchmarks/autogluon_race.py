"""`api.fit` against AutoGluon-TimeSeries on the hourly tasks, both without pretrained models.

    python benchmarks/autogluon_race.py FOLDER PYTHON_WITH_AUTOGLUON [TASK ...]

The folder is that of `tasks.py`. Each side has one thread, fits once and forecasts every window.
AutoGluon has its `high_quality` preset and 150 s to fit. Neither side's imports count.
"""

import argparse
import math
import os
import subprocess
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from measure import print_header, print_row
from tasks import DECILES, TASKS, loss_and_coverage, read, score, windows

from cyclecast.models.data.quantiles import column_of

HOURLY = [name for name, task in TASKS.items() if task.season == 24]
MODELS = ("auto", "quantile_mlp")  # the default, and its main member alone
COLUMNS = {str(level): column_of(level) for level in DECILES}


def ours(file: Path, model: str) -> tuple[float, float]:
    """Its loss and its CPU seconds."""
    started = time.process_time()
    loss = score(file, model, {"pretrained": False}, earlier=False, growth=math.inf)[0]
    return loss, time.process_time() - started


def autogluon(file: Path, python: str, folder: Path) -> tuple[float, float]:
    (rows, known), task = read(file), TASKS[file.stem]
    parts = list(windows(rows, task, earlier=False))
    for number, (history, outcomes) in enumerate(parts):
        given = pd.concat([history, outcomes.drop(columns="value")], ignore_index=True)
        given.to_parquet(folder / f"{number:03}.window")
    script = Path(__file__).with_name("autogluon_peer.py")
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([python, script, folder, str(task.horizon), *known], check=True, env=one_thread)
    losses = [
        loss_and_coverage(*part, pd.read_parquet(forecast).rename(columns=COLUMNS), task)[0]
        for part, forecast in zip(parts, sorted(folder.glob("*.forecast")), strict=True)
    ]
    return float(np.mean(losses)), float((folder / "seconds").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("python")
    parser.add_argument("tasks", nargs="*", default=HOURLY)
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print_header(["Task: loss, and CPU s", "AutoGluon", *MODELS])
    for name in options.tasks:
        file = options.folder / f"{name}.parquet"
        with TemporaryDirectory() as folder:
            results = [autogluon(file, options.python, Path(folder))]
        results += [ours(file, model) for model in MODELS]
        print_row(name, *(f"{loss:.3f}, {seconds:.0f}" for loss, seconds in results))


if __name__ == "__main__":
    main()
