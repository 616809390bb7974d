"""Runs a predictor over the windows of several panels, in as few forward passes as fit."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import NamedTuple

import numpy as np
import torch

from cyclecast.models.inputs import Inputs
from cyclecast.models.model import Batch
from cyclecast.models.predictor import Predictor
from cyclecast.models.windows import CELLS_PER_PASS, Windows


class _Part(NamedTuple):
    batch: Batch
    output: np.ndarray  # where its results go,
    cells: tuple[np.ndarray, np.ndarray]  # at these origins and series


@torch.no_grad()
def forward_all(
    predictor: Predictor, jobs: Sequence[tuple[Inputs, np.ndarray]], whole_origins: bool
) -> list[np.ndarray]:
    """For each panel and its origin rows: [O, N, H] scaled, NaN where not run."""
    outputs = [
        np.full((len(rows), len(inputs.series), inputs.design.horizon), np.nan)
        for inputs, rows in jobs
    ]
    if jobs:
        predictor.to(jobs[0][0].device).eval()
    for parts in _grouped(_parts(jobs, outputs, whole_origins)):
        scaled, start = predictor(_joined([part.batch for part in parts])).cpu().numpy(), 0
        for batch, output, cells in parts:
            output[cells] = scaled[start : start + len(batch.past)]
            start += len(batch.past)
    return outputs


def _parts(
    jobs: Sequence[tuple[Inputs, np.ndarray]], outputs: list[np.ndarray], whole_origins: bool
) -> Iterator[_Part]:
    for (inputs, rows), output in zip(jobs, outputs, strict=True):
        windows, place = Windows(inputs, rows, whole_origins), np.zeros(len(inputs.times), int)
        place[rows] = np.arange(len(rows))
        for index in windows.chunks():
            at, columns = windows.locate(index)
            cells = place[at.cpu().numpy()][:, None], columns.cpu().numpy()
            yield _Part(inputs.batch(at, columns), output, cells)


def _grouped(parts: Iterator[_Part]) -> Iterator[list[_Part]]:
    """Neighbours with as many channels. Padding the others would change their float sums."""
    group: list[_Part] = []
    for part in parts:
        size = sum(len(each.batch.past) for each in [*group, part]) * _cells_of_a_sample(part.batch)
        if group and (
            size > CELLS_PER_PASS or part.cells[1].shape[1] != group[0].cells[1].shape[1]
        ):
            yield group
            group = []
        group.append(part)
    if group:
        yield group


def _cells_of_a_sample(batch: Batch) -> int:
    return batch.past.shape[1] * batch.ticks.shape[1]


def _joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    names = [field.name for field in fields(Batch)]
    return Batch(**{name: torch.cat([getattr(each, name) for each in batches]) for name in names})
