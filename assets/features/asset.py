"""The `suspects`, `features` and `patches` assets."""

from collections.abc import Iterator

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.orchestration import (
    Result,
    as_image,
    as_table,
    built,
    check_result,
    example_series,
    stage,
)
from cyclecast.assets.storage import tables
from cyclecast.assets.storage.features import Decomposed

PLOTTED_ROWS = 750
ENOUGH_HISTORY = {
    "name": "enough_history",
    "description": "The training, validation and test splits all have windows.",
    "blocking": True,
}


@stage("suspects", "features")
def features(dataset: Dataset) -> Iterator[Result]:
    """Readings that the earlier rows of their series speak against. Models see gaps instead.

    Of the other readings: the one-sided HP trend, the cycle, its trailing σ, and z = cycle / σ.
    Each row depends on earlier rows only. Prices are in logs.
    """
    from cyclecast.assets import plots
    from cyclecast.assets.features.stored import store_features

    store_features(dataset)
    yield built(dataset, "suspects")
    shown, hp_lambda = example_series(dataset), dataset.store.state(Decomposed).hp_lambda
    rows = tables.series_rows(dataset.store, "features", shown, PLOTTED_ROWS)
    plot = as_image(plots.decomposition(rows, dataset.rows.target.relative))
    yield built(dataset, "features", hp_lambda=hp_lambda, plotted=shown, plot=plot)


@stage("patches", check=ENOUGH_HISTORY)
def patches(dataset: Dataset) -> Iterator[Result]:
    """The design that all candidates share, and its windows, split 70/15/15 by date."""
    from cyclecast.assets import plots
    from cyclecast.assets.features.patches import NoPlan, store_patches, stored_plan

    try:
        store_patches(dataset)
    except NoPlan as error:
        yield check_result(str(error))
        raise
    design, windows = stored_plan(dataset)[0], tables.read_table(dataset.store, "patches")
    splits = windows.groupby("split", sort=False).agg(
        first_origin=("origin", "min"),
        last_target=("last_target", "max"),
        windows=("windows", "sum"),
    )
    geometry = tables.read_table(dataset.store, "patch_geometry")
    scales = geometry.groupby("patch_length").agg(
        patches=("patch", "count"), first_anchor=("anchor", "min"), last_anchor=("anchor", "max")
    )
    yield built(
        dataset,
        "patches",
        **design.model_dump(include={"lookback", "horizon", "warmup", "period"}),
        splits=as_table(splits.reset_index()),
        scales=as_table(scales.reset_index()),
        plot=as_image(plots.splits(windows)),
    )
    yield check_result("")
