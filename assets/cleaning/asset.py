"""The `clean` and `suspensions` assets."""

from collections.abc import Iterator

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.orchestration import Result, as_image, built, example_series, stage
from cyclecast.assets.storage.tables import series_rows


@stage("clean", "suspensions")
def clean(dataset: Dataset) -> Iterator[Result]:
    """Observed rows only. Prices are forward-adjusted, with suspended sessions taken out.

    Sessions on which a listed stock did not trade.
    """
    from cyclecast.assets import plots
    from cyclecast.assets.refresh import clean_rows

    clean_rows(dataset)
    profile, shown = dataset.rows.profile, example_series(dataset)
    rows, halts = (series_rows(dataset.store, table, shown) for table in ("clean", "suspensions"))
    plot = as_image(plots.adjustment(rows, halts, dataset.rows.target.relative))
    understood = dict(profile.describe()) | {"Warning": " ".join(profile.warnings) or "none"}
    yield built(dataset, "clean", **understood, plot=plot)
    yield built(dataset, "suspensions")
