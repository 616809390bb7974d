"""Score `auto` on series by the published protocol, as `cyclecast bench --model auto` does.

python benchmarks/auto.py DATA_FOLDER [--part valid] [--seed N]
"""

import argparse
from pathlib import Path
from statistics import mean

import torch

from cyclecast.assets.refresh import read_panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.evaluation.protocol import run_protocol

HORIZONS = (96, 192, 336, 720)
RUNS = [  # the file, the model, and the look-back; None leaves it to the model
    ("ETTh1", "auto", 96),
    ("ETTh1", "auto", None),
    ("ETTm1", "auto", 96),
    ("exchange_rate", "auto", 96),
    ("exchange_rate", "naive", 96),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=["valid", "test"], default="test")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("File, model, L | MSE / MAE at H = 96, 192, 336, 720 | their mean | CPU seconds a fit")
    for file, model, lookback in RUNS:
        panel = read_panel(next(arguments.folder.glob(f"{file}.csv*")))
        recipes = (Recipe(lookback=lookback, horizon=h, seed=arguments.seed) for h in HORIZONS)
        results = [run_protocol(panel, model, recipe, arguments.part) for recipe in recipes]
        errors = [(each.scores["mse_scaled"], each.scores["mae_scaled"]) for each in results]
        errors.append((mean(mse for mse, _ in errors), mean(mae for _, mae in errors)))
        cells = [
            f"{file}, {model}, {results[0].forecaster.design.lookback}",
            *(f"{mse:.4f} / {mae:.4f}" for mse, mae in errors),
            f"{mean(each.cpu_seconds for each in results):.0f}",
        ]
        print(" | ".join(cells), flush=True)


if __name__ == "__main__":
    main()
