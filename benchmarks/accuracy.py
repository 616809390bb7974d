"""Score every model by the published protocol, and write the tables of docs/accuracy.md.

    python benchmarks/accuracy.py DATA_FOLDER [--models ridge,dlinear] [--files ETTh1,weather]

Finished runs are kept in benchmarks/.kept.jsonl, so a stopped run resumes. Delete that file
after changing a model's code. With a filter, the tables are printed and the page is left alone.
"""

import argparse
import sys
import time
from pathlib import Path

import pandas as pd
import torch
from measure import kept

from cyclecast.assets.refresh import read_panel
from cyclecast.models.data.panel import Panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.evaluation.protocol import prepare, run_protocol
from cyclecast.models.model import Training
from cyclecast.models.registry import built_in_models, find_model

PAGE = Path(__file__).parents[1] / "docs" / "accuracy.md"
START, END = "<!-- tables start -->", "<!-- tables end -->"

LONG = (96, 192, 336, 720)
EVERY = sorted(
    built_in_models().keys() - {"auto", "chronos", "lightgbm"}
)  # in auto.md; for prices only
CHEAP = ["dlinear", "emaformer", "itransformer", "naive", "ridge", "seasonal_naive"]
MAIN = ["autoformer", "emaformer", "semixer", "semixer_mpmc"]  # three seeds on ETTh1 at any cost
FILES = {
    "ETTh1": (LONG, EVERY),
    "exchange_rate": (LONG, EVERY),
    "national_illness": ((24, 36, 48, 60), EVERY),
    "ETTm1": (LONG, CHEAP),
    "weather": (LONG, CHEAP),
}
SHORT_RUN = 4.0  # CPU seconds to fit and score

# MSE / MAE. The page lists the sources, and says what † means.
PUBLISHED = {
    "ETTh1": {
        "autoformer": "0.496 / 0.487 †",
        "dlinear": "0.456 / 0.452",
        "emaformer": "0.432 / 0.424",
        "itransformer": "0.454 / 0.448",
        "semixer_mpmc": "0.400 / 0.418 (L=384–1280)",
    },
    "exchange_rate": {
        "autoformer": "0.613 / 0.539 †",
        "dlinear": "0.354 / 0.414",
        "itransformer": "0.360 / 0.403",
        "naive": "0.344 / 0.391 †",
        "semixer_mpmc": "0.344 / 0.397 (L=512)",
    },
    "national_illness": {
        "autoformer": "3.006 / 1.161 † (L=36)",
        "dlinear": "2.169 / 1.041 † (L=104)",
        "semixer_mpmc": "2.385 / 1.080 (L=512)",
    },
    "ETTm1": {
        "dlinear": "0.403 / 0.407",
        "emaformer": "0.381 / 0.380",
        "itransformer": "0.407 / 0.410",
    },
    "weather": {
        "dlinear": "0.265 / 0.317",
        "emaformer": "0.240 / 0.262",
        "itransformer": "0.258 / 0.278",
    },
}
PUBLISHED_ON_ETTH1 = {
    "autoformer": ("0.449 / 0.459", "0.500 / 0.482", "0.521 / 0.496", "0.514 / 0.512"),
    "emaformer": ("0.374 / 0.390", "0.428 / 0.419", "0.469 / 0.439", "0.456 / 0.450"),
}


def run_once(panel: Panel, model: str, recipe: Recipe) -> dict[str, float]:
    """One fit and its test scores, from the cache if the same one has been done."""
    card = prepare(panel, model, recipe)[0].card

    def run() -> dict[str, float]:
        started = time.process_time()
        result = run_protocol(panel, model, recipe, "test")
        mse = result.scores["mse_scaled"]
        print(f"{model} H={recipe.horizon} seed {recipe.seed}: {mse:.3f}", file=sys.stderr)
        return {
            "lookback": card.design.lookback,
            "horizon": card.design.horizon,
            "seed": recipe.seed,
            "mse": mse,
            "mae": result.scores["mae_scaled"],
            "fit_seconds": result.cpu_seconds,
            "seconds": time.process_time() - started,
        }

    return kept(panel.fingerprint() + card.model_dump_json(), run)


