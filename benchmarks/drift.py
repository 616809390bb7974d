"""False incidents, detection rates and delays of the drift monitor, on residuals of `ridge`.

python benchmarks/drift.py                 simulated markets
python benchmarks/drift.py --data FOLDER   the public files that the tests read
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cyclecast.assets.drift import detectors
from cyclecast.assets.drift.monitor import Monitor
from cyclecast.assets.drift.residuals import residuals
from cyclecast.models.data.panel import Kind, Panel
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.data.split import Split
from cyclecast.models.data.timeline import Timeline
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.simulate import Break, Market
from cyclecast.models.targets.kinds import encode, plan

FITTED, SEEDED, WATCHED = 700, 250, 1000  # sessions of each simulated market, in this order
FOLLOWED = 130  # sessions after a break: the SEMixer rule may need 120
CAUGHT_WITHIN = 60
VOLATILITIES = {"Constant volatility": (0.0, 0.0), "GARCH(0.08, 0.90)": (0.08, 0.90)}
BREAKS = {"volatility tripled": {"volatility": 3.0}, "1σ bias": {"bias": 1.0}}


def fit_ridge(panel: Panel, rows: int, horizon: int = 1) -> Forecaster:
    split = Split.at(int(0.85 * rows), rows, len(panel.times), horizon)
    design, _ = plan(panel, Recipe(horizon=horizon), split)
    forecaster = Forecaster.build("ridge", design)
    forecaster.fit(encode(design, panel), split)
    return forecaster


def residuals_from(forecaster: Forecaster, panel: Panel, first: int) -> pd.DataFrame:
    """The residuals of rows `first` and later, from origins one horizon apart."""
    horizon = forecaster.design.horizon
    origins = np.arange(first - 1, len(panel.times) - horizon, horizon)
    return residuals(forecaster.predict(panel, origins), forecaster.target.relative)


def monitor_alarms(errors: pd.DataFrame, live: pd.Timestamp) -> list[pd.Timestamp]:
    monitor = Monitor.seeded(errors[errors["ts"] < live])
    return [incident.ts for incident in monitor.update(errors) if incident.kind == "drift"]


def semixer_alarms(errors: pd.DataFrame, live: pd.Timestamp) -> list[pd.Timestamp]:
    """The SEMixer rule alone, on unclipped errors, with the monitor's vote among series."""
    table = errors.pivot(index="ts", columns="series_id", values="error")
    windows, alarms = np.zeros(table.shape[1], detectors.WINDOWS), []
    for dates, (ts, row) in enumerate(zip(table.index, table.to_numpy(), strict=True), 1):
        seen = np.isfinite(row)
        part = windows[seen]
        detectors.add_to_window(part, row[seen], np.abs(row[seen]), ts.to_datetime64())
        windows[seen] = part
        if dates % detectors.WINDOW == 0:
            ratio = detectors.close_window(windows)
            due = ts >= live and dates % detectors.CHECK_EVERY == 0
            if due and detectors.is_widespread(ratio[ratio > 0] > detectors.WINDOW_RATIO):
                alarms.append(ts)
    return alarms


def trials(market: Market, at: int) -> Iterator[dict[str, object]]:
    """One market left calm, and the same market with each kind of break at session `at`."""
    calm = market.panel()
    forecaster, times = fit_ridge(calm, FITTED), calm.times
    live = times[FITTED + SEEDED]
    panels = {"calm": calm} | {
        name: replace(market, shock=Break(at, **change)).panel().until(times[at + FOLLOWED])
        for name, change in BREAKS.items()
    }
    for case, panel in panels.items():
        errors = residuals_from(forecaster, panel, FITTED)
        for name, detector in (("monitor", monitor_alarms), ("SEMixer rule", semixer_alarms)):
            alarms = times.get_indexer(detector(errors, live))
            # The first broken session counts as a delay of 1.
            delay = min(alarms[alarms >= at] - at + 1, default=np.inf)
            yield {"detector": name, "case": case, "alarms": len(alarms), "delay": delay}


