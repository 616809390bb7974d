"""How much sooner the default presets reach an accuracy, in CPU seconds on one thread.

    python benchmarks/time_to_accuracy.py DATA_FOLDER [--only emaformer|auto] [--rows 96]

`auto` needs the `benchmarks` extra. The slow side of each race takes up to half an hour, and is
kept in benchmarks/.kept.jsonl.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from measure import kept, print_header, print_row

from cyclecast.assets.refresh import read_panel
from cyclecast.models.data.panel import Panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.evaluation.protocol import SplitName, published_split, run_protocol

PEERS = ("NHITS", "iTransformer", "PatchTST")
SEEDS = (0, 1, 2)


def run_own(panel: Panel, model: str, split: SplitName, /, **recipe: Any) -> dict[str, float]:
    result = run_protocol(panel, model, Recipe(**recipe), "test", split)
    return {"mse": result.scores["mse_scaled"], "fit_seconds": result.cpu_seconds}


def over_seeds(panel: Panel, model: str, split: SplitName, /, **recipe: Any) -> dict[str, float]:
    runs = [run_own(panel, model, split, seed=seed, **recipe) for seed in SEEDS]
    return {name: mean(run[name] for run in runs) for name in runs[0]}


def show(file: str, name: str, run: dict[str, float], quick: dict[str, float]) -> None:
    ratio = run["fit_seconds"] / quick["fit_seconds"]
    print_row(file, name, f"{run['mse']:.4f}", f"{run['fit_seconds']:.1f}", f"{ratio:.0f}×")


def race_presets(file: str, panel: Panel) -> None:
    shape = {"lookback": 96, "horizon": 96, "period": panel.timeline.periods[0]}
    paper = {"emaformer": {"preset": "paper"}}
    slow = kept(
        f"emaformer paper {panel.fingerprint()} {shape}",
        partial(run_own, panel, "emaformer", "auto", model=paper, **shape),
    )
    quick = over_seeds(panel, "emaformer", "auto", **shape)
    show(file, "emaformer", quick, quick)
    show(file, "emaformer, paper", slow, quick)


def race_peers(file: str, panel: Panel, rows: int) -> None:
    """Split 70/10/20, so the test rows are not those of the published protocol."""
    from peers import run_peer

    shape = {"lookback": rows, "horizon": rows}
    split = published_split(panel, shape["horizon"], "ratio")
    peers = {
        name: kept(
            f"{name} {panel.fingerprint()} {shape}", partial(run_peer, name, panel, split, **shape)
        )
        for name in PEERS
    }
    quick = over_seeds(panel, "auto", "ratio", **shape)
    for name, run in {"auto": quick, **peers}.items():
        show(file, name, run, quick)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["emaformer", "auto"])
    parser.add_argument("--rows", type=int, default=24, help="look-back and horizon of `auto`")
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    def read(file: str) -> tuple[str, Panel]:
        return file, read_panel(next(arguments.folder.glob(f"{file}.csv*")))

    print_header(["Data", "Model", "Test MSE", "Fit, CPU s", "Time over ours"])
    if arguments.only != "auto":
        race_presets(*read("ETTh1"))
        race_presets(*read("weather"))
    if arguments.only != "emaformer":
        race_peers(*read("ETTh1"), arguments.rows)


if __name__ == "__main__":
    main()
