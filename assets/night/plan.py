"""Which work a dataset is due. Deciding it loads no model, and neither Dagster nor MLflow."""

from collections.abc import Callable
from typing import NamedTuple

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drift.watch import open_incidents, watch
from cyclecast.assets.forecasts.delivery import undelivered
from cyclecast.assets.graph import ASSETS
from cyclecast.assets.ingestion.files import vanished_paths
from cyclecast.assets.ingestion.load import has_new_data
from cyclecast.assets.promotion.chosen import Chosen, needs_full_run
from cyclecast.models.errors import UserError


class Work(NamedTuple):
    job: str
    assets: tuple[str, ...]

    @property
    def chooses(self) -> bool:
        """Whether `champion` weighs the candidates, or only shows the version that is live."""
        upkeep = self.job in (NIGHT.job, RESPONSE.job) and "metrics" not in self.assets
        return "champion" in self.assets and not upkeep


TRAIN = Work("train", tuple(name for name in ASSETS if name != "challengers"))
FULL_NIGHT = Work("night", TRAIN.assets)
RESPONSE = Work(
    "drift_response", ("suspects", "features", "champion", "forecasts", "challengers", "report")
)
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
    """What the schedule asks for, and then what the sensor does."""
    if work := tonight(dataset):
        run(work)
    else:
        dataset.say(why_skipped(dataset))
    with dataset.locked():
        work = response(dataset)
    if work:
        run(work)


def tonight(dataset: Dataset) -> Work | None:
    for path in vanished_paths(dataset.project, dataset.settings):
        dataset.record("failed", f"{path} is gone. Restore it, or take it out of `paths`.")
    if needs_full_run(dataset):
        return FULL_NIGHT
    # Rows may also have come in through `cyclecast add`, or on a night that then failed.
    behind = dataset.store.state(Chosen).rows != dataset.rows.stamp
    if (
        behind
        or undelivered(dataset)
        or has_new_data(dataset.project, dataset.name, dataset.settings)
    ):
        return NIGHT
    return None


def response(dataset: Dataset) -> Work | None:
    """Call with the dataset locked. Tests the residuals that have matured for a break."""
    if not dataset.settings.drift:
        return None
    watch(dataset)
    return RESPONSE if len(open_incidents(dataset)) else None


def why_skipped(dataset: Dataset) -> str:
    last = dataset.rows.today
    return f"No new data: no file of {dataset.name} has changed, and its last row is {last}."
