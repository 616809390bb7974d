"""Switch off each of semixer's mechanisms in turn, and print the table of docs/semixer.md.

python benchmarks/ablation.py ETTh1.csv [--lookback 336] [--horizon 96] [--seeds 3]
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from cyclecast.assets.refresh import read_panel
from cyclecast.models.data.panel import Panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.evaluation.protocol import published_split, run_protocol
from cyclecast.models.targets.kinds import encode

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "attention=band": {"attention": "band"},
    "attention=none": {"attention": "none"},
    "nesting=false": {"nesting": False},
    "gate=false": {"gate": False},
}


def measure(panel: Panel, recipe: Recipe) -> dict[str, float]:
    """One fit, scored on every validation and test window."""
    result = run_protocol(panel, "semixer", recipe, "valid")
    design = result.forecaster.design
    origins = published_split(panel, design.horizon).test
    test = result.forecaster.score(encode(design, panel), origins)
    return {
        "valid": result.scores["mse_scaled"],
        "test": test["mse_scaled"],
        "seconds": result.cpu_seconds,
    }


def table(runs: pd.DataFrame) -> str:
    """Each cell is the mean over the seeds, and their range."""
    rows = [["Setting", "Validation MSE", "Test MSE", "Fit, CPU s"], ["---"] * 4]
    for variant, part in runs.groupby("variant", sort=False):
        errors = [
            f"{mse.mean():.3f} ({mse.min():.3f}–{mse.max():.3f})"
            for mse in (part["valid"], part["test"])
        ]
        rows.append([f"`{variant}`", *errors, f"{part['seconds'].median():.0f}"])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description="Ablate semixer on one benchmark file.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--lookback", type=int, default=336)
    parser.add_argument("--horizon", type=int, default=96)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    panel, runs = read_panel(options.file), []
    shared = {"lookback": options.lookback, "horizon": options.horizon, "device": "cpu"}
    for seed in range(options.seeds):
        for variant, settings in VARIANTS.items():
            recipe = Recipe(**shared, seed=seed, model={"semixer": settings})
            runs.append({"variant": variant, "seed": seed} | measure(panel, recipe))
            print(runs[-1], file=sys.stderr)
    print(table(pd.DataFrame(runs)))


if __name__ == "__main__":
    main()
