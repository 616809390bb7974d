"""What a feed needs of each vendor."""

import importlib
from datetime import date
from types import ModuleType
from typing import Protocol

import pandas as pd

from cyclecast.models.errors import UserError

TIMEOUT_SECONDS = 60


class Client(Protocol):
    pause: float  # seconds between requests
    years: int  # of bars in one request, few enough to fit one page

    def fetch(self, symbol: str, first: date, last: date) -> pd.DataFrame:
        """Bars from `first` to `last` inclusive, with a `date` column. Any failure raises."""

    def close(self) -> None: ...


def import_library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise UserError(f"The {name} feed needs its client: `pip install {name}`.") from None
