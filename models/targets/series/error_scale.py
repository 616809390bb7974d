"""A series' errors, over the size of its recent changes."""

from dataclasses import replace

import numpy as np

from cyclecast.models.data.forecasts import Forecasts
from cyclecast.models.targets.measures import error_quantiles
from cyclecast.models.targets.series.inputs import SeriesInputs
from cyclecast.models.targets.target import ErrorScale


class SeriesErrors(ErrorScale):
    def __init__(self, inputs: SeriesInputs) -> None:
        self._inputs = inputs

    def errors(self, block: Forecasts) -> np.ndarray:
        return (block.actual - block.forecast) / self._unit(block)

    def offsets(self, errors: np.ndarray) -> np.ndarray:
        """Series share a shape at each step, and each has a size of its own."""
        count = np.isfinite(errors).sum(axis=(0, 2))
        size = np.nansum(np.abs(errors), axis=(0, 2)) / np.maximum(count, 1)
        size = np.maximum(np.where(count > 0, size, size.max()), 1e-12)
        return size[:, None, None] * error_quantiles(errors / size[:, None])

    def with_intervals(self, block: Forecasts, offsets: np.ndarray) -> Forecasts:
        errors = offsets * self._unit(block)[..., None]
        return replace(block, quantiles=block.forecast[..., None] + errors)

    def _unit(self, block: Forecasts) -> np.ndarray:
        """[O, N, 1]"""
        inputs = self._inputs
        rows = inputs.times.to_numpy().searchsorted(block.origins)
        sizes = np.stack([inputs.volatility.at(row) for row in rows])
        return (sizes * inputs.design.series.std)[..., None]
