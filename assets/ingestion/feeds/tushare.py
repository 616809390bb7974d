"""Daily bars from Tushare."""

import os
from datetime import date

import pandas as pd

from cyclecast.assets.ingestion.feeds.client import TIMEOUT_SECONDS, import_library
from cyclecast.models.errors import UserError


class Tushare:
    """A free account may call `daily` 50 times a minute, and `adj_factor` not at all."""

    pause, years = 1.25, 15

    def __init__(self) -> None:
        self.token = os.environ.get("TUSHARE_TOKEN", "").strip()
        if not self.token:
            raise UserError("The tushare feed needs your token in the variable TUSHARE_TOKEN.")
        self.api = import_library("tushare").pro_api(self.token, timeout=TIMEOUT_SECONDS)
        self.has_factors = True

    def fetch(self, symbol: str, first: date, last: date) -> pd.DataFrame:
        span = {"ts_code": symbol, "start_date": f"{first:%Y%m%d}", "end_date": f"{last:%Y%m%d}"}
        bars = self._query("daily", span)
        if self.has_factors and len(bars):
            try:
                bars = bars.merge(self._query("adj_factor", span), how="left")
            except ConnectionError as error:
                if "没有" not in str(error):  # "you have no access", unlike "at most N a minute"
                    raise
                self.has_factors = False  # `pre_close` adjusts the prices just as well
        return bars.rename(columns={"trade_date": "date"})

    def _query(self, name: str, span: dict[str, str]) -> pd.DataFrame:
        try:
            rows = self.api.query(name, **span)
        except Exception as error:  # the client raises a bare Exception with the server's words
            raise ConnectionError(str(error).replace(self.token, "***")) from None
        if rows.columns.empty:  # which is how the client reports an HTTP error
            raise ConnectionError("the server answered with an HTTP error")
        return rows

    def close(self) -> None:
        pass