def simulated(markets: int, first_seed: int) -> None:
    for title, garch in VOLATILITIES.items():
        found: list[dict[str, object]] = []
        for number in range(markets):
            market = Market(50, FITTED + SEEDED + WATCHED, first_seed + number, garch=garch)
            # The breaks fall evenly over the SEMixer rule's cycle.
            found += trials(market, FITTED + SEEDED + number * detectors.CHECK_EVERY // markets)
        for (name, case), part in pd.DataFrame(found).groupby(["detector", "case"]):
            if case == "calm":
                false, sessions = part["alarms"].sum(), markets * WATCHED
                result = (
                    f"{false} incidents in {sessions:,}: {2000 * false / sessions:.2f} in 2,000"
                )
            else:
                caught = (part["delay"] <= CAUGHT_WITHIN).mean()
                result = f"{caught:.0%} caught, median delay {part['delay'].median():g}"
            print(f"{title} | {name} | {case} | {result}", flush=True)


def netease_prices(folder: Path) -> pd.DataFrame:
    prices = {}
    for path in sorted(folder.glob("*.csv")):
        bars = pd.read_csv(path, encoding="gbk", index_col=0, parse_dates=True).sort_index()
        bars = bars[(bars["收盘价"] > 0) & (bars["前收盘"] > 0)]
        prices[path.stem] = (bars["收盘价"] / bars["前收盘"]).cumprod()
    return pd.DataFrame(prices).sort_index().loc["2008":"2016"].dropna(axis=1, how="all")


def csi300_prices(path: Path) -> pd.DataFrame:
    bars = pd.read_parquet(path).astype({"date": "M8[us]", "tradestatus": int})
    return bars[bars["tradestatus"] == 1].pivot(index="date", columns="code", values="close")


def dated(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, index_col=0, parse_dates=True, encoding_errors="replace")
    return table[~table.index.duplicated()].sort_index().replace(-9999, np.nan)


def watch(name: str, table: pd.DataFrame, frequency: str, seeded: str, live: str) -> None:
    """Fit on the rows before `seeded`, seed on those before `live`, and watch the rest."""
    timeline, times = Timeline(frequency=frequency), table.index.as_unit("us")
    kind: Kind = "prices" if frequency == "B" else "series"
    panel = Panel(kind, timeline, times, tuple(table.columns), table.to_numpy(float))
    first = int(times.searchsorted(seeded))
    forecaster = fit_ridge(panel, first, horizon=pd.Timedelta(days=1) // timeline.step)
    errors = residuals_from(forecaster, panel, first)
    incidents = Monitor.seeded(errors[errors["ts"] < live]).update(errors)
    breaks = sum(incident.kind == "drift" for incident in incidents)
    years = (times[-1] - pd.Timestamp(live)).days / 365.25
    print(f"{name}, {live} to {times[-1]:%Y-%m-%d}: {breaks} breaks, {breaks / years:.1f} a year")
    for incident in incidents:
        print(f"  {incident.ts:%Y-%m-%d} {incident.detail}")


def real(data: Path) -> None:
    watch("NetEase", netease_prices(data / "ashare/netease_raw"), "B", "2011", "2014")
    watch("CSI 300", csi300_prices(data / "ashare/csi300_2010_2020.parquet"), "B", "2012", "2013")
    for name, column in (
        ("WIKI-AAPL", "Adj. Close"),
        ("WIKI-KO", "Adj. Close"),
        ("yahoo_MSFT", "Adj Close"),
    ):
        prices = dated(data / f"us/{name}.csv")[[column]].dropna().loc["1990":]
        watch(name, prices, "B", "1995", "1997")
    watch("ETTh1", dated(data / "series/ETTh1.csv"), "h", "2017-01", "2017-04")
    watch("Weather", dated(data / "series/weather.csv.gz"), "10min", "2020-04", "2020-06")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    if arguments.data:
        real(arguments.data)
    else:
        simulated(arguments.markets, arguments.first_seed)
