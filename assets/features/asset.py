"""The `features` and `patches` assets."""

import dagster as dg

from cyclecast.assets.orchestration import (
    OpenDataset,
    as_image,
    as_table,
    described,
    example_series,
)
from cyclecast.assets.storage import tables

PLOTTED_ROWS = 750


@dg.asset(deps=["clean"], kinds={"duckdb"})
def features(dataset: OpenDataset) -> dg.MaterializeResult:
    """The one-sided HP trend, the cycle, its trailing σ, and z = cycle / σ.

    Each row depends on earlier rows only. Prices are in logs.
    """
    from cyclecast.assets import plots
    from cyclecast.assets.features.stored import store_features

    hp_lambda = store_features(dataset)
    shown = example_series(dataset)
    rows = tables.series_rows(dataset.database, dataset.name, "features", shown, PLOTTED_ROWS)
    plot = as_image(plots.decomposition(rows, dataset.profile.kind == "prices"))
    return dg.MaterializeResult(
        metadata=described(
            dataset, "features", hp_lambda=float(hp_lambda), plotted=shown, plot=plot
        )
    )


@dg.asset(deps=[features], kinds={"duckdb"})
def patches(dataset: OpenDataset) -> dg.MaterializeResult:
    """Window indices, split 70/15/15 by date with a label gap, and `semixer`'s patch geometry."""
    from cyclecast.assets import plots
    from cyclecast.assets.features.patches import store_patches

    design, windows = store_patches(dataset)
    splits = windows.groupby("split", sort=False).agg(
        first_origin=("origin", "min"),
        last_target=("last_target", "max"),
        windows=("windows", "sum"),
    )
    geometry = tables.read_table(dataset.database, dataset.name, "patch_geometry")
    scales = geometry.groupby("patch_length").agg(
        patches=("patch", "count"), first_anchor=("anchor", "min"), last_anchor=("anchor", "max")
    )
    return dg.MaterializeResult(
        metadata=described(
            dataset,
            "patches",
            **design.model_dump(include={"lookback", "horizon", "warmup", "period"}),
            splits=as_table(splits.reset_index()),
            scales=as_table(scales.reset_index()),
            plot=as_image(plots.splits(windows)),
        )
    )
