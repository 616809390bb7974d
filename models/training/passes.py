"""Runs a predictor over the windows of several panels, in as few forward passes as fit."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from cyclecast.models.windows.batch import Batch
from cyclecast.models.windows.samples import CELLS_PER_PASS, Windows


class _Part(NamedTuple):
    batch: Batch
    output: np.ndarray  # where its results go,
    cells: tuple[np.ndarray, np.ndarray]  # at these origins and series


@torch.no_grad()
def forward_all(
    predictor: Callable[[Batch], torch.Tensor], jobs: Sequence[tuple[Windows, np.ndarray]]
) -> list[np.ndarray]:
    """For each panel's windows and their origin rows: [O, N, H] scaled, NaN where not run."""
    outputs = [
        np.full((len(rows), len(windows.inputs.series), windows.inputs.design.horizon), np.nan)
        for windows, rows in jobs
    ]
    for parts in _grouped(_parts(jobs, outputs)):
        scaled, start = predictor(Batch.joined([part.batch for part in parts])).cpu().numpy(), 0
        for batch, output, cells in parts:
            output[cells] = scaled[start : start + len(batch.past)]
            start += len(batch.past)
    return outputs


def _parts(
    jobs: Sequence[tuple[Windows, np.ndarray]], outputs: list[np.ndarray]
) -> Iterator[_Part]:
    for (windows, rows), output in zip(jobs, outputs, strict=True):
        place = np.zeros(len(windows.inputs.times), int)
        place[rows] = np.arange(len(rows))
        for index in windows.chunks():
            at, columns = windows.locate(index)
            cells = place[at.cpu().numpy()][:, None], columns.cpu().numpy()
            yield _Part(windows.batch(at, columns), output, cells)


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
