"""The leak checks. Each trains the real models briefly, and each can fail."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd
import torch

from cyclecast.models.data.covariates import Covariate, parts_of
from cyclecast.models.data.design import Design
from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.data.panel import Panel
from cyclecast.models.data.quantiles import column_of
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.data.split import Split
from cyclecast.models.evaluation.walk_forward import catch_up
from cyclecast.models.features.own_factors import as_known
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.registry import find_model, model_name
from cyclecast.models.simulate import Market
from cyclecast.models.targets.kinds import encode, plan
from cyclecast.models.targets.prices.scores import correlations, directions
from cyclecast.models.windows.inputs import Inputs

TOLERANCE = 1e-4  # in units of the target's scale; float32 rounds well below it
LIMIT = 3.5  # standard errors: with a dozen models, chance fails one audit in two hundred
PLANTED = 0.3  # correlation between consecutive returns
MOST_SERIES, FEWEST_ROWS = 24, 1_600
PLAIN = Recipe().model_dump(  # for random walks
    include={"origin_time", "first_step", "floor", "capacity", "neutralise", "exclude_st"}
)
# The most RankIC that one factor has with the return between two sessions ahead.
BELIEVABLE = {(0, 1): 0.12, (1, 2): 0.10, (1, 21): 0.20}
BRIEF_STEPS, LEARNING_STEPS = 4, 100


@dataclass(frozen=True)
class Finding:
    check: str
    model: str
    passed: bool
    detail: str


def run_audit(panel: Panel, recipe: Recipe, references: list[str]) -> list[Finding]:
    design, _ = plan(panel, recipe)
    rows = max(FEWEST_ROWS, 4 * design.history + 10 * design.horizon)
    settled = design.model_dump(include={"lookback", "horizon", "hp_lambda", "period"})
    recipe = recipe.model_copy(update=settled | {"test_start": None, "pretrained": False})
    sample = _sample_of(panel, rows)
    return [
        *_invariance(sample, _with_limits_of(sample.series, recipe), references),
        *_random_walks(panel, rows, recipe, references),
        _planted_signal(panel, rows, recipe, references),
        *_too_good(panel, design),
    ]


def _invariance(panel: Panel, recipe: Recipe, references: list[str]) -> Iterator[Finding]:
    """Each change is made before any planning, so a scaler or a choice that peeks fails too."""
    design, split = plan(panel, recipe)
    inputs = encode(design, panel)
    origin = max(
        split.test[: max(20, design.cycle_rows[0])][::-1], key=lambda row: inputs.ready[row].sum()
    )
    rng = np.random.default_rng(recipe.seed)
    changes = {"later rows change nothing": _with_other_future(panel, origin, rng)}
    if panel.kind == "prices":
        # Open, high and low are multiples of the close, so they follow it. Volume and amount stay.
        rescaled = panel.values * rng.uniform(0.1, 10, len(panel.series))
        changes["price levels change nothing"] = replace(panel, values=rescaled)
    changed = {check: encode(plan(other, recipe)[0], other) for check, other in changes.items()}
    for check, other in changed.items():
        yield _same(check, "inputs", _model_inputs(inputs, origin), _model_inputs(other, origin))
    for reference in references:
        expected = _outputs(reference, inputs, split, recipe, origin)
        for check, other in changed.items():
            found = _outputs(reference, other, split, recipe, origin)
            yield _same(check, model_name(reference), expected, found)


def _random_walks(
    like: Panel, rows: int, recipe: Recipe, references: list[str]
) -> Iterator[Finding]:
    check = "no skill on random walks"
    for name, calls in _direction_calls(like, rows, 0.0, recipe, references, steps=5):
        if calls is None:
            yield Finding(check, name, True, "calls no direction")
        else:
            accuracy, error = calls
            passed = abs(accuracy - 0.5) <= LIMIT * error
            yield Finding(check, name, passed, f"{accuracy:.1%} of directions right, ± {error:.1%}")


def _planted_signal(like: Panel, rows: int, recipe: Recipe, references: list[str]) -> Finding:
    """Without this, a pipeline that learns nothing would pass."""
    results = _direction_calls(like, rows, PLANTED, recipe, references, steps=1)
    scored = {name: calls for name, calls in results if calls}
    found = [name for name, (accuracy, error) in scored.items() if accuracy - 0.5 > LIMIT * error]
    detail = ", ".join(f"{name} {accuracy:.1%}" for name, (accuracy, _) in scored.items())
    return Finding("a planted signal is found", ", ".join(found), bool(found), detail)


def _too_good(panel: Panel, design: Design) -> Iterator[Finding]:
    """A leak inside a user's own factor is in its values, where no change of rows can show it."""
    closes = panel.values
    for own in (each for each in design.own if not each.labels):
        known, passed, found = as_known(panel.covariates[own.name], panel, own.lasts), True, []
        for (first, last), most in BELIEVABLE.items():
            ahead = np.full(closes.shape, np.nan)
            ahead[:-last] = closes[last:] / closes[first : first - last] - 1
            pair = known[..., None].astype(float), ahead[..., None]
            daily = pd.Series(correlations(*pair)["rank_ic"][:, 0]).dropna()
            if len(daily) > 1:
                error = daily.sem() * np.sqrt(last - first)
                passed &= abs(daily.mean()) <= max(most, LIMIT * error)
                found.append(f"{daily.mean():+.3f} from session {first} to {last}")
        if found:
            advice = "" if passed else ". That is too good to be true: check when it was known"
            detail = f"RankIC {', '.join(found)}{advice}"
            yield Finding("an own factor is believable", own.name, bool(passed), detail)


