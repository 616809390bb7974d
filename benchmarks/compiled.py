"""What `compile = true` costs and saves, on one thread.

python benchmarks/compiled.py MODEL [PRESET]
"""

import os
import sys
import time
from itertools import pairwise
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from cyclecast.models.data.panel import Panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.data.timeline import Timeline
from cyclecast.models.evaluation.protocol import run_protocol


def step_seconds(model: str, **settings: object) -> list[float]:
    times = pd.date_range("2024-01-01", periods=4_000, freq="h", unit="us")
    values = np.random.default_rng(0).normal(size=(len(times), 7))
    panel = Panel("series", Timeline(frequency="h"), times, tuple("abcdefg"), values)
    recipe = Recipe(horizon=96, model={model: settings | {"steps": 30, "checks": 1}})
    ends = [time.perf_counter()]
    run_protocol(panel, model, recipe, "valid", on_step=lambda *_: ends.append(time.perf_counter()))
    return [end - start for start, end in pairwise(ends)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    model, preset, *_ = *sys.argv[1:], "default"
    with TemporaryDirectory() as os.environ["TORCHINDUCTOR_CACHE_DIR"]:
        plain, compiled = (step_seconds(model, preset=preset, compile=on) for on in (False, True))
    print(
        f"{model}, {preset}: {1000 * median(plain):.0f} ms a step; compiled "
        f"{1000 * median(compiled):.0f} ms, after {sum(compiled) - 30 * median(compiled):.0f} s"
    )
