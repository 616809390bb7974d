"""Compares the backtested candidates, and stores a verdict on each."""

import pandas as pd

from cyclecast.assets.dataset import Dataset, digest
from cyclecast.assets.evaluation import significance
from cyclecast.assets.evaluation.significance import NO_CHANGE, SET_LEVEL
from cyclecast.assets.storage import journal, results, tables
from cyclecast.assets.storage.database import replace
from cyclecast.models.registry import is_baseline
from cyclecast.models.targets.kinds import plan


def judge_candidates(dataset: Dataset) -> None:
    database, name, seed = dataset.database, dataset.name, dataset.settings.seed
    daily = tables.read_table(database, name, "backtest_losses")
    models = sorted(set(daily["model"]))
    source = digest(seed, [dataset.state(f"backtest {model}") for model in models])
    if not models or dataset.state("verdicts") == source:
        return
    horizon = plan(dataset.panel, dataset.settings)[0].horizon
    measures = significance.measures_of(daily, horizon)
    baselines = [model for model in models if is_baseline(model, dataset.profile.kind)]
    comparisons = significance.compare(measures, baselines)
    comparisons = significance.with_bootstrap(comparisons, measures, seed)
    set_p = significance.confidence_set(measures.get("rank", measures["error"]), seed)
    verdicts = significance.verdicts(comparisons).set_index("model").reindex(models)
    verdicts = verdicts.assign(
        skilful=verdicts["skilful"].eq(True),
        set_p_value=set_p,
        among_best=(set_p >= SET_LEVEL).astype("boolean").mask(set_p.isna()),
    )
    if NO_CHANGE in models:
        verdicts.loc[NO_CHANGE, "verdict"] = "forecasts no change"
    runs = results.candidates(database, name).set_index("model")["run_id"]
    for model in models:
        dataset.tracking.log(runs[model], scores={"test": _p_values(comparisons, set_p, model)})
        dataset.tracking.client.set_tag(runs[model], "verdict", verdicts["verdict"][model])
    with database.write() as connection:
        replace(connection, "comparisons", comparisons, name)
        replace(connection, "verdicts", verdicts.reset_index(), name)
        journal.set_state(connection, name, "verdicts", source)


def _p_values(comparisons: pd.DataFrame, set_p: pd.Series, model: str) -> dict[str, float]:
    own = comparisons[comparisons["model"] == model]
    names = "p_" + own["measure"] + "_" + own["baseline"]
    found = dict(zip(names, own["p_value"], strict=True)) | {"p_confidence_set": set_p[model]}
    return {name: value for name, value in found.items() if pd.notna(value)}
