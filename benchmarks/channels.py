"""The time and memory of a whole run on 100 and on 1,000 simulated hourly channels.

    python benchmarks/channels.py [--rows 1500]

It has the default models. Each trains for 20 steps, since a step's cost is what grows with the
channels, and the backtest has one fold.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from measure import print_header, timed

MODELS = ("auto", "semixer", "autoformer", "emaformer")
CONFIG = '[datasets.load]\npaths = ["load.parquet"]\nfolds = 1\n' + "".join(
    f"model.{name}.steps = 20\n" for name in MODELS
)


def write_load(folder: Path, rows: int, channels: int) -> None:
    rng, hours = np.random.default_rng(0), np.arange(rows)[:, None]
    daily = np.sin(2 * np.pi * (hours / 24 + rng.random(channels)))
    values = (
        10 + daily + rng.normal(0, 0.3, daily.shape) + rng.normal(0, 0.02, daily.shape).cumsum(0)
    )
    times = pd.date_range("2024-01-01", periods=rows, freq="h", name="date")
    pd.DataFrame(values, times).add_prefix("meter").to_parquet(folder / "load.parquet")
    (folder / "cyclecast.toml").write_text(CONFIG)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_500)
    rows = parser.parse_args().rows
    print_header(["Channels", "Seconds", "CPU s", "Peak GB"])
    for channels in (100, 1_000):
        with TemporaryDirectory() as folder:
            write_load(Path(folder), rows, channels)
            timed(f"{channels:,}", Path(folder), "-m", "cyclecast", "run")
