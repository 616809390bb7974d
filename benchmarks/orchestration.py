"""What Dagster and MLflow cost in a first run of the sample, beside a pipeline that does nothing.

    python benchmarks/orchestration.py

Each side is a process in a fresh folder, so both pay for the imports and for creating the stores.
Ours is sampled every 5 ms, and each moment goes to the innermost frame that `PARTS` names.
"""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType

from measure import print_header, print_row, timed

ASSETS, CHECKS, RUNS = 12, 7, 8  # of the sample's run
FRAMEWORKS, SHOWN, WORK = "Dagster and MLflow", "Plots and previews for their pages", "The work"
PARTS = {
    FRAMEWORKS: (
        *("dagster", "mlflow", "cyclecast.automation"),
        *(
            f"cyclecast.assets.storage.{name}"
            for name in ("tracking", "registry", "mlflow_store", "packaging")
        ),
    ),
    SHOWN: ("cyclecast.assets.plots", "cyclecast.assets.orchestration"),
    WORK: ("cyclecast.",),
}
HELPERS = [
    f"cyclecast.assets.storage.{name}" for name in ("database", "store", "tables")
]  # whoever calls them pays


def part_of(frame: FrameType | None) -> str:
    while frame:
        module = frame.f_globals.get("__name__", "")
        for part, prefixes in PARTS.items():
            if module.startswith(prefixes) and module not in HELPERS:
                return part
        frame = frame.f_back
    return WORK


def sampled_run() -> None:
    seconds, last = Counter[str](), time.perf_counter()

    def sample(_: int, frame: FrameType | None) -> None:
        nonlocal last
        before, last = last, time.perf_counter()
        seconds[part_of(frame)] += last - before

    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    from cyclecast import api

    api.run("sample")
    signal.setitimer(signal.ITIMER_REAL, 0)
    for part in PARTS:
        print_row(part, f"{seconds[part]:.1f}", "", "")


def empty_run() -> None:
    import dagster as dg
    import mlflow

    names = [f"asset{number}" for number in range(ASSETS)]
    assets = [
        dg.asset(name=name, deps=names[:number][-1:])(lambda: None)
        for number, name in enumerate(names)
    ]
    checks = [
        dg.asset_check(asset=name, name="check")(lambda: dg.AssetCheckResult(passed=True))
        for name in names[:CHECKS]
    ]
    with dg.DagsterInstance.local_temp(str(Path.cwd()), {"telemetry": {"enabled": False}}) as store:
        quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
        dg.materialize([*assets, *checks], instance=store, run_config=quiet)
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    for _ in range(RUNS):
        with mlflow.start_run():
            pass


if __name__ == "__main__":
    if sys.argv[1:]:
        {"sampled": sampled_run, "empty": empty_run}[sys.argv[1]]()
    else:
        from cyclecast.assets.storage.mlflow_store import QUIET

        os.environ |= QUIET
        script = Path(__file__).resolve()
        print_header(["Part", "Seconds", "CPU s", "Peak GB"])
        with TemporaryDirectory() as ours, TemporaryDirectory() as empty:
            subprocess.run([sys.executable, script, "sampled"], cwd=ours, check=True)
            timed("Empty assets and runs", Path(empty), script, "empty")
            timed("The sample again, unchanged", Path(ours), "-m", "cyclecast", "run")
