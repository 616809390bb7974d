"""The sensors: for a break in the errors, for whatever has fallen behind, and for failed runs."""

import time
from collections.abc import Callable, Iterator
from itertools import takewhile

import dagster as dg
from filelock import Timeout

from cyclecast.assets.checkup import check_up
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drift.watch import Answered, Watched, open_incidents
from cyclecast.assets.forecasts.latest import Issued
from cyclecast.assets.hashing import digest
from cyclecast.assets.health.alerts import STORE_ERRORS
from cyclecast.assets.listing import Listing
from cyclecast.assets.night import plan
from cyclecast.assets.orchestration import PARTITION_TAG, overrides_of
from cyclecast.assets.project import Project
from cyclecast.assets.promotion.chosen import Chosen
from cyclecast.assets.storage import mlflow_store, overview
from cyclecast.assets.storage.database import Busy, impatient
from cyclecast.assets.wording import some
from cyclecast.automation import jobs
from cyclecast.automation.failures import close_killed_runs, failure_message, report_failure
from cyclecast.automation.schedules import UNFINISHED
from cyclecast.models.errors import UserError

CAUSE_TAG, BREAK_TAG = "cyclecast/incident", "break"
ATTEMPTS, RETRY_SECONDS = 6, 20  # the wait triples each time; after that the next night answers it
STORE_SECONDS = 15
RUNNING = dg.DefaultSensorStatus.RUNNING

Outcome = dg.RunRequest | str  # or why there is none
Tick = Iterator[dg.RunRequest | dg.SkipReason]


def drift_sensor(project: Project) -> dg.SensorDefinition:
    @dg.sensor(job=jobs.drift_response, default_status=RUNNING)
    def structural_break(context: dg.SensorEvaluationContext) -> Tick:
        """Tests the matured residuals of each dataset, and launches retraining on a break."""
        database = project.database
        try:
            with impatient(STORE_SECONDS):
                issued, watched = (
                    overview.states(database, Issued),
                    overview.states(database, Watched),
                )
                answered = overview.states(database, Answered)
                incidents = overview.last_events(database, "drift")
                faults = overview.latest_faults(database)
        except STORE_ERRORS as error:  # the watchdog tells of it
            yield dg.SkipReason(str(error))
            return

        def look(name: str, listing: Listing) -> Outcome:
            unwatched = (
                name in issued and issued[name].origin != watched.get(name, Watched()).origin
            )
            if unwatched or incidents.get(name, 0) > answered.get(name, Answered()).event:
                outcome = _look_for_break(context.instance, Dataset.open(project, name, listing))
                if isinstance(outcome, dg.RunRequest):  # such a tick shows its cursor
                    context.update_cursor(f"{name}: {outcome.tags[BREAK_TAG]}")
                return outcome
            return listing.settings(name)[1] or faults.get(name, "no break")

        yield from _each_dataset(project, look)

    return structural_break


def watchdog_sensor(project: Project) -> dg.SensorDefinition:
    @dg.sensor(jobs=[jobs.night, jobs.publish], default_status=RUNNING)
    def watchdog(context: dg.SensorEvaluationContext) -> Tick:
        """Alerts on silence, retrains an outdated champion, and publishes a changed one."""
        database, instance = project.database, context.instance
        problem: str | None  # with the store. None while a run of ours has it
        try:
            with impatient(STORE_SECONDS):
                issued, chosen = (
                    overview.states(database, Issued),
                    overview.states(database, Chosen),
                )
                stamps, problem = overview.stamps(database), ""
        except STORE_ERRORS as error:
            problem = None if isinstance(error, Busy) else str(error)
        live = {} if project.tracking_uri else mlflow_store.read_champions(project.home)
        unfinished = instance.get_runs(dg.RunsFilter(statuses=UNFINISHED))
        started = {run.tags.get(PARTITION_TAG) for run in unfinished}
        running = {run.tags.get(PARTITION_TAG) for run in unfinished if not overrides_of(run)}

        def look(name: str, listing: Listing) -> Outcome:
            dataset = Dataset.open(project, name, listing)
            check_up(dataset)
            if problem is not None and problem != dataset.health.detail("disk"):
                dataset.health.report("store", "failed", problem, ["store"])
            if name in started:
                close_killed_runs(instance, dataset)
            if problem != "" or name in running:
                return problem or "a run is under way"
            if name in chosen and chosen[name].asked:
                return _attempt(instance, dataset, plan.FULL_NIGHT, digest(chosen[name]))
            record, last = dataset.health.read(), issued.get(name, Issued())
            champion = live.get(dataset.settings.mlflow_name or name)
            quiet = record.in_report and (last.run_id, last.rows) == (champion, stamps.get(name))
            if quiet or name not in chosen or not plan.is_unpublished(dataset):
                return f"{len(record.alerts)} open alert(s)" if record.alerts else "well"
            cause = digest(last, stamps.get(name), dataset.registry.aliases())
            return _attempt(instance, dataset, plan.PUBLISH, cause)

        yield from _each_dataset(project, look)

    return watchdog


