"""Score cyclecast's defaults on nine public forecasting tasks, beside the best published result.

python benchmarks/tasks.py FOLDER [TASK ...] [--model auto] [--set pretrained=false] [--earlier]

The folder has a `TASK.parquet` for each, as the package `fev` gives them: the columns `id` and
`timestamp`, the targets as `target` or `target_0` and so on, and any known covariates.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from measure import print_header, print_row

from cyclecast import api
from cyclecast.assets.config import apply_overrides
from cyclecast.models.data.quantiles import column_of

DECILES = np.arange(1, 10) / 10
GROWTH = 1.2  # of the history, after which the model is fitted again


class Task(NamedTuple):
    horizon: int
    windows: int
    season: int | None  # scales each series' loss. Without one, the mean outcome scales the total
    best: float  # published, by a model that was not pretrained on the task


TASKS = {
    "epf_de": Task(24, 20, 24, 0.43675),
    "epf_fr": Task(24, 20, 24, 0.32969),
    "epf_np": Task(24, 20, 24, 0.61202),
    "proenfo_gfc14": Task(168, 20, 24, 0.36836),
    "jena_weather_1H": Task(24, 20, 24, 0.34547),
    "hospital": Task(12, 4, 12, 0.67319),
    "monash_m3_monthly": Task(18, 1, None, 0.08872),
    "monash_m3_quarterly": Task(8, 1, None, 0.06992),
    "monash_car_parts": Task(12, 1, None, 0.97733),
}


def read(file: Path) -> tuple[pd.DataFrame, list[str]]:
    """Rows of `series_id, ts, value` with any covariates, and the names of those."""
    rows = pd.read_parquet(file).rename(columns={"id": "series_id", "timestamp": "ts"})
    targets = list(rows.filter(regex="^target"))
    known = list(rows.columns.drop(["series_id", "ts", *targets]))
    if len(targets) > 1:
        return rows.melt("ts", targets, var_name="series_id"), []
    return rows.rename(columns={"target": "value"}), known


def windows(rows: pd.DataFrame, task: Task, earlier: bool) -> Iterator[tuple[pd.DataFrame, ...]]:
    """The history, and the horizon after it. With `earlier`, all end before the test begins."""
    times = np.sort(rows["ts"].unique())
    first = len(times) - task.horizon * task.windows * (2 if earlier else 1)
    for start in range(first, first + task.horizon * task.windows, task.horizon):
        history = rows[rows["ts"] < times[start]]
        ahead = rows["ts"].isin(times[start : start + task.horizon])
        yield history, rows[ahead & rows["series_id"].isin(history["series_id"].unique())]


def loss_and_coverage(
    history: pd.DataFrame, outcomes: pd.DataFrame, forecast: pd.DataFrame, task: Task
) -> tuple[float, float]:
    both = outcomes.dropna(subset="value").merge(forecast, "left", ["series_id", "ts"])
    errors = both[["value"]].to_numpy() - both[list(map(column_of, DECILES))].to_numpy()
    assert np.isfinite(errors).all(), "a series got no forecast"
    losses = 2 * (errors * (DECILES - (errors < 0))).mean(axis=1)
    scale = both["value"].abs().mean()
    if task.season:
        changes = history.groupby("series_id")["value"].diff(task.season).abs()
        usual = changes.groupby(history["series_id"]).mean()
        scale = both["series_id"].map(usual[usual > 0]).to_numpy()
    return np.nanmean(losses / scale), np.mean((errors[:, 0] >= 0) & (errors[:, -1] <= 0))


def score(
    file: Path, model: str, settings: dict[str, Any], earlier: bool, growth: float = GROWTH
) -> np.ndarray:
    (rows, known), task = read(file), TASKS[file.stem]
    wanted = {"horizon": task.horizon, "known_covariates": known, "quantiles": DECILES.tolist()}
    figures, fitted_rows = [], 0
    for history, outcomes in windows(rows, task, earlier):
        given = pd.concat([history, outcomes.drop(columns="value")]) if known else history
        if not fitted_rows or len(history) > growth * fitted_rows:
            fitted, fitted_rows = api.fit(given, model, settings=wanted | settings), len(history)
        forecast = fitted.predict(given)
        if rows["series_id"].nunique() == 1:
            forecast["series_id"] = rows["series_id"].iloc[0]
        figures.append(loss_and_coverage(history, outcomes, forecast, task))
    return np.mean(figures, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--model", default="auto")
    parser.add_argument("--set", action="append", default=[], help="key=value")
    parser.add_argument("--earlier", action="store_true", help="for choosing defaults")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print_header(["Task", "Loss", "Over the best published", "In the 80% band", "CPU s"])
    ratios = []
    for name in options.tasks:
        started, settings = time.process_time(), apply_overrides({}, options.set)
        file = options.folder / f"{name}.parquet"
        loss, covered = score(file, options.model, settings, options.earlier)
        ratios.append(loss / TASKS[name].best)
        seconds = time.process_time() - started
        print_row(name, f"{loss:.4f}", f"{ratios[-1]:.3f}", f"{covered:.0%}", f"{seconds:.0f}")
    print_row("Geometric mean", "", f"{geometric_mean(ratios):.3f}", "", "")


if __name__ == "__main__":
    main()
