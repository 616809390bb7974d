"""The asset graph and the jobs that run parts of it."""

import dagster as dg

from cyclecast.assets.checks import define_checks
from cyclecast.assets.cleaning.asset import clean, suspensions
from cyclecast.assets.config import dataset_names
from cyclecast.assets.evaluation.asset import backtest, metrics
from cyclecast.assets.features.asset import features, patches
from cyclecast.assets.forecasts.asset import forecasts
from cyclecast.assets.ingestion.asset import raw
from cyclecast.assets.orchestration import dataset_resource
from cyclecast.assets.project import Project
from cyclecast.assets.training.asset import candidates, challengers, champion
from cyclecast.report.asset import report

DATA = [raw, clean, suspensions, features]
CHAIN = [*DATA, patches, candidates, backtest, metrics, champion, forecasts, report]
NIGHT = [*DATA, forecasts, challengers, report]
QUIET = {"loggers": {"console": {"config": {"log_level": "INFO"}}}}  # the UI keeps every event

train = dg.define_asset_job(
    "train",
    CHAIN,
    description="From the files to a registered champion, its forecast and its report.",
)
# It holds the whole graph, because a dataset's first night has no champion to start from.
night = dg.define_asset_job(
    "night",
    [*CHAIN, challengers],
    config=QUIET,
    description="New rows, forecasts, refits and promotion.",
)
drift_response = dg.define_asset_job(
    "drift_response",
    [challengers, report],
    config=QUIET,
    description="Recalibrate, then retrain, after a break.",
)


def pipeline_definitions(project: Project, *unlisted: str) -> dg.Definitions:
    """Assets, checks and jobs, with one partition for each dataset."""
    names = list(dict.fromkeys([*dataset_names(project), *unlisted]))
    partitions = dg.StaticPartitionsDefinition(names)
    assets = dg.map_asset_specs(
        lambda spec: spec.replace_attributes(partitions_def=partitions, group_name="cyclecast"),
        [*CHAIN, challengers],
    )
    return dg.Definitions(
        assets=assets,
        asset_checks=define_checks(partitions),
        jobs=[train, night, drift_response],
        resources={"dataset": dataset_resource(project)},
        # A process for each step would import PyTorch each time, and could not share the rows.
        executor=dg.in_process_executor,
    )
