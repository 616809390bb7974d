"""What the Dagster assets share: their one resource, and the ways they describe their output.

Assets import their work inside their bodies, so that the definitions load without PyTorch.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import dagster as dg
import pandas as pd
from pydantic import Field

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.graph import ASSETS, Builds, code_version
from cyclecast.assets.progress import logger
from cyclecast.assets.project import Project
from cyclecast.assets.storage import results, tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PARTITION_TAG = "dagster/partition"
OpenDataset = dg.ResourceParam[Dataset]
Step = Callable[[dg.PartitionsDefinition], dg.AssetsDefinition]  # given the datasets


def dataset_resource(project: Project) -> dg.ConfigurableResource:
    class DatasetResource(dg.ConfigurableResource):
        """The run's dataset, locked for the whole run. A snapshot is published at its end."""

        set: list[str] = Field(default=[], description="key=value settings, for this run")

        @contextmanager
        def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Dataset]:
            assert context.run and context.log
            log, name = context.log, context.run.tags.get(PARTITION_TAG)
            if name is None:
                raise dg.Failure("Choose a dataset: each one is a partition.")
            dataset = Dataset.open(project, name, self.set)
            dataset.tracking.tags["dagster_run_id"] = context.run.run_id

            def say(message: str) -> None:
                log.info(message)
                logger.info(message)

            dataset.say = say
            with dataset.locked():
                yield dataset
                dataset.store.database.publish_snapshot()

    return DatasetResource()


def stage(
    *names: str,
    kinds: Sequence[str] = ("duckdb",),
    check: dict[str, Any] | None = None,
    can_subset: bool = False,
) -> Callable[[Callable[..., Any]], Step]:
    """One step that builds these assets. Each paragraph of its docstring describes one."""

    def define(
        body: Callable[..., Any], partitions: dg.PartitionsDefinition
    ) -> dg.AssetsDefinition:
        texts = (" ".join(text.split()) for text in (body.__doc__ or "").split("\n\n"))
        specs = [
            dg.AssetSpec(
                name,
                deps=[*ASSETS[name].needs, *ASSETS[name].reads],
                description=text,
                code_version=code_version(name),
                kinds=set(kinds),
                skippable=can_subset,
                partitions_def=partitions,
                group_name="cyclecast",
            )
            for name, text in zip(names, texts, strict=True)
        ]
        checks = (
            [dg.AssetCheckSpec(asset=names[0], partitions_def=partitions, **check)] if check else []
        )
        return dg.multi_asset(specs=specs, check_specs=checks, can_subset=can_subset)(body)

    return lambda body: partial(define, body)


def built(dataset: Dataset, name: str, **metadata: Any) -> dg.MaterializeResult:
    """An asset's data version, and its table's size and some rows, with what else it has to say."""
    if ASSETS[name].table:
        metadata["dagster/partition_row_count"] = tables.count_rows(dataset.store, name)
        if "preview" not in metadata:
            metadata["preview"] = as_table(tables.preview(dataset.store, name))
    version = dg.DataVersion(Builds(dataset).version(name))
    return dg.MaterializeResult(asset_key=name, data_version=version, metadata=metadata)


def check_result(problem: str, **options: Any) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(passed=not problem, description=problem or None, **options)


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
    return results.data_extent(dataset.store)["series_id"][0]


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _kind(column: pd.Series) -> str:
    return {"f": "float", "i": "int", "M": "time", "b": "bool"}.get(column.dtype.kind, "string")
