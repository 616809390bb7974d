"""The model that users get without choosing."""

from typing import Any

from cyclecast.models.ensemble import prices, series
from cyclecast.models.ensemble.ensemble import Ensemble
from cyclecast.models.ensemble.members import EnsembleSettings
from cyclecast.models.model import Candidate, Task

PRESETS = {"prices": prices.preset, "series": series.preset}


class Auto(Ensemble, Candidate):
    Settings = EnsembleSettings

    @classmethod
    def preset(cls, name: str, task: Task) -> dict[str, Any] | None:
        return PRESETS[task.kind](task) if name == "default" else None

    @classmethod
    def benchmark_lookback(cls, preset: str, horizon: int) -> int:
        return series.LONG
