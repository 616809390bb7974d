"""What a feed needs of each vendor."""

import importlib
from collections.abc import Sequence
from datetime import date
from types import ModuleType

import pandas as pd

from cyclecast.models.errors import UserError

TIMEOUT_SECONDS = 60  # of silence on a socket


class NoBars(Exception):
    """The vendor answered, and has nothing for this symbol. Asking again would not help."""


class Client:
    pause: float  # seconds between requests
    years: int  # of bars in one request, few enough to fit one page

    def __init__(self) -> None:
        self.notes: list[str] = []

    def fetch(self, symbol: str, first: date, last: date) -> pd.DataFrame:
        """Bars from `first` to `last` inclusive, with `date`, and `final_at` in UTC.

        After any error but `NoBars` and `UserError`, the request is sent again.
        """
        raise NotImplementedError

    def reset(self) -> None:
        """After a failure. A `fetch` that was given up may still be running."""

    def close(self) -> None:
        """Leave the vendor's library as it was found."""


def import_library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise UserError(f"Its client is missing: `pip install {name}`.") from None


def final_in_china(days: Sequence[str] | pd.Series) -> pd.DatetimeIndex:
    """The exchanges close at 15:00, and some boards trade at that price for half an hour more."""
    closes = pd.DatetimeIndex(pd.to_datetime(days)) + pd.Timedelta("15h30min")
    return closes.tz_localize("Asia/Shanghai").tz_convert("UTC")
