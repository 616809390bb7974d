"""What the Dagster assets share: their one resource, and the ways they describe their output.

Assets import their work inside their bodies, so that the definitions load without PyTorch.
"""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dagster as dg
import pandas as pd

from cyclecast.assets.dataset import Dataset, logger
from cyclecast.assets.project import Project
from cyclecast.assets.storage import results, tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PARTITION_TAG = "dagster/partition"
OpenDataset = dg.ResourceParam[Dataset]


def dataset_resource(project: Project) -> dg.ResourceDefinition:
    overrides = dg.Field([str], default_value=[], description="key=value settings, for this run")

    @dg.resource(config_schema={"set": overrides})
    def dataset(context: dg.InitResourceContext) -> Iterator[Dataset]:
        """The run's dataset, locked for the whole run. A snapshot is published at its end."""
        assert context.run and context.log
        log, name = context.log, context.run.tags.get(PARTITION_TAG)
        if name is None:
            raise dg.Failure("Choose a dataset: each one is a partition.")
        opened = Dataset.open(project, name, context.resource_config["set"])
        opened.run_tags = {"dagster_run_id": context.run.run_id}

        def say(message: str) -> None:
            log.info(message)
            logger.info(message)

        opened.say = say
        with opened.locked():
            yield opened
            opened.database.publish_snapshot()

    return dataset


def described(
    dataset: Dataset, table: str, preview: pd.DataFrame | None = None, /, **more: Any
) -> dict[str, Any]:
    """A table's row count and some of its rows, with whatever else the asset has to say."""
    if preview is None:
        preview = tables.preview(dataset.database, dataset.name, table)
    return {
        "dagster/partition_row_count": tables.count_rows(dataset.database, dataset.name, table),
        **more,
        "preview": as_table(preview),
    }


def as_table(rows: pd.DataFrame) -> dg.MetadataValue:
    """Not markdown, in which a series' name could be markup."""
    shown = rows.dropna(axis=1, how="all").map(_cell)
    records = json.loads(shown.to_json(orient="records"))
    columns = [dg.TableColumn(name, _kind(rows[name])) for name in shown]
    return dg.MetadataValue.table(
        [dg.TableRecord(each) for each in records], dg.TableSchema(columns)
    )


def as_image(figure: "Figure") -> dg.MetadataValue:
    from cyclecast.assets.plots import data_uri

    return dg.MetadataValue.md(f"![plot]({data_uri(figure)})")


def example_series(dataset: Dataset) -> str:
    """The one that the plots show: the longest of the freshest."""
    return results.data_extent(dataset.database, dataset.name)["series_id"][0]


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _kind(column: pd.Series) -> str:
    return {"f": "float", "i": "int", "M": "time", "b": "bool"}.get(column.dtype.kind, "string")
