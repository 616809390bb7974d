"""Explains a dataset's networks at one series and origin."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cyclecast.assets import plots
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drafts import write_whole
from cyclecast.assets.progress import progress_bar
from cyclecast.assets.promotion.champions import find_champion
from cyclecast.assets.storage import results
from cyclecast.assets.storage.tables import write_csv
from cyclecast.assets.wording import did_you_mean
from cyclecast.explaining.captions import CAPTIONS
from cyclecast.explaining.figures import FIGURES
from cyclecast.explaining.findings import findings_of
from cyclecast.models.data.timeline import Timeline
from cyclecast.models.errors import UserError
from cyclecast.models.explanations import autoformer, emaformer, factors, semixer
from cyclecast.models.explanations.window import Tables, Window
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.targets.kinds import encode, plan
from cyclecast.report.html import render

MODELS = ("semixer", "autoformer", "emaformer")


@dataclass(frozen=True)
class Explanation:
    """Tables and figures are named like `semixer_anomalies`. Times are on the local clock."""

    dataset: str
    series: str
    origin: pd.Timestamp
    sources: dict[str, str]  # for each model, the version or candidate that was explained
    tables: Tables
    not_live: dict[str, str]  # for each model that does not make the live forecast, which does
    timezone: str | None

    @property
    def findings(self) -> list[str]:
        found = []
        for model in self.sources:
            sentences = [
                self.not_live.get(model),
                *(text for _, text in findings_of(model, self.tables)),
            ]
            found += [f"{model}: {text}" for text in sentences if text]
        return found

    @cached_property
    def figures(self) -> dict[str, Figure]:
        drawn = {name: draw for name, draw in FIGURES.items() if len(self.tables.get(name, ()))}
        return {name: draw(self.tables) for name, draw in drawn.items()}

    def save(self, folder: Path | str) -> Path:
        """A .csv of each table, a .png of each figure, and a page of them, which is returned."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for name, rows in self.tables.items():
            write_csv(rows, folder / f"{name}.csv")
        for name, figure in self.figures.items():
            (folder / f"{name}.png").write_bytes(plots.png(figure))
        page = render("explanation.html", it=self, findings_of=findings_of, captions=CAPTIONS)
        return write_whole(folder / "index.html", page)

    def __repr__(self) -> str:
        return "\n".join([*self.findings, f"Tables: {', '.join(self.tables)}"])


def explain_dataset(
    dataset: Dataset,
    model: str | None,
    version: int | None,
    series: str | None,
    origin: Any,
    threshold: float | None,
    ablation: bool,
) -> Explanation:
    of_factors = _reading_factors(dataset, model, version)
    if model not in (None, *MODELS) and not of_factors:
        raise UserError(f"Only {', '.join(MODELS)} can be explained here, not {model!r}.")
    panel = dataset.rows.panel
    timeline, moment = panel.timeline, _moment(origin, panel.timeline.timezone)
    series = series or results.data_extent(dataset.store)["series_id"][0]
    if series not in panel.series and (hint := did_you_mean(series, panel.series)):
        raise UserError(f"There is no series {series!r}. {hint}")
    sources, tables = {}, Tables()
    if of_factors:
        sources["factors"], forecaster = of_factors
        window = Window.at(forecaster, dataset.rows.inputs(forecaster.design), series, moment)
        tables |= {f"factors_{title}": rows for title, rows in factors.explain(window).items()}
    only_factors = of_factors and (model or version) and of_factors[1].name not in MODELS
    for source, forecaster in () if only_factors else _forecasters(dataset, model, version):
        name = forecaster.name
        if forecaster.model_is_joint and series not in forecaster.target.channels:
            if model or version:
                raise UserError(f"{name} was trained without {series}, and does not forecast it.")
            continue
        window = Window.at(forecaster, encode(forecaster.design, panel), series, moment)
        if name == "semixer":
            own = semixer.explain(window, threshold)
        else:
            own = (autoformer if name == "autoformer" else emaformer).explain(window)
        if name == "emaformer" and ablation:
            design = forecaster.design
            same = design.model_dump(include={"lookback", "horizon"})
            _, split = plan(panel, dataset.settings.model_copy(update=same))
            with progress_bar("Training emaformer's variants") as on_step:
                own["ablation"] = emaformer.ablation(
                    forecaster, dataset.rows.inputs(design), split, on_step
                )
        sources[name] = source
        tables |= {f"{name}_{title}": rows for title, rows in own.items()}
    if not sources:
        raise UserError(
            f"{dataset.name} has no trained {model or ' or '.join(MODELS)}. Add it to `models`, "
            f"and run `cyclecast run {dataset.name}`."
        )
    tables = {name: _on_local_clock(rows, timeline) for name, rows in tables.items()}
    last, others = timeline.local_moment(window.times[-1]), _not_live(dataset, sources)
    return Explanation(dataset.name, series, last, sources, tables, others, timeline.timezone)


def _on_local_clock(rows: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
    timed = rows.select_dtypes("datetime").columns
    return rows.assign(**{name: timeline.local(pd.DatetimeIndex(rows[name])) for name in timed})


def _not_live(dataset: Dataset, sources: dict[str, str]) -> dict[str, str]:
    if not (champion := find_champion(dataset)):
        return {}
    other = f"this is not the live model. The live forecast comes from {champion}."
    live = f"version {champion.number}"
    return {model: other for model, source in sources.items() if live not in source.split(", ")}


def _reading_factors(
    dataset: Dataset, model: str | None, number: int | None
) -> tuple[str, Forecaster] | None:
    """On prices: the version or the model that was asked for, or else the champion."""
    if not dataset.rows.target.relative:
        return None
    if number is None and model is None:
        number = dataset.registry.aliases().get("champion")
    if model is None and number is not None:
        model = dataset.registry.version(number).model
    for source, forecaster in _forecasters(dataset, model, number) if model else ():
        if forecaster.reads_factors:
            unneutralised = ", before it is neutralised" if forecaster.design.neutralise else ""
            return f"{model}, {source}{unneutralised}", forecaster
    return None


def _forecasters(
    dataset: Dataset, model: str | None, number: int | None
) -> Iterator[tuple[str, Forecaster]]:
    """Of each model: the champion, or else its newest version, or else its candidate."""
    registry, wanted = dataset.registry, [model] if model else MODELS
    if number is not None:
        if (version := registry.version(number)).model not in wanted:
            raise UserError(f"That is {version}. Give a version of {' or '.join(wanted)}.")
        yield f"version {number}", registry.load(version)
        return
    champion = registry.aliases().get("champion")
    versions = sorted(registry.versions(), key=lambda each: each.number != champion)
    trained = results.trained(dataset.store)
    runs = trained.set_index("model")["run_id"]
    for name in wanted:
        if found := next((each for each in versions if each.model == name), None):
            yield f"version {found.number}", registry.load(found)
        elif name in runs:
            yield "the candidate", dataset.tracking.load_weights(runs[name])


def _moment(origin: Any, zone: str | None) -> pd.Timestamp | None:
    """As times are stored. One that names no zone is on the local clock."""
    if origin is None:
        return None
    try:
        moment = pd.to_datetime(origin, format="ISO8601")
    except ValueError:
        raise UserError(f"The origin must be a date like 2024-06-28; got {origin!r}.") from None
    if zone and not moment.tz:
        moment = moment.tz_localize(zone, ambiguous=False, nonexistent="shift_backward")
    return moment.tz_convert(None) if moment.tz else moment
