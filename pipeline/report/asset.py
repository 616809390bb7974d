"""The `report` asset."""

import dagster as dg

from cyclecast.assets.orchestration import OpenDataset


@dg.asset(deps=["forecasts", "challengers"], kinds={"mlflow"})
def report(dataset: OpenDataset) -> dg.MaterializeResult:
    """The morning's page: what needs attention, the forecasts, and how they have fared."""
    from cyclecast.assets.promotion.succession import current_champion
    from cyclecast.report.page import write_report

    path = write_report(dataset)
    dataset.say(f"The report is {path}")
    link = (
        f"{dataset.tracking.page_of(current_champion(dataset).run_id)}/artifacts/report/report.html"
    )
    return dg.MaterializeResult(
        metadata={"in_mlflow": dg.MetadataValue.url(link), "file": dg.MetadataValue.path(path)}
    )