def failure_sensor(project: Project) -> dg.SensorDefinition:
    @dg.run_failure_sensor(default_status=RUNNING)
    def failed_run(context: dg.RunFailureSensorContext) -> None:
        """Raises an alert for a failed run, unless a later one has succeeded."""
        run, instance = context.dagster_run, context.instance
        if (name := run.tags.get(PARTITION_TAG)) not in Listing(project).names:
            return
        same_job = dg.RunsFilter(job_name=run.job_name, tags={PARTITION_TAG: name})
        if not instance.get_runs(same_job, limit=1)[0].is_success:
            logs = instance.all_logs(run.run_id)
            cause = failure_message([each.dagster_event for each in logs if each.dagster_event])
            with impatient(STORE_SECONDS):
                report_failure(Dataset.open(project, name), run, cause)

    return failed_run


def _each_dataset(project: Project, look: Callable[[str, Listing], Outcome]) -> Tick:
    listing, outcomes = Listing(project), dict[str, Outcome]()
    for name in listing.names:
        try:
            with impatient(STORE_SECONDS):
                outcomes[name] = look(name, listing)
        except Exception as error:  # one dataset's fault must not blind the others
            outcomes[name] = str(error) if isinstance(error, UserError) else repr(error)
    requests = [each for each in outcomes.values() if isinstance(each, dg.RunRequest)]
    yield from requests
    if not requests:
        # Each tick is stored, so it names only a few, and those with most to say.
        told = sorted(outcomes, key=lambda name: -len(str(outcomes[name])))
        yield dg.SkipReason(some((f"{name}: {outcomes[name]}" for name in told), 20, "; "))


def _look_for_break(instance: dg.DagsterInstance, dataset: Dataset) -> Outcome:
    close_killed_runs(instance, dataset)
    try:
        with dataset.lock.acquire(timeout=0):
            work = plan.response(dataset)
    except Timeout:
        return "a run is under way"
    if work is None:
        faults = overview.latest_faults(dataset.store.database)
        return faults.get(dataset.name, "no break") if dataset.settings.drift else "drift is off"
    first = open_incidents(dataset).iloc[0]
    cause = f"{first['number']}/{first['ts']:%Y-%m-%d}"
    return _attempt(instance, dataset, work, cause, {BREAK_TAG: first["detail"]})


def _attempt(
    instance: dg.DagsterInstance,
    dataset: Dataset,
    work: plan.Work,
    cause: str,
    tags: dict[str, str] | None = None,
) -> Outcome:
    """A run for this cause, unless one is waiting or has only just failed."""
    key = f"{dataset.name}/{cause}"
    runs = instance.get_run_records(dg.RunsFilter(tags={CAUSE_TAG: key}))
    if any(not record.dagster_run.is_finished for record in runs):
        return f"a run of {work.job} is queued"
    failed = list(takewhile(lambda record: not record.dagster_run.is_success, runs))
    if len(failed) >= ATTEMPTS:
        return f"{work.job} failed {len(failed)} times, and is left to the next night"
    if failed and time.time() < (failed[0].end_time or 0) + RETRY_SECONDS * 3 ** (len(failed) - 1):
        return f"{work.job} failed, and will be tried again"
    # A run key is spent even by a run that fails, so each attempt has its own.
    tags = {CAUSE_TAG: key, **(tags or {})}
    return jobs.request(dataset.name, work, run_key=f"{key}/{len(runs) + 1}", tags=tags)
