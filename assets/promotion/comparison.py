"""Versions side by side on the same rows. Scores from different dates do not compare."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.promotion.evidence import standard_error
from cyclecast.assets.promotion.measure import PRETRAINED_CAVEAT, Measure
from cyclecast.assets.storage.registry import Version
from cyclecast.models.errors import UserError
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.windows.thinning import VALIDATION, Budget

FEWEST_ORIGINS, FEWEST_HORIZONS = 20, 3  # before the noise of a difference can be estimated
# A hold-out sets a version's intervals, and so is after `fitted_through` but not `trained_through`.
SPANS = {"unseen": "trained_through", "held out": "fitted_through"}
SHOWN_SCORES = ("rank_ic", "tradable_rank_ic", "mse_scaled", "mae", "skill")


class Comparison(NamedTuple):
    scores: pd.DataFrame  # one row for each span and version
    findings: list[str]


def shared_origins(
    dataset: Dataset, forecasters: Sequence[Forecaster], origins: range, budget: Budget
) -> np.ndarray:
    """Those from which all of them can forecast, thinned to what the slowest can afford."""
    rows = np.asarray(origins)
    for each in forecasters:
        rows = each.usable(dataset.rows.inputs(each.design), rows)
    slowest = max(forecasters, key=lambda each: each.seconds_a_window)
    return slowest.affordable(dataset.rows.inputs(slowest.design), rows, budget)


def compare_versions(dataset: Dataset, first: Version, second: Version) -> Comparison:
    if first.number == second.number:
        raise UserError("Name two different versions. `cyclecast models` lists them.")
    if first.tags.get("task") != second.tags.get("task"):
        raise UserError(
            f"{str(first).capitalize()} and {second} forecast other series or steps, or read other "
            "columns, so their scores do not compare."
        )
    pair = {version: dataset.registry.load(version) for version in (first, second)}
    rows, findings = [], []
    for span, origins in _spans(dataset, list(pair.values())):
        if not len(origins):
            continue
        losses, totals = [], []
        for version, forecaster in pair.items():
            target, inputs = forecaster.target, dataset.rows.inputs(forecaster.design)
            parts = [target.by_origin(block) for block in forecaster.blocks(inputs, origins)]
            scores, dates = target.summarise(parts), inputs.times[origins]
            losses.append(target.origin_losses(pd.concat(parts)))
            totals.append(target.selection_loss(scores))
            rows.append(
                {"rows": span, "version": version.number, "model": version.model}
                | {"from": dates[0], "to": dates[-1], "origins": len(origins)}
                | {"loss": totals[-1]}
                | {name: scores[name] for name in SHOWN_SCORES if name in scores}
            )
        figures = Measure.of(target).against(totals[0], totals[1], second)
        stride = np.median(np.diff(origins)) if len(origins) > 1 else 1
        noise = _noise((losses[0] - losses[1]).dropna(), int(np.ceil(target.design.gap / stride)))
        which = "neither has seen" if span == "unseen" else "neither was fitted on"
        findings.append(f"On the rows that {which}, {first} has {figures}. {noise}")
    if not any(row["rows"] == "unseen" for row in rows):
        through = max(first.trained_through, second.trained_through)
        seen = dataset.rows.profile.timeline.spelled(through)
        lacking = f"They have seen the rows up to {seen}, and no later forecast has matured yet."
        if not rows:
            raise UserError(lacking)
        findings.insert(0, lacking)
    findings += [
        f"Version {version.number}: {PRETRAINED_CAVEAT}"
        for version, forecaster in pair.items()
        if forecaster.is_pretrained
    ]
    return Comparison(pd.DataFrame(rows), findings)


def _spans(dataset: Dataset, pair: list[Forecaster]) -> Iterator[tuple[str, np.ndarray]]:
    """The origins whose targets all come after both versions' dates, and have outcomes."""
    times = dataset.rows.panel.times
    for span, field in SPANS.items():
        start = max(times.searchsorted(getattr(each.card, field) or times[0]) for each in pair)
        origins = range(start, len(times) - pair[0].design.gap)
        yield span, shared_origins(dataset, pair, origins, VALIDATION)


def _noise(differences: pd.Series, overlap: int) -> str:
    if len(differences) < max(FEWEST_ORIGINS, FEWEST_HORIZONS * overlap):
        return "These rows are too few to tell that from luck."
    error, _ = standard_error(differences.to_numpy(float), overlap)
    if abs(differences.mean()) > 2 * error:
        return "That is more than two standard errors."
    return "That is within two standard errors, and may be luck."