def _direction_calls(
    like: Panel, rows: int, signal: float, recipe: Recipe, references: list[str], steps: int
) -> Iterator[tuple[str, tuple[float, float] | None]]:
    """Each model's direction accuracy on a simulated test split, and its standard error."""
    from statsmodels.regression.linear_model import OLS

    panel = Market(MOST_SERIES, rows, recipe.seed, common=0.0, signal=signal).panel()
    if like.kind == "series":
        panel = replace(panel, kind="series", values=np.log(panel.values), bars={})
    recipe = recipe.model_copy(update=PLAIN)
    design, split = plan(panel, recipe)
    inputs = encode(design, panel)
    for reference in references:
        forecaster = _trained(reference, inputs, split, recipe, LEARNING_STEPS)
        blocks = forecaster.blocks(inputs, split.test)
        counts = pd.concat(_count_calls(block, steps) for block in blocks)
        calls = counts["calls"].to_numpy(float)
        if not calls.any():
            yield forecaster.name, None
            continue
        # By date and with HAC errors, because the horizons of neighbouring origins overlap.
        weight = np.sqrt(calls[calls > 0])
        result = OLS(counts["hits"].to_numpy()[calls > 0] / weight, weight).fit(
            cov_type="HAC", cov_kwds={"maxlags": 3 * steps}
        )
        yield forecaster.name, (float(result.params[0]), float(result.bse[0]))


def _count_calls(block: Forecasts, steps: int) -> pd.DataFrame:
    last = block.last[..., None]
    predicted, actual = (part[..., :steps] / last - 1 for part in (block.forecast, block.actual))
    return pd.DataFrame(directions(predicted, actual, no_change=1e-6))  # above float32's rounding


def _trained(
    reference: str, inputs: Inputs, split: Split, recipe: Recipe, steps: int
) -> Forecaster:
    settings = recipe.model.get(model_name(reference), {})
    known = find_model(reference, inputs.design.kind, settings).Settings.model_fields
    brief = {"steps": steps, "checks": 1, "check_samples": 256}
    settings = settings | {name: value for name, value in brief.items() if name in known}
    forecaster = Forecaster.build(reference, inputs.design, recipe.seed, settings)
    forecaster.fit(inputs, split)
    return forecaster


