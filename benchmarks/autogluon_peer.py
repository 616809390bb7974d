"""AutoGluon's side of `autogluon_race.py`. It runs in AutoGluon's own Python, without cyclecast.

It fits on the first of the folder's windows, and writes a forecast beside each.
"""

import os
import sys
from pathlib import Path

import pandas as pd
from autogluon.timeseries import TimeSeriesPredictor

PRETRAINED = ["Chronos2", "Toto2"]
NAMES = {"series_id": "item_id", "ts": "timestamp"}


def main(folder: Path, horizon: int, known: list[str]) -> None:
    started, predictor = sum(os.times()[:4]), None
    for file in sorted(folder.glob("*.window")):
        rows = pd.read_parquet(file).rename(columns=NAMES)
        ahead = rows["timestamp"] > rows.dropna(subset="value")["timestamp"].max()
        predictor = predictor or TimeSeriesPredictor(
            target="value",
            prediction_length=horizon,
            known_covariates_names=known,
            eval_metric="SQL",
            path=folder / "models",
        ).fit(rows[~ahead], presets="high_quality", time_limit=150, excluded_model_types=PRETRAINED)
        future = rows[ahead].drop(columns="value") if known else None
        forecast = pd.DataFrame(predictor.predict(rows[~ahead], future))
        forecast.rename_axis(list(NAMES)).reset_index().to_parquet(file.with_suffix(".forecast"))
    (folder / "seconds").write_text(str(sum(os.times()[:4]) - started))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
