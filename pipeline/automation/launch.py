"""Runs the pipeline's jobs in this process, recorded where the Dagster UI reads."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import dagster as dg
from filelock import FileLock

from cyclecast.assets.config import load_settings
from cyclecast.assets.night.plan import Work
from cyclecast.assets.project import Project
from cyclecast.automation import jobs
from cyclecast.models.errors import UserError

INSTANCE_SETTINGS = "telemetry:\n  enabled: false\nnux:\n  enabled: false\n"


class RunFailedError(UserError):
    """A run ended in failure. The Dagster UI has the whole log."""


def dagster_home(project: Project) -> Path:
    """Made once, under a lock, so that simultaneous or killed first runs leave it whole."""
    home, draft = project.home / "dagster", project.home / "dagster.new"
    project.home.mkdir(parents=True, exist_ok=True)
    with FileLock(project.home / "dagster.lock"):
        if not home.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            dg.DagsterInstance.local_temp(str(draft)).dispose()
            draft.rename(home)
        settings = home / "dagster.yaml"
        if not settings.exists() or not settings.stat().st_size:
            settings.write_text(INSTANCE_SETTINGS, encoding="utf-8")
    return home


def run_job(project: Project, name: str, work: Work, overrides: Sequence[str] = ()) -> list[str]:
    """Do some work on one dataset. Returns the warnings of its checks."""
    load_settings(project, name, overrides)  # a mistake here needs no run
    definition = jobs.pipeline_definitions(project, name).resolve_job_def(work.job)
    assets, checks = jobs.selection(work)
    definition = definition.get_subset(
        asset_selection=set(assets), asset_check_selection=set(checks)
    )
    # Capturing output would take the terminal from the progress bar.
    uncaptured = {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
    home = str(dagster_home(project))
    with dg.DagsterInstance.local_temp(home, overrides={"compute_logs": uncaptured}) as instance:
        result = definition.execute_in_process(
            partition_key=name,
            instance=instance,
            raise_on_error=False,
            run_config={
                "resources": {"dataset": {"config": {"set": list(overrides)}}},
                "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            },
        )
    failed = [check for check in result.get_asset_check_evaluations() if not check.passed]
    if not result.success:
        if any(map(_was_interrupted, result.all_events)):  # Dagster has swallowed the signal
            raise KeyboardInterrupt
        blocked = [c.description or "" for c in failed if c.severity == dg.AssetCheckSeverity.ERROR]
        raise RunFailedError(" ".join(blocked) or failure_message(result.all_events))
    return [check.description or check.check_name for check in failed]


def _was_interrupted(event: dg.DagsterEvent) -> bool:
    error = getattr(event.event_specific_data, "error", None)
    return bool(
        error and error.cls_name in ("DagsterExecutionInterruptedError", "KeyboardInterrupt")
    )


def failure_message(events: Iterable[dg.DagsterEvent]) -> str:
    """The cause of the first failure, in the words of whatever raised it."""
    failures = [event for event in events if event.is_failure]
    for event in failures:
        error = getattr(event.event_specific_data, "error", None)
        while error and error.cause and (error.cls_name or "").startswith("Dagster"):
            error = error.cause
        if error and error.cls_name == UserError.__name__:
            return error.message.partition(": ")[2].strip()
        if error:
            where = "".join(error.stack[-1:]).strip()
            return f"{event.step_key or 'The run'} stopped with {error.message.strip()}\n{where}"
    return (failures[0].message if failures else None) or "The run was interrupted."
