"""The `raw` asset."""

import dagster as dg

from cyclecast.assets.orchestration import OpenDataset, described


@dg.asset(kinds={"duckdb"})
def raw(dataset: OpenDataset) -> dg.MaterializeResult:
    """Rows as read from the dataset's files and feed. Unchanged files are not read again."""
    from cyclecast.assets.ingestion.load import ingest

    loaded = ingest(dataset.project, dataset.name, dataset.settings)
    for note in loaded.notes:
        dataset.say(note)
    for reason in loaded.refused:
        dataset.record("failed", reason)
    for reason in loaded.stale:
        dataset.record("stale", reason)
    counts = ("files_read", "files_unchanged", "rows_added", "rows_revised", "rows_quarantined")
    figures = {name: getattr(loaded, name) for name in counts}
    return dg.MaterializeResult(metadata=described(dataset, "raw", **figures))
