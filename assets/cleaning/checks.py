"""The counts behind the asset checks on clean rows."""

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.storage import cleaned, tables


def repeated_keys(dataset: Dataset) -> int:
    """How many pairs of series and time have more than one clean row.

    Rows that have passed are skipped, unless the table holds more or fewer than cleaning wrote.
    """
    as_cleaned = tables.count_rows(dataset.database, dataset.name, "clean") == dataset.profile.rows
    after = dataset.done_through("unique_keys") if as_cleaned else cleaned.EVER
    count = cleaned.count_repeated_keys(dataset.database, dataset.name, after)
    if not count and after < dataset.profile.last:
        with dataset.database.write() as connection:
            dataset.mark_done(connection, "unique_keys")
    return count


def non_positive_prices(dataset: Dataset) -> int:
    """How many adjusted prices are not positive and finite. A regular series may be anything."""
    prices = dataset.profile.kind == "prices"
    return cleaned.count_non_positive(dataset.database, dataset.name) if prices else 0
