"""A nightly schedule for each dataset."""

import re
from contextlib import suppress

import dagster as dg
import tzlocal

from cyclecast.assets.config import NIGHTLY
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.hashing import digest
from cyclecast.assets.health.alerts import STORE_ERRORS
from cyclecast.assets.listing import Listing
from cyclecast.assets.night import plan
from cyclecast.assets.orchestration import PARTITION_TAG
from cyclecast.assets.project import Project
from cyclecast.assets.storage import overview
from cyclecast.assets.storage.database import impatient
from cyclecast.assets.storage.snapshot import Snapshot
from cyclecast.automation import jobs
from cyclecast.automation.failures import UNDER_WAY, close_killed_runs

UNFINISHED = [dg.DagsterRunStatus.QUEUED, *UNDER_WAY]
LOADING_SECONDS, TICK_SECONDS = 2, 40  # of waiting for the store. Dagster gives a tick 60


def nightly_schedules(project: Project) -> list[dg.ScheduleDefinition]:
    listing, zones, schedules = Listing(project), _market_timezones(project), []
    for name in listing.names:
        settings, _ = listing.settings(name)  # its own ticks will tell of a mistake
        cron = settings.schedule if settings else NIGHTLY
        if cron != "off":
            zone = zones.get(name) or tzlocal.get_localzone_name()
            schedules.append(_schedule(project, name, cron, zone))
    return schedules


def _market_timezones(project: Project) -> dict[str, str | None]:
    """The definitions must load whatever state the store is in, or nothing could tell of it."""
    for database in (project.database, Snapshot(project.home)):
        with suppress(*STORE_ERRORS), impatient(LOADING_SECONDS):
            return overview.market_timezones(database)
    return {}


def _schedule(project: Project, name: str, cron: str, zone: str) -> dg.ScheduleDefinition:
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)

    @dg.schedule(
        name=f"nightly_{plain}" if plain == name else f"nightly_{plain}_{digest(name)[:6]}",
        job=jobs.night,
        cron_schedule=cron,
        execution_timezone=zone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=f"Ingests what is new in {name}, forecasts, and retrains.",
    )
    def nightly(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        dataset = Dataset.open(project, name)
        if context.instance_ref:
            close_killed_runs(context.instance, dataset)
            own = dg.RunsFilter(job_name="night", statuses=UNFINISHED, tags={PARTITION_TAG: name})
            if context.instance.get_runs_count(own):
                return dg.SkipReason(f"The last night of {name} has not finished.")
        try:
            with impatient(TICK_SECONDS):
                work = plan.tonight(dataset)
                return (
                    jobs.request(name, work) if work else dg.SkipReason(plan.why_skipped(dataset))
                )
        except Exception:  # a run can wait for longer, and its failure is an alert
            return jobs.request(name, plan.NIGHT)

    return nightly
