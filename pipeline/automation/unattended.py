"""The night without the Dagster daemon. Dagster itself is imported only if there is work."""

from contextlib import suppress

from cyclecast.assets.checkup import check_up
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.night import plan
from cyclecast.assets.storage.snapshot import publishing
from cyclecast.models.errors import UserError


def night(dataset: Dataset) -> list[str]:
    """Returns the warnings of the checks, and raises whatever is still failing at the end."""
    warnings: list[str] = []

    def run(work: plan.Work) -> None:
        from cyclecast.automation import launch

        with suppress(launch.RunFailedError):  # it is an alert now, and what follows may mend it
            warnings.extend(launch.run_job(dataset, work))

    try:
        with publishing(dataset.store.database):
            plan.run_night(dataset, run)
    except Exception as error:
        cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        if not dataset.health.detail("night"):
            dataset.health.report("night", "failed", f"The night failed: {cause}", [cause])
        raise
    check_up(dataset)
    if failures := [*filter(None, map(dataset.health.detail, ("settings", "night", "run")))]:
        raise UserError(" ".join(failures))
    return list(dict.fromkeys(warnings))


def publish(dataset: Dataset, wait: bool = False) -> None:
    """Bring the forecast, the report and Dagster into line with the champion and the rows.

    Unless asked to `wait`, it leaves that to a run under way, and a failure to its alert.
    """
    if dataset.project.trial:
        return
    check_up(dataset)
    if (wait or not dataset.is_busy) and plan.is_unpublished(dataset):
        from cyclecast.automation import launch

        try:
            launch.run_job(dataset, plan.PUBLISH)
        except launch.RunFailedError:
            if wait:
                raise
