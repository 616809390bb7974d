"""When a night's refits are not enough, and the dataset needs a full run. Loads no model."""

from cyclecast.assets.config import load_settings
from cyclecast.assets.dataset import Dataset, digest
from cyclecast.assets.storage import journal
from cyclecast.assets.storage.registry import CHAMPION

# These say when to work, or where more rows of the same kind are. The rest shape the models.
OPERATIONAL = {
    "schedule",
    "retrain_seconds",
    "drift",
    "keep_versions",
    "webhook",
    "dask_scheduler",
    "paths",
    "symbols",
    *("database", "database_timeout", "reread_days", "forecast_table", "forecast_database"),
}


def configured(dataset: Dataset) -> str:
    """A hash of the settings in `cyclecast.toml`, without those given for one run."""
    settings = load_settings(dataset.project, dataset.name)
    return digest(settings.model_dump(exclude=OPERATIONAL, exclude_defaults=True))


def needs_full_run(dataset: Dataset) -> bool:
    return (
        dataset.state("champion") is None
        or dataset.state("configured") != configured(dataset)
        or CHAMPION not in dataset.registry.aliases()
    )


def ask_for_full_run(dataset: Dataset, reason: str) -> None:
    """Once for each reason, since a pinned champion outlasts the run."""
    if dataset.state("outdated") != reason:
        event = journal.Event(
            dataset.today, "outdated", f"{reason} The next night makes a full run."
        )
        with dataset.recording(event) as connection:
            journal.set_state(connection, dataset.name, "outdated", reason)
            journal.set_state(connection, dataset.name, "champion", None)
