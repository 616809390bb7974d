"""The order in which the live assets are built."""

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.forecasts.issue import issue_forecasts
from cyclecast.assets.night.plan import Work
from cyclecast.assets.night.upkeep import maintain
from cyclecast.assets.promotion.champions import follow_alias
from cyclecast.assets.training.champion import choose_champion


def keep_live(dataset: Dataset, work: Work, refit: bool = True) -> None:
    """The forecast comes before the upkeep, so that a slow or failing refit cannot cost it."""
    follow_alias(dataset)
    if work.chooses:
        choose_champion(dataset)
    if "forecasts" in work.assets:
        issue_forecasts(dataset)
    if "challengers" in work.assets:
        maintain(dataset, refit)
