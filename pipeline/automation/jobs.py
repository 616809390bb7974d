"""The asset graph and the jobs that run parts of it."""

import warnings
from typing import Any

import dagster as dg

from cyclecast.assets.checks.asset import BLOCKING, WARNING, define_checks
from cyclecast.assets.cleaning.asset import clean
from cyclecast.assets.config import dataset_names
from cyclecast.assets.evaluation.asset import backtest, metrics
from cyclecast.assets.features.asset import ENOUGH_HISTORY, features, patches
from cyclecast.assets.graph import ASSETS
from cyclecast.assets.ingestion.asset import raw
from cyclecast.assets.night import plan
from cyclecast.assets.night.asset import live
from cyclecast.assets.orchestration import dataset_resource
from cyclecast.assets.project import Project
from cyclecast.assets.training.asset import candidates
from cyclecast.report.asset import report

STEPS = [raw, clean, features, patches, candidates, backtest, metrics, live, report]
CHECKS = {check.__name__: asset for check, asset in (BLOCKING | WARNING).items()}
CHECKS[str(ENOUGH_HISTORY["name"])] = "patches"
QUIET = {"loggers": {"console": {"config": {"log_level": "INFO"}}}}  # the UI keeps every event

train = dg.define_asset_job(
    plan.TRAIN.job,
    list(plan.TRAIN.assets),
    description="From the files to a registered champion, its forecast and its report.",
)
# It holds the whole graph, because a dataset's first night has no champion to start from.
night = dg.define_asset_job(
    plan.NIGHT.job,
    list(ASSETS),
    config=QUIET,
    description="New rows, forecasts, refits and promotion.",
)
drift_response = dg.define_asset_job(
    plan.RESPONSE.job,
    list(plan.RESPONSE.assets),
    config=QUIET,
    description="Recalibrate, then retrain, after a break.",
)


def pipeline_definitions(project: Project, *unlisted: str) -> dg.Definitions:
    """Assets, checks and jobs, with one partition for each dataset."""
    names = list(dict.fromkeys([*dataset_names(project), *unlisted]))
    partitions = dg.StaticPartitionsDefinition(names)
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return dg.Definitions(
            assets=[step(partitions) for step in STEPS],
            asset_checks=define_checks(partitions),
            jobs=[train, night, drift_response],
            resources={"dataset": dataset_resource(project)},
            # A process for each step would import PyTorch each time, and could not share the rows.
            executor=dg.in_process_executor,
        )


def selection(work: plan.Work) -> tuple[list[dg.AssetKey], list[dg.AssetCheckKey]]:
    """The work's assets and their checks. Given assets alone, Dagster would run no check."""
    checks = [dg.AssetCheckKey(dg.AssetKey(asset), check) for check, asset in CHECKS.items()]
    assets = [dg.AssetKey(name) for name in work.assets]
    return assets, [key for key in checks if key.asset_key in assets]


def request(name: str, work: plan.Work, **options: Any) -> dg.RunRequest:
    assets, checks = selection(work)
    return dg.RunRequest(
        job_name=work.job,
        partition_key=name,
        asset_selection=assets,
        asset_check_keys=checks,
        **options,
    )
