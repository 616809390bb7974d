"""The `forecasts` asset."""

import dagster as dg

from cyclecast.assets.orchestration import OpenDataset, as_image, described
from cyclecast.assets.storage.tables import series_rows


@dg.asset(deps=["champion", "features"], kinds={"duckdb"})
def forecasts(dataset: OpenDataset) -> dg.MaterializeResult:
    """The champion's dated forecasts, appended to the ledger and joined to actuals as they come."""
    from cyclecast.assets import plots
    from cyclecast.assets.forecasts.issue import issue_forecasts
    from cyclecast.assets.forecasts.latest import latest_forecast, stale_series

    added = issue_forecasts(dataset)
    latest = latest_forecast(dataset)
    name, origin = latest[["series_id", "origin"]].iloc[0]
    shown = latest[latest["series_id"] == name]
    rows = series_rows(dataset.database, dataset.name, "clean", name)
    history = rows.set_index("ts")["value"][:origin]
    metadata = described(
        dataset,
        "forecasts",
        latest.head(10),
        rows_added=added,
        origin=str(origin),
        stale_series=len(stale_series(dataset)),
        plot=as_image(plots.fan(history[-max(40, 4 * len(shown)) :], shown)),
    )
    return dg.MaterializeResult(metadata=metadata)
