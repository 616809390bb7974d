"""From a simulated market's files to features and forecasts, through the command line's jobs.

    python benchmarks/data_path.py [--stocks 5000] [--sessions 2500] [--folder KEEP_HERE]

Each job is a process of its own, on the same cores, timed from start to exit.
"""

import argparse
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
from measure import cpu_seconds, print_header, timed
from statsmodels.tsa.filters.hp_filter import hpfilter

from cyclecast.models.features.trend import DAILY_LAMBDA, one_sided_hp
from cyclecast.models.simulate import Market

CONFIG = '[datasets.market]\npaths = ["bars"]\nmodels = ["ridge"]\nfolds = 0\n'
STOCKS_AT_ONCE = 250
# A night as far as its forecasts. The refits that follow are not timed.
TO_FORECASTS = """
from cyclecast.startup import spare_the_collector
spare_the_collector()
from cyclecast.automation import jobs, launch
from cyclecast.assets.project import Project
assets = [asset.key for asset in (*jobs.DATA, jobs.forecasts)]
launch.run_job(Project.at(), "market", "night", assets)
"""


def write_files(folder: Path, stocks: int, sessions: int) -> None:
    """One file a stock in `bars`, and one for each of two further days beside it."""
    (folder / "bars").mkdir(parents=True)
    (folder / "cyclecast.toml").write_text(CONFIG)
    for first in range(0, stocks, STOCKS_AT_ONCE):
        count = min(STOCKS_AT_ONCE, stocks - first)
        market = Market(count, sessions + 2, first, calendar="XSHG", signal=0.3, turnover=0)
        bars = market.bars().drop(columns="true_value").set_index("date").round(4).reset_index()
        codes = {code: f"{int(code[:6]) + first}.SH" for code in bars["code"].unique()}
        bars = bars.assign(
            code=bars["code"].map(codes), date=bars["date"].astype("date32[pyarrow]")
        )
        later = bars["date"].unique()[-2:]
        for number, day in enumerate(later):
            day_file = folder / f"day{number}.csv"
            bars[bars["date"] == day].to_csv(day_file, mode="a", header=not first, index=False)
        for code, own in bars[bars["date"] < later[0]].groupby("code"):
            table = pa.Table.from_pandas(own, preserve_index=False)
            plain = pyarrow.csv.WriteOptions(quoting_style="none")
            pyarrow.csv.write_csv(table, folder / "bars" / f"{code}.csv", plain)


def largest_difference(folder: Path) -> float:
    """Between the two `features` tables, which must have the same rows."""
    with duckdb.connect(folder / "plain.duckdb") as store:
        store.execute(f"ATTACH '{folder / '.cyclecast/snapshot.duckdb'}' AS ours (READ_ONLY)")
        sql = """SELECT max(coalesce(abs(a.trend - b.trend) + abs(a.cycle - b.cycle), 'inf'))
            FROM features a FULL JOIN ours.features b USING (series_id, ts)"""
        return store.execute(sql).fetchall()[0][0]


def race_filters(stocks: int, sessions: int) -> None:
    walks = np.random.default_rng(0).normal(0, 0.02, (sessions, stocks)).cumsum(axis=0)
    ours = cpu_seconds(lambda: one_sided_hp(walks, DAILY_LAMBDA), 3)
    theirs = cpu_seconds(lambda: [hpfilter(walk, DAILY_LAMBDA)[1][-1] for walk in walks.T])
    print(f"HP filter: {ours:.2f} CPU s against statsmodels' {theirs:.1f}: {theirs / ours:.0f}×")


def race(folder: Path, stocks: int, sessions: int) -> None:
    write_files(folder, stocks, sessions)
    run = "-m", "cyclecast", "run"
    print_header(["Work", "Seconds", "CPU s", "Peak GB"])
    script = Path(__file__).with_name("plain_script.py").resolve()
    plain = timed("The plain script", folder, script, "bars", "plain.duckdb")
    build = timed("Files to features", folder, *run, "--to", "features")
    difference = largest_difference(folder)
    train = timed("Training and backtest of naive and ridge", folder, *run, "--to", "champion")
    # The same champion, with none of the rows.
    aside = folder / "rebuilt"
    shutil.copytree(folder / ".cyclecast", aside, ignore=shutil.ignore_patterns("*.duckdb"))
    os.environ["CYCLECAST_HOME"] = str(aside)
    rebuild = timed("Files to forecasts, with that champion", folder, "-c", TO_FORECASTS)
    shutil.rmtree(os.environ.pop("CYCLECAST_HOME"))
    timed("The first forecast", folder, "-c", TO_FORECASTS)
    for day in ("day0.csv", "day1.csv"):  # the second also has earlier forecasts to score
        (folder / day).rename(folder / "bars" / day)
        new_day = timed("One new day, file to forecasts", folder, "-c", TO_FORECASTS)
    print(f"\nFiles to features: {plain / build:.1f}×; the tables differ by {difference:.0e}")
    print(f"One new day: {rebuild / new_day:.1f}×; {(build + train) / new_day:.1f}× with training")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stocks", type=int, default=5_000)
    parser.add_argument("--sessions", type=int, default=2_500)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        race((arguments.folder or Path(scratch)).resolve(), arguments.stocks, arguments.sessions)
    race_filters(arguments.stocks, arguments.sessions)


if __name__ == "__main__":
    main()
