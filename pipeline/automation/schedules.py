"""A nightly schedule for each dataset."""

import re

import dagster as dg
import tzlocal

from cyclecast.assets.config import NIGHTLY, dataset_names, load_settings
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.hashing import digest
from cyclecast.assets.night.plan import tonight, why_skipped
from cyclecast.assets.orchestration import PARTITION_TAG
from cyclecast.assets.project import Project
from cyclecast.assets.storage import cleaned
from cyclecast.automation import jobs
from cyclecast.models.errors import UserError

UNFINISHED = [dg.DagsterRunStatus[status] for status in ("QUEUED", "STARTING", "STARTED")]


def nightly_schedules(project: Project) -> list[dg.ScheduleDefinition]:
    schedules = (_schedule(project, name) for name in dataset_names(project))
    return [schedule for schedule in schedules if schedule]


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
        if work := tonight(dataset):
            return jobs.request(name, work)
        return dg.SkipReason(why_skipped(dataset))

    return nightly