def run_model(panel: Panel, file: str, model: str, lookback_of: str) -> pd.DataFrame:
    """Each horizon of one model, with two more seeds where they matter and are affordable."""

    def with_seed(seed: int) -> pd.DataFrame:
        runs = []
        for horizon in FILES[file][0]:
            design = prepare(panel, lookback_of, Recipe(horizon=horizon))[0].design
            recipe = Recipe(lookback=design.lookback, horizon=horizon, seed=seed, device="cpu")
            runs.append(run_once(panel, model, recipe))
        return pd.DataFrame(runs)

    first = with_seed(0)
    random = issubclass(find_model(model, "series").Settings, Training)
    wanted = first["seconds"].mean() < SHORT_RUN or (file == "ETTh1" and model in MAIN)
    return pd.concat([first, with_seed(1), with_seed(2)]) if random and wanted else first


def run_file(path: Path, file: str, models: list[str]) -> dict[tuple[str, str], pd.DataFrame]:
    """The runs of each model, and of `dlinear` again at the look-back of `semixer`."""
    panel = read_panel(path)
    pairs = [(model, model) for model in models]
    if {"dlinear", "semixer"} <= set(models):
        pairs.append(("dlinear", "semixer"))
    return {pair: run_model(panel, file, *pair) for pair in pairs}


def summary(file: str, results: dict[tuple[str, str], pd.DataFrame]) -> str:
    header = ["Model", "L", "MSE / MAE", "Seeds", "MSE range", "Fit, CPU s", "Published"]
    rows = []
    for (model, lookback_of), runs in sorted(results.items(), key=lambda r: r[1]["mse"].mean()):
        own = model == lookback_of
        by_seed = runs.groupby("seed")["mse"].mean()
        rows.append(
            [
                f"`{model}`" if own else f"`{model}` at `{lookback_of}`'s L",
                ", ".join(map(str, runs["lookback"].unique())),
                _errors(runs),
                str(len(by_seed)),
                f"{by_seed.min():.3f}–{by_seed.max():.3f}" if len(by_seed) > 1 else "",
                f"{runs['fit_seconds'].mean():.1f}",
                PUBLISHED[file].get(model, "") if own else "",
            ]
        )
    horizons = ", ".join(map(str, FILES[file][0]))
    return f"## {file}\n\nMeans over H = {horizons}.\n\n{_table(header, rows)}"


def by_horizon(results: dict[tuple[str, str], pd.DataFrame]) -> str:
    rows = []
    for model in MAIN:
        if (runs := results.get((model, model))) is not None:
            rows.append([f"`{model}`", *(_errors(part) for _, part in runs.groupby("horizon"))])
            if model in PUBLISHED_ON_ETTH1:
                rows.append(["published", *PUBLISHED_ON_ETTH1[model]])
    return _table(["MSE / MAE", *(f"H={horizon}" for horizon in LONG)], rows)


def _errors(runs: pd.DataFrame) -> str:
    return f"{runs['mse'].mean():.3f} / {runs['mae'].mean():.3f}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description="Score every model on the benchmark files.")
    parser.add_argument("folder", type=Path, help="holds ETTh1.csv, weather.csv.gz and so on")
    parser.add_argument("--models", type=lambda text: text.split(","), default=EVERY)
    parser.add_argument("--files", type=lambda text: text.split(","), default=list(FILES))
    options = parser.parse_args()
    if unknown := {*options.models, *options.files} - {*EVERY, *FILES}:
        parser.error(f"{min(unknown)} is none of {', '.join([*EVERY, *FILES])}")
    paths = {file: next(options.folder.rglob(f"{file}.csv*"), None) for file in options.files}
    torch.set_num_threads(1)
    parts = []
    for file, path in paths.items():
        if path is None:
            parser.error(f"{options.folder} has no {file}.csv")
        print(file, file=sys.stderr)
        results = run_file(path, file, [m for m in FILES[file][1] if m in options.models])
        parts += [summary(file, results), *([by_horizon(results)] if file == "ETTh1" else [])]
    tables = "\n\n".join(parts)
    print(tables)
    if options.models == EVERY and options.files == list(FILES):
        page = PAGE.read_text(encoding="utf-8")
        before, after = page.partition(START)[0], page.partition(END)[2]
        PAGE.write_text(f"{before}{START}\n\n{tables}\n\n{END}{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
