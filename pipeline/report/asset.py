"""The `report` asset."""

from collections.abc import Iterator

import dagster as dg

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.graph import Builds
from cyclecast.assets.orchestration import Result, current_work, stage
from cyclecast.assets.promotion.champions import current_champion


@stage("report", kinds=["mlflow"])
def report(dataset: Dataset) -> Iterator[Result]:
    """The morning's page: what needs attention, the forecasts, and how they have fared."""
    from cyclecast.report.page import write_report

    Builds(dataset).require_needs("report")
    dataset.health.clear("run", "store", current_work().topic)  # the run has come through
    if current_work().chooses:
        dataset.health.clear("refits")
    with dataset.health.editing() as record:
        record.in_report = True  # first, so that an alert which comes meanwhile is not missed
    path = write_report(dataset)
    dataset.say(f"The report is {path}")
    run = dataset.tracking.page_of(current_champion(dataset).run_id)
    link = dg.MetadataValue.url(f"{run}/artifacts/report/report.html")
    yield dg.MaterializeResult(
        asset_key="report", metadata={"in_mlflow": link, "file": dg.MetadataValue.path(path)}
    )