def _outputs(
    reference: str, inputs: Inputs, split: Split, recipe: Recipe, origin: int
) -> np.ndarray:
    """The forecast and its adapted intervals at the origin, as scaled changes, from a fresh fit."""
    forecaster = _trained(reference, inputs, split, recipe, BRIEF_STEPS)
    forecaster.calibrate(inputs, forecaster.usable(inputs, split.valid)[-30:].tolist())
    assert forecaster.calibration
    adapted = catch_up(forecaster, inputs, forecaster.calibration, origin).state
    rows = forecaster.predict(inputs, [origin], adapted)
    unit = inputs.unit[origin, pd.Index(inputs.series).get_indexer(rows["series_id"])]
    changes = rows[["forecast", *map(column_of, inputs.design.quantiles)]].sub(rows["last"], axis=0)
    return changes.to_numpy() / np.where(unit > 0, unit, 1.0)[:, None]  # a constant has no unit


def _model_inputs(inputs: Inputs, origin: int) -> np.ndarray:
    columns = torch.as_tensor(np.flatnonzero(inputs.ready[origin]))[None]
    batch = inputs.batch(torch.tensor([origin]), columns, inputs.design.reach)
    parts = (getattr(batch, part.name).double().nan_to_num(-9).flatten() for part in fields(batch))
    return np.concatenate(list(parts))


def _same(check: str, model: str, expected: np.ndarray, found: np.ndarray) -> Finding:
    if expected.shape != found.shape:
        return Finding(check, model, False, "other series were forecast")
    difference = float(np.abs(expected - found).max())
    return Finding(check, model, difference <= TOLERANCE, f"largest difference {difference:.1g}")


def _with_other_future(panel: Panel, origin: int, rng: np.random.Generator) -> Panel:
    """Other values and bars after the origin, with other gaps. What was known then stays."""
    values = panel.values.copy()
    future = values[origin + 1 :]
    future *= rng.lognormal(0.3, 0.3, future.shape)
    future[:, 1:][rng.random(future[:, 1:].shape) < 0.1] = np.nan
    now = panel.times[origin].to_datetime64()
    covariates = {name: _with_other_news(each, now) for name, each in panel.covariates.items()}
    bars = {name: cells.copy() for name, cells in panel.bars.items()}
    for cells in bars.values():
        cells[origin + 1 :] **= rng.uniform(0.5, 1.5, future.shape)  # a high stays above its low
    return replace(
        panel, values=values, covariates=covariates, bars=bars, suspects=None, features=None
    )


def _with_other_news(covariate: Covariate, now: np.datetime64) -> Covariate:
    """Other values in the rows that were not known by `now`."""
    news = (covariate.times > now) & (covariate.role == "past")
    if covariate.issued is not None:
        news |= covariate.issued > now
    values = covariate.values
    other = (values + 1) % len(covariate.labels) if covariate.labels else 1 - 2 * values
    return replace(covariate, values=np.where(news[:, None], other, values))


def _with_limits_of(series: tuple[str, ...], recipe: Recipe) -> Recipe:
    """Without the floors and capacities of other series, which a plan would refuse."""
    names = {part for name in series for part in parts_of(name)}
    kept = {
        setting: {name: value for name, value in given.items() if name in names}
        for setting in ("floor", "capacity")
        if isinstance(given := getattr(recipe, setting), dict)
    }
    return recipe.model_copy(update=kept)


def _sample_of(panel: Panel, rows: int) -> Panel:
    """The last rows of the series that have the most of them."""
    observed = np.isfinite(panel.values[-rows:])
    members = None if panel.members is None else panel.members[-rows:]
    counts = (observed if members is None else observed & members).sum(axis=0)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(MOST_SERIES, np.count_nonzero(counts))])
    return replace(
        panel,
        times=panel.times[-rows:],
        series=tuple(panel.series[column] for column in kept),
        values=panel.values[-rows:, kept],
        members=None if members is None else members[:, kept],
        bars={name: cells[-rows:, kept] for name, cells in panel.bars.items()},
        suspects=None,
        features=None,
    )
