"""Which work a dataset is due. Deciding it loads no model, and neither Dagster nor MLflow."""

from collections.abc import Callable
from typing import NamedTuple

from cyclecast.assets.checkup import check_up
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drift.watch import open_incidents, watch
from cyclecast.assets.forecasts.delivery import undelivered
from cyclecast.assets.forecasts.latest import Issued
from cyclecast.assets.graph import ASSETS
from cyclecast.assets.ingestion.files import vanished_paths
from cyclecast.assets.ingestion.load import has_new_data
from cyclecast.assets.origins import latest_origin
from cyclecast.assets.promotion.champions import find_champion
from cyclecast.assets.promotion.chosen import Chosen, needs_full_run
from cyclecast.assets.storage import tables
from cyclecast.models.errors import UserError

RETRIED = {"night", "run", "sources", "outdated"}  # alerts that a night may be able to close


class Work(NamedTuple):
    job: str
    assets: tuple[str, ...]
    promote: bool = False  # the best candidate goes live without a contest

    @property
    def chooses(self) -> bool:
        """Whether `champion` weighs the candidates, or only shows the version that is live."""
        upkeep = self.job in (NIGHT.job, RESPONSE.job, PUBLISH.job) and "metrics" not in self.assets
        return "champion" in self.assets and not upkeep

    @property
    def topic(self) -> str:
        """Of the alert when it fails. Only a run from the files on closes that of one that was."""
        return "night" if "raw" in self.assets else "run"


TRAIN = Work("train", tuple(name for name in ASSETS if name != "challengers"))
FULL_NIGHT = Work("night", TRAIN.assets)
PUBLISH = Work("publish", ("suspects", "features", "champion", "forecasts", "report"))
RESPONSE = Work("drift_response", (*PUBLISH.assets, "challengers"))
NIGHT = Work("night", ("raw", "clean", "suspensions", *RESPONSE.assets))
# Where `--to` stops for a table that is written by another asset, or together with the next.
STOPS = {"clean": "suspensions", "jumps": "suspensions", "series": "suspensions"}
STOPS |= {"suspects": "features", "patch_geometry": "patches", "backtest": "metrics"}
STOPS |= {"events": "champion"}


def train_up_to(table: str | None) -> Work:
    last = STOPS.get(table or "", table or "report")
    if last not in TRAIN.assets:
        raise UserError(f"--to takes one of {', '.join(TRAIN.assets)}; got {table!r}.")
    return Work(TRAIN.job, TRAIN.assets[: TRAIN.assets.index(last) + 1])


def run_night(dataset: Dataset, run: Callable[[Work], object]) -> None:
    """What the schedule asks for, and then what the sensors do, even if that failed."""
    if first := tonight(dataset):
        run(first)
    else:
        dataset.say(why_skipped(dataset))
    if first != FULL_NIGHT and dataset.store.state(Chosen).asked:
        run(FULL_NIGHT)
    with dataset.locked():
        work = response(dataset)
    if work:
        run(work)
    if is_unpublished(dataset):
        run(PUBLISH)


def tonight(dataset: Dataset) -> Work | None:
    check_up(dataset)
    if needs_full_run(dataset):
        return FULL_NIGHT
    project, store, settings = dataset.project, dataset.store, dataset.settings
    if (
        store.state(Chosen).rows != dataset.rows.stamp  # they came by `add`, or a night failed
        or store.state(Issued).expected != dataset.health.read().expected  # one was restored
        or RETRIED & dataset.health.alerts.keys()
        or undelivered(dataset)
        or vanished_paths(project, settings)
        or has_new_data(project, dataset.name, settings)
    ):
        return NIGHT
    check_up(dataset, looked=True)
    return None


def response(dataset: Dataset) -> Work | None:
    """Call with the dataset locked. Tests the residuals that have matured for a break."""
    if not dataset.settings.drift:
        return None
    watch(dataset)
    return RESPONSE if len(open_incidents(dataset)) and can_learn(dataset) else None


def can_learn(dataset: Dataset) -> bool:
    """Not from a day that gave no forecast, and not if the champion is about to be replaced."""
    store, rows = dataset.store, dataset.rows
    issued = store.state(Issued)
    due = latest_origin(rows.today, rows.profile.timeline, issued.origin_time)
    return issued.origin == due and not store.state(Chosen).asked


def is_unpublished(dataset: Dataset) -> bool:
    """Whether the forecast is behind the champion or the rows, or the report behind the alerts."""
    if not dataset.registry.aliases() or not tables.has_rows(dataset.store, "forecasts"):
        return False
    try:
        champion = find_champion(dataset)
    except UserError:  # the alias is on someone else's version
        return True
    issued = dataset.store.state(Issued)
    current = champion and (issued.run_id, issued.rows) == (champion.run_id, dataset.rows.cleaned)
    return not (current and dataset.health.read().in_report)


def why_skipped(dataset: Dataset) -> str:
    last = dataset.rows.profile.timeline.spelled(dataset.rows.today)
    return f"No new data: no file of {dataset.name} has changed, and its last row is {last}."
