"""What the screen of readings masks in real data, and how many planted faults it catches.

    python benchmarks/screen.py PATH...

A path is a file of series or prices, a folder of prices, or a Parquet file with the columns `id`
and `timestamp`, as the public forecasting tasks have them.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
from measure import cpu_seconds, print_header, print_row

from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.refresh import read_panel
from cyclecast.models.data.panel import Panel
from cyclecast.models.data.screening import Reason, screen_prices, screen_readings, usual_of
from cyclecast.models.data.timeline import DAY, Timeline
from cyclecast.models.errors import UserError

PLACES, MOST_SERIES, REQUEST_ROWS = 20, 200, 400
# What each fault makes of the readings, and for how many days. None is a single row.
FAULTS = {
    "series": {
        "Spike": (lambda part, level: 800 * level, None),
        "×100": (lambda part, level: 100 * part, 1),
        "÷100": (lambda part, level: part / 100, 1),
        "Zero": (lambda part, level: 0 * part, 2),
        "Stuck": (lambda part, level: part[:1], 2),
    },
    "prices": {
        "×100": (lambda part, level: 100 * part, 1),
        "÷10": (lambda part, level: part / 10, None),
        "×2": (lambda part, level: 2 * part, None),
    },
}


def read(path: Path) -> Panel:
    if path.suffix != ".parquet" or "timestamp" not in pyarrow.parquet.read_schema(path).names:
        return read_panel(path, SourceSettings())
    wide = pd.read_parquet(path).pivot(index="timestamp", columns="id")
    timeline = Timeline(frequency=pd.DatetimeIndex(wide.index, freq="infer").freqstr)
    return Panel("series", timeline, wide.index, tuple(map(str, wide)), wide.to_numpy(float))


def screen(panel: Panel, values: np.ndarray) -> np.ndarray:
    if panel.kind == "prices":
        return screen_prices(values, panel.timeline, panel.series[: values.shape[1]])
    return screen_readings(values, panel.timeline)


def caught(panel: Panel, fault: str) -> str:
    """The share of faults that are named, each planted in every series at some late places."""
    change, days = FAULTS[panel.kind][fault]
    clean, counts = panel.values[:, :MOST_SERIES], Counter()
    rows = max(round(days * DAY / panel.timeline.step), 8 * (fault == "Stuck"), 1) if days else 1
    for start in np.random.default_rng(0).integers(len(clean) // 2, len(clean) - rows, PLACES):
        values = clean[: start + rows].copy()
        level = pd.DataFrame(np.abs(values[:start])).replace(0, np.nan).mean().to_numpy()
        values[start:] = np.where(np.isnan(values[start:]), np.nan, change(values[start:], level))
        planted = (np.abs(values[start:] - clean[start : start + rows]) > 0).any(axis=0)
        named = screen(panel, values)[start:].any(axis=0)
        counts.update(planted=planted.sum(), named=(named & planted).sum())
    return f"{counts['named'] / counts['planted']:.0%}"


def requests_differ(panel: Panel) -> str:
    """Verdicts on a request's later half that are not those of the whole history."""
    values, timeline, differing = panel.values, panel.timeline, []
    whole, trained = screen(panel, values), int(0.7 * len(values))
    usual = usual_of(values[:trained], timeline)
    for end in range(trained, len(values), min(REQUEST_ROWS, len(values)) // 4):
        start = max(end - min(REQUEST_ROWS, len(values) // 2), 0)
        differs = screen_readings(values[start:end], timeline, usual) != whole[start:end]
        differing.append(differs[(end - start) // 2 :].mean())
    return f"{np.mean(differing):.3%}"


def measure(panels: dict[str, Panel], kind: str) -> None:
    reasons = [Reason.JUMP] if kind == "prices" else [Reason.SPIKE, Reason.DROP, Reason.STUCK]
    masked = [f"Masked: {reason.name.lower()}" for reason in reasons]
    short = ["Differ in a request"] if kind == "series" else []
    print_header(["Data", "Readings", *masked, *(f"Caught: {n}" for n in FAULTS[kind]), *short])
    for name, panel in panels.items():
        if panel.kind == kind:
            counts = np.bincount(screen(panel, panel.values).ravel(), minlength=len(Reason))
            shares = [caught(panel, fault) for fault in FAULTS[kind]]
            differ = [requests_differ(panel) for _ in short]
            print_row(
                name, f"{np.isfinite(panel.values).sum():,}", *counts[reasons], *shares, *differ
            )
    print()


def time_it() -> None:
    rng, hourly = np.random.default_rng(0), Timeline(frequency="h")
    print_header(["Rows × series", "CPU s"])
    for shape, repeats in ((1_100, 30_000), 1), ((70_000, 7), 3), ((REQUEST_ROWS, 7), 99):
        values = rng.poisson(rng.gamma(1, 20, shape[1]), shape).astype(float)
        seconds = cpu_seconds(lambda values=values: screen_readings(values, hourly), repeats)
        print_row(f"{shape[0]:,} × {shape[1]:,}", f"{seconds:.2g}")


if __name__ == "__main__":
    found = {}
    for path in map(Path, sys.argv[1:]):
        try:
            found[path.name] = read(path)
        except UserError as error:
            print(error, file=sys.stderr)
    measure(found, "series")
    measure(found, "prices")
    time_it()
