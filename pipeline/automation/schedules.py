"""A nightly schedule for each dataset."""

import re

import dagster as dg
import tzlocal

from cyclecast.assets.config import NIGHTLY, dataset_names, load_settings
from cyclecast.assets.dataset import Dataset, digest
from cyclecast.assets.forecasts.delivery import undelivered
from cyclecast.assets.orchestration import PARTITION_TAG
from cyclecast.assets.project import Project
from cyclecast.assets.storage import cleaned
from cyclecast.assets.training.outdated import needs_full_run
from cyclecast.automation import jobs
from cyclecast.models.errors import UserError

UNFINISHED = [dg.DagsterRunStatus[status] for status in ("QUEUED", "STARTING", "STARTED")]


def nightly_schedules(project: Project) -> list[dg.ScheduleDefinition]:
    schedules = (_schedule(project, name) for name in dataset_names(project))
    return [schedule for schedule in schedules if schedule]


def plan_night(dataset: Dataset) -> list[dg.AssetKey]:
    """The assets that tonight's run needs, if any."""
    from cyclecast.assets.ingestion.files import vanished_paths
    from cyclecast.assets.ingestion.load import has_new_data

    for path in vanished_paths(dataset.project, dataset.settings):
        dataset.record("failed", f"{path} is gone. Restore it, or take it out of `paths`.")
    if needs_full_run(dataset):
        return [asset.key for asset in jobs.CHAIN]
    new_files = has_new_data(dataset.project, dataset.name, dataset.settings)
    # Rows may also have come in through `cyclecast add`, or on a night that then failed.
    if new_files or dataset.state("maintained") != dataset.rows_stamp() or undelivered(dataset):
        return [asset.key for asset in jobs.NIGHT]
    return []


def why_skipped(dataset: Dataset) -> str:
    return (
        f"No new data: no file of {dataset.name} has changed, and its last row is {dataset.today}."
    )


def _schedule(project: Project, name: str) -> dg.ScheduleDefinition | None:
    try:
        cron = load_settings(project, name).schedule
    except UserError:  # its own ticks will say so, and the other datasets go on
        cron = NIGHTLY
    if cron == "off":
        return None
    profile = cleaned.load_profile(project.database, name)
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)

    @dg.schedule(
        name=f"nightly_{plain}" if plain == name else f"nightly_{plain}_{digest(name)[:6]}",
        job=jobs.night,
        cron_schedule=cron,
        execution_timezone=(profile and profile.market_timezone) or tzlocal.get_localzone_name(),
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=f"Ingests what is new in {name}, forecasts, and retrains.",
    )
    def nightly(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        unfinished = dg.RunsFilter(
            job_name="night", statuses=UNFINISHED, tags={PARTITION_TAG: name}
        )
        if context.instance_ref and context.instance.get_runs_count(unfinished):
            return dg.SkipReason(f"The last night of {name} has not finished.")
        dataset = Dataset.open(project, name)
        if assets := plan_night(dataset):
            return dg.RunRequest(partition_key=name, asset_selection=assets)
        return dg.SkipReason(why_skipped(dataset))

    return nightly
