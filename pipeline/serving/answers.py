"""From the bodies of requests to the bodies of answers. All of it runs off the event loop."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.data.panel import Panel
from cyclecast.models.errors import UserError
from cyclecast.models.targets.kinds import encode
from cyclecast.models.windows.inputs import Inputs
from cyclecast.serving.champions import Champion
from cyclecast.serving.schemas import Description, IssuedStep, Needs, Rows

# Two rows a century apart must not make a grid of millions.
CELLS_PER_ROW, SPARE_CELLS = 20, 200_000


def answer_each(champion: Champion, bodies: Sequence[bytes]) -> list[bytes | Exception]:
    """A request that fails, however it does, fails alone."""
    answers: dict[int, bytes | Exception] = {}
    requests = {}
    with np.errstate(all="ignore"):  # what overflows is refused as a forecast that is not finite
        for index, body in enumerate(bodies):
            try:
                requests[index] = _read(champion, body)
            except Exception as error:
                answers[index] = error
        blocks = _predict(champion, list(requests.values()))
    for (index, inputs), block in zip(requests.items(), blocks, strict=True):
        answers[index] = block if isinstance(block, Exception) else _write(champion, inputs, block)
    return [answers[index] for index in range(len(bodies))]


def issued(champion: Champion, series_id: str | None) -> bytes:
    rows = champion.issued
    if series_id is not None:
        rows = rows[rows["series_id"] == series_id]
    if rows.empty:
        what = "" if series_id is None else f" of {series_id!r}"
        raise LookupError(f"{champion.dataset} has no stored forecast{what}.")
    columns = {name: rows[name].to_numpy() for name in IssuedStep.model_fields}
    forecasts = _records(champion, columns)
    return msgspec.json.encode({"dataset": champion.dataset, "forecasts": forecasts})


def describe(champion: Champion) -> Description:
    forecaster, design = champion.forecaster, champion.forecaster.design
    bars = design.bars if forecaster.reads_factors else ()
    every_channel = forecaster.target.channels and forecaster.whole_origins
    return Description(
        dataset=champion.dataset,
        kind=design.kind,
        model=champion.version.model,
        version=champion.version.number,
        trained_through=str(forecaster.card.trained_through),
        horizon=design.horizon,
        needs=Needs(
            rows=design.history,
            series=len(design.series.names) if every_channel else forecaster.min_universe,
            columns=["series_id", "ts", "value", *bars],
            covariates=[*design.past.names, *design.known.names],
        ),
    )


def _read(champion: Champion, body: bytes) -> Inputs:
    try:
        rows = msgspec.json.decode(body, type=Rows).rows
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f'The body must be JSON like {{"rows": [...]}}: {error}') from None
    design = champion.forecaster.design
    types = {"series_id": object, "ts": object} | dict.fromkeys(("value", *design.bars), float)
    columns = {name: np.array(list(map(attrgetter(name), rows)), types[name]) for name in types}
    values = columns["value"]
    observed, cells = np.isfinite(values), SPARE_CELLS + CELLS_PER_ROW * len(rows)
    channels = len(champion.forecaster.target.channels)  # each gets a column
    panel = Panel.from_columns(
        {name: cells[observed] for name, cells in columns.items()},
        design.kind,
        design.timeline,
        design.past.names,
        design.known.names,
        most_steps=lambda series: design.history + cells / max(series, channels),
    )
    return encode(design, panel)


def _predict(champion: Champion, requests: list[Inputs]) -> Sequence[Forecasts | Exception]:
    try:
        return champion.forecaster.predict_each(requests, champion.calibration)
    except Exception as error:  # a user's own model may raise anything
        if len(requests) == 1:
            return [error]
        return [_predict(champion, [inputs])[0] for inputs in requests]


def _write(champion: Champion, inputs: Inputs, block: Forecasts) -> bytes:
    column, columns = block.columns()
    del columns["actual"]
    names = np.array(block.series, object)[column]
    answer = {
        "dataset": champion.dataset,
        "model": champion.version.model,
        "version": champion.version.number,
        "calibrated_through": champion.calibration.through.isoformat() + _zone(champion),
        "skipped": sorted(set(inputs.panel.series).difference(names)),
        "forecasts": _records(champion, {"series_id": names} | columns),
    }
    return msgspec.json.encode(answer)


def _records(champion: Champion, columns: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    lists = []
    for name, cells in columns.items():
        if cells.dtype.kind == "M":
            zone = "Z" if name == "issued_at" else _zone(champion)
            times, which = np.unique(cells.astype("M8[s]"), return_inverse=True)
            cells = np.array([f"{time.isoformat()}{zone}" for time in times.tolist()], object)[
                which
            ]
        lists.append(cells.tolist())
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def _zone(champion: Champion) -> str:
    return "Z" if champion.forecaster.design.timeline.timezone else ""
