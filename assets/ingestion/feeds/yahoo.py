"""Daily bars from Yahoo Finance."""

from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any

import pandas as pd

from cyclecast.assets.ingestion.feeds import client
from cyclecast.assets.ingestion.feeds.client import Client, NoBars, import_library
from cyclecast.models.data.timeline import DAY

SETTLING = pd.Timedelta(hours=1)  # quotes are delayed, and a closing auction may follow the close
NO_DATA = ("no data found", "data doesn't exist")


class Yahoo(Client):
    pause, years = 1.0, 100

    def __init__(self) -> None:
        super().__init__()
        self.library = import_library("yfinance")
        self.hid_errors = self.library.config.debug.hide_exceptions
        self.library.config.debug.hide_exceptions = False  # or a failure is just an empty table

    def fetch(self, symbol: str, first: date, last: date) -> pd.DataFrame:
        ticker = self.library.Ticker(symbol.replace(".SH", ".SS"))
        try:
            bars = ticker.history(
                start=str(first),
                end=str(last + timedelta(days=1)),  # exclusive
                auto_adjust=False,
                actions=True,
                timeout=client.TIMEOUT_SECONDS,
            )
        except self.library.exceptions.YFTickerMissingError as error:
            reason = getattr(error, "yahoo_reason", None)  # which may be a fault of the server's
            if reason and not reason.lower().startswith(NO_DATA):
                raise
            raise NoBars from None
        if bars.empty:
            raise NoBars
        days = pd.DatetimeIndex(bars.index).tz_localize(None).normalize()
        return bars.reset_index(drop=True).assign(
            date=days.strftime("%Y-%m-%d"),
            symbol=symbol,
            final_at=_closes(days, ticker.get_history_metadata()) + SETTLING,
        )

    def close(self) -> None:
        self.library.config.debug.hide_exceptions = self.hid_errors


def _closes(days: pd.DatetimeIndex, about: Mapping[str, Any]) -> pd.DatetimeIndex:
    """Yahoo says when the exchange's current session ends. A later day has until its midnight."""
    zone, closes = about["exchangeTimezoneName"], days + DAY
    if end := about.get("currentTradingPeriod", {}).get("regular", {}).get("end"):
        end = end.tz_localize(None)
        session = (end - pd.Timedelta(seconds=1)).normalize()
        closes = closes.where(days > session, days + (end - session))
    return closes.tz_localize(zone, ambiguous=False, nonexistent="shift_forward").tz_convert("UTC")
