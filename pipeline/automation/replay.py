"""The nightly loop over past dates. It calls what the night and the sensor call, in their order."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from cyclecast.assets.dataset import Dataset, progress_bar
from cyclecast.assets.drift.watch import open_incidents, watch
from cyclecast.assets.evaluation.backtest import run_backtests
from cyclecast.assets.forecasts.issue import issue_forecasts
from cyclecast.assets.forecasts.origins import nightly_origins
from cyclecast.assets.project import Project
from cyclecast.assets.promotion.succession import current_champion
from cyclecast.assets.storage import journal, ledger, results
from cyclecast.assets.storage.database import Database, ScratchDatabase, replace
from cyclecast.assets.training.candidates import train_candidates
from cyclecast.assets.training.champion import choose_champion
from cyclecast.assets.training.night import maintain
from cyclecast.models.errors import UserError


def run_replay(
    dataset: Dataset, start: pd.Timestamp, end: pd.Timestamp, retrain_every: int
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Only `replay_events` is written to the dataset's own store."""
    panel = dataset.panel
    days = panel.timeline.local(panel.times).normalize()
    before, replayed = panel.times[days < start], panel.times[(days >= start) & (days <= end)]
    if before.empty or replayed.empty:
        raise UserError(
            f"A replay needs rows before --start, and rows from --start to --end. The data runs "
            f"from {days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}."
        )
    nights = replayed[nightly_origins(replayed, panel.timeline)]
    with _scratch_copy(dataset) as scratch:
        dataset.say(f"Training on the rows before {start:%Y-%m-%d}")
        scratch.use_rows(panel.until(before[-1]))
        train_candidates(scratch)
        run_backtests(scratch)
        choose_champion(scratch)
        issue_forecasts(scratch)
        prepared = len(journal.events(scratch.database, scratch.name))
        with progress_bar("Replaying") as on_step:
            for count, today in enumerate(nights, start=1):
                scratch.use_rows(panel.until(today))
                _one_night(scratch, refit=bool(retrain_every) and count % retrain_every == 0)
                on_step(count, len(nights))
        events = journal.events(scratch.database, scratch.name, after=prepared)
        scores = {"nights": len(nights), "incidents": int((events["kind"] == "drift").sum())}
        summary = (
            scores | _live_scores(scratch) | results.upkeep_costs(scratch.database, scratch.name)
        )
    live = Database(dataset.project.home)
    with live.write() as connection:
        replace(connection, "replay_events", events, dataset.name)
    live.publish_snapshot()
    return events, summary


def _one_night(dataset: Dataset, refit: bool) -> None:
    issue_forecasts(dataset)
    maintain(dataset, refit)
    if dataset.settings.drift:
        watch(dataset)
        if len(open_incidents(dataset)):
            maintain(dataset, refit=False)


def _live_scores(dataset: Dataset) -> dict[str, float]:
    target = dataset.registry.load(current_champion(dataset)).target
    rows = ledger.live_outcomes(dataset.database, dataset.name, dataset.today)
    return target.summarise([target.by_origin(target.forecasts_from(rows))]) if len(rows) else {}


@contextmanager
def _scratch_copy(dataset: Dataset) -> Iterator[Dataset]:
    """The dataset's rows in a store of their own, with no models, webhook or tracking server."""
    settings = dataset.settings.model_copy(update={"webhook": None, "test_start": None})
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        home = Path(folder)
        with closing(ScratchDatabase(home)) as database:
            dataset.database.copy_to(database.path)
            with database.write() as connection:
                results.clear_results(connection, dataset.name)
            scratch = Dataset(Project(dataset.project.root, home), dataset.name, settings, database)
            scratch.tracking_uri, scratch.say = None, lambda message: None
            scratch.registry.private = True
            yield scratch
