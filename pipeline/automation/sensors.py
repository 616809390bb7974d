"""The sensors: one launches the response to drift, and one reports failed runs."""

import time
from collections.abc import Iterator

import dagster as dg
from filelock import Timeout

from cyclecast.assets.config import dataset_names
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drift.watch import open_incidents
from cyclecast.assets.night.plan import response
from cyclecast.assets.orchestration import PARTITION_TAG
from cyclecast.assets.project import Project
from cyclecast.automation import jobs
from cyclecast.automation.launch import failure_message
from cyclecast.models.errors import UserError

INCIDENT_TAG = "cyclecast/incident"
ATTEMPTS, RETRY_SECONDS = 6, 20  # the wait triples each time; after that the next night answers it
START_SECONDS = 180  # a started run that has not locked its dataset by now was killed


def drift_sensor(project: Project) -> dg.SensorDefinition:
    @dg.sensor(job=jobs.drift_response, default_status=dg.DefaultSensorStatus.RUNNING)
    def structural_break(
        context: dg.SensorEvaluationContext,
    ) -> Iterator[dg.RunRequest | dg.SkipReason]:
        """Tests the matured residuals of each dataset, and launches retraining on a break."""
        outcomes: dict[str, dg.RunRequest | str] = {}
        for name in dataset_names(project):
            try:
                outcomes[name] = _look(context.instance, Dataset.open(project, name))
            except UserError as error:  # one dataset's mistake must not blind the others
                outcomes[name] = str(error)
        requests = [each for each in outcomes.values() if isinstance(each, dg.RunRequest)]
        yield from requests
        if not requests:
            yield dg.SkipReason("; ".join(f"{name}: {why}" for name, why in outcomes.items()))

    return structural_break


def failure_sensor(project: Project) -> dg.SensorDefinition:
    @dg.run_failure_sensor(default_status=dg.DefaultSensorStatus.RUNNING)
    def failed_run(context: dg.RunFailureSensorContext) -> None:
        """Records a failed run in `events`, and tells the dataset's webhook."""
        run = context.dagster_run
        if (name := run.tags.get(PARTITION_TAG)) in dataset_names(project):
            cause = failure_message([*context.get_step_failure_events(), context.failure_event])
            Dataset.open(project, name).record("failed", f"Run {run.run_id[:8]} failed: {cause}")

    return failed_run


def _look(instance: dg.DagsterInstance, dataset: Dataset) -> dg.RunRequest | str:
    try:
        with dataset.lock.acquire(timeout=0):
            _fail_killed_runs(instance, dataset.name)
            work = response(dataset)
    except Timeout:
        return "a run is under way"
    if work is None:
        return "no break" if dataset.settings.drift else "drift is off"
    first = open_incidents(dataset).iloc[0]
    incident = f"{dataset.name}/{first['number']}/{first['ts']:%Y-%m-%d}"
    tried = instance.get_run_records(dg.RunsFilter(tags={INCIDENT_TAG: incident}))
    if any(not record.dagster_run.is_finished for record in tried):
        return "the response is queued"
    if len(tried) >= ATTEMPTS:
        return f"the response failed {len(tried)} times, and is left to the next night"
    if tried and time.time() < (tried[0].end_time or 0) + RETRY_SECONDS * 3 ** (len(tried) - 1):
        return "the response failed, and will be tried again"
    # A run key is spent even by a run that fails, so each attempt has its own.
    run_key = f"{incident}/{len(tried) + 1}"
    return jobs.request(dataset.name, work, run_key=run_key, tags={INCIDENT_TAG: incident})


def _fail_killed_runs(instance: dg.DagsterInstance, name: str) -> None:
    """Call with the dataset's lock in hand. A killed run would otherwise stay started for ever."""
    under_way = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
    for record in instance.get_run_records(
        dg.RunsFilter(statuses=under_way, tags={PARTITION_TAG: name})
    ):
        latest = instance.get_records_for_run(
            record.dagster_run.run_id, limit=1, ascending=False
        ).records
        if time.time() - (latest[0].timestamp if latest else 0) > START_SECONDS:
            instance.report_run_failed(record.dagster_run, "Its process was killed.")
