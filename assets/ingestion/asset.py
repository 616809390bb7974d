"""The `raw` asset."""

from collections.abc import Iterator

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.orchestration import Result, built, stage

LAST_LOAD = """SELECT files_read, rows_added, rows_revised, rows_quarantined FROM loads
    WHERE dataset = $dataset ORDER BY load_id DESC LIMIT 1"""


@stage("raw")
def raw(dataset: Dataset) -> Iterator[Result]:
    """Rows as read from the dataset's files and feed. Unchanged files are not read again."""
    from cyclecast.assets.refresh import load_files

    load = load_files(dataset)
    counts = dataset.store.query(LAST_LOAD).to_dict("records")[0]
    yield built(dataset, "raw", last_load=int(load), **counts)
