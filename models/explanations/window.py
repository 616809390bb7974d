"""The one window that an explanation is about."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from cyclecast.models.errors import UserError
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.model import Batch
from cyclecast.models.targets.kinds import encode
from cyclecast.models.windows.inputs import Inputs

Tables = dict[str, pd.DataFrame]
# Given a copy of the network: some of its layers, each with a function that replaces its output.
Changes = Callable[[Any], Iterable[tuple[nn.Module, Callable[[Tensor], Tensor]]]]


@dataclass(frozen=True)
class Window:
    forecaster: Forecaster
    inputs: Inputs
    row: int  # the origin
    column: int

    @classmethod
    def at(
        cls, forecaster: Forecaster, inputs: Inputs, series: str, origin: pd.Timestamp | None = None
    ) -> Self:
        """The series' last window that ends by `origin`. Explanations run on the CPU."""
        if inputs.device.type != "cpu":
            inputs = encode(inputs.design, inputs.panel)
        if series not in inputs.series:
            raise UserError(f"There is no series {series!r}. One of them is {inputs.series[0]!r}.")
        column, times = inputs.series.index(series), inputs.panel.times
        end = len(times) if origin is None else times.searchsorted(origin, "right")
        rows = forecaster.usable(inputs, np.flatnonzero(inputs.ready[:end, column]))
        if not len(rows) or rows[-1] + 1 < inputs.design.lookback:
            raise UserError(
                f"{series} has fewer than the {inputs.design.history} rows that {forecaster.name} "
                f"needs by {inputs.design.timeline.spelled(origin or times[-1])}."
            )
        return cls(forecaster, inputs, int(rows[-1]), column)

    @property
    def series(self) -> str:
        return self.inputs.series[self.column]

    @property
    def prices(self) -> bool:
        return self.inputs.design.kind == "prices"

    @cached_property
    def columns(self) -> np.ndarray:
        """Those that the model reads together with this series."""
        if not self.forecaster.whole_origins:
            return np.array([self.column])
        if self.forecaster.model_is_joint:
            return np.arange(len(self.forecaster.target.channels))
        every = np.arange(len(self.inputs.series))
        return every[self.inputs.ready[self.row]] if self.prices else every

    @property
    def place(self) -> int:
        return int(self.columns.searchsorted(self.column))

    @cached_property
    def whole_batch(self) -> Batch:
        at = torch.tensor([self.row]), torch.tensor(self.columns)[None]
        return self.forecaster.windows(self.inputs, [self.row]).batch(*at)

    @cached_property
    @torch.no_grad()
    def batch(self) -> Batch:
        """As the network itself reads it."""
        return self.forecaster.predictor.network_input(self.whole_batch)[0]

    @cached_property
    def rows(self) -> np.ndarray:
        """[L] of the panel. A stock's window skips its suspensions."""
        rows = np.arange(self.row + 1)
        if self.prices:
            rows = rows[np.isfinite(self.inputs.values[rows, self.column])]
        return rows[-self.inputs.design.lookback :]

    @property
    def times(self) -> pd.DatetimeIndex:
        return self.inputs.times[self.rows]

    @property
    def values(self) -> np.ndarray:
        """[L] in the data's units, NaN in a gap."""
        return self.inputs.values[self.rows, self.column]

    @property
    def future(self) -> pd.DatetimeIndex:
        return self.inputs.times[self.row + 1 :][self.steps]

    @property
    def steps(self) -> slice:
        """Of the horizon, those that are forecast."""
        return slice(self.inputs.design.first_step - 1, self.inputs.design.horizon)

    def altered(self, changes: Changes) -> Forecaster:
        twin = deepcopy(self.forecaster)
        for layer, change in changes(twin.model):
            layer.register_forward_hook(lambda _, __, output, change=change: change(output))
        return twin

    @torch.no_grad()
    def forecast(self, changes: Changes | None = None) -> np.ndarray:
        """[steps] in the data's units, as `predict` would give it after these changes."""
        scaled = (self.altered(changes) if changes else self.forecaster).scaled(self.whole_batch)
        size = self.forecaster.card.sizing.gain * self.inputs.growth
        return self.in_units(scaled[0, self.place, :, 0].numpy() * size)[self.steps]

    def in_units(self, scaled: np.ndarray) -> np.ndarray:
        at = self.row, self.column
        return self.inputs.base[at] + scaled * self.inputs.unit[at]


def recorded_inputs(layers: Iterable[nn.Module], run: Callable[[], object]) -> list[tuple]:
    """The arguments that these layers are called with, in the order of the calls."""
    calls: list[tuple] = []
    hooks = [
        layer.register_forward_pre_hook(lambda _, given: calls.append(given)) for layer in layers
    ]
    try:
        run()
    finally:
        for hook in hooks:
            hook.remove()
    return calls
