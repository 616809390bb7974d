"""The `report` asset."""

import dagster as dg

from cyclecast.assets.graph import Builds
from cyclecast.assets.orchestration import OpenDataset, stage
from cyclecast.assets.promotion.champions import current_champion


@stage("report", kinds=["mlflow"])
def report(dataset: OpenDataset) -> dg.MaterializeResult:
    """The morning's page: what needs attention, the forecasts, and how they have fared."""
    from cyclecast.report.page import write_report

    Builds(dataset).require_needs("report")
    path = write_report(dataset)
    dataset.say(f"The report is {path}")
    run = dataset.tracking.page_of(current_champion(dataset).run_id)
    link = dg.MetadataValue.url(f"{run}/artifacts/report/report.html")
    return dg.MaterializeResult(metadata={"in_mlflow": link, "file": dg.MetadataValue.path(path)})
