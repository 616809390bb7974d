"""Daily bars from Yahoo."""

from datetime import date, timedelta

import pandas as pd

from cyclecast.assets.ingestion.feeds.client import TIMEOUT_SECONDS, import_library


class Yahoo:
    pause, years = 1.0, 100

    def __init__(self) -> None:
        self.library = import_library("yfinance")
        self.library.config.debug.hide_exceptions = False  # or a failure is just an empty table

    def fetch(self, symbol: str, first: date, last: date) -> pd.DataFrame:
        bars = self.library.Ticker(symbol.replace(".SH", ".SS")).history(
            start=str(first),
            end=str(last + timedelta(days=1)),  # exclusive
            auto_adjust=False,
            actions=True,
            timeout=TIMEOUT_SECONDS,
        )
        days = pd.DatetimeIndex(bars.index).strftime("%Y-%m-%d")
        return bars.reset_index(drop=True).assign(date=days, symbol=symbol)

    def close(self) -> None:
        pass
