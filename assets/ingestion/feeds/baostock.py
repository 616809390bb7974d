"""Daily bars from BaoStock."""

import io
import socket
from contextlib import redirect_stdout
from datetime import date
from typing import Any

import pandas as pd

from cyclecast.assets.ingestion.feeds.client import TIMEOUT_SECONDS, import_library


class BaoStock:
    """A page holds 2,000 rows. The client hides the loss of a later page, so we ask for one."""

    pause, years = 0.2, 7
    FIELDS = "date,code,open,high,low,close,preclose,volume,amount,adjustflag,tradestatus"

    def __init__(self) -> None:
        self.library = import_library("baostock")
        self.logged_in = False

    def fetch(self, symbol: str, first: date, last: date) -> pd.DataFrame:
        digits, _, exchange = symbol.partition(".")
        with redirect_stdout(io.StringIO()):  # the client prints what it also returns
            if not self.logged_in:
                self._log_in()
            reply = self.library.query_history_k_data_plus(
                f"{exchange.lower()}.{digits}", self.FIELDS, str(first), str(last), "d", "3"
            )
        self._check(reply)
        return pd.DataFrame(reply.data, columns=self.FIELDS.split(","))

    def _log_in(self) -> None:
        usual = socket.getdefaulttimeout()
        socket.setdefaulttimeout(TIMEOUT_SECONDS)  # the client sets none on its socket
        try:
            self._check(self.library.login())
        finally:
            socket.setdefaulttimeout(usual)

    def _check(self, reply: Any) -> None:
        self.logged_in = reply.error_code == "0"  # after any error, start on a fresh connection
        if not self.logged_in:
            raise ConnectionError(f"{reply.error_msg} (code {reply.error_code})")

    def close(self) -> None:
        if self.logged_in:
            with redirect_stdout(io.StringIO()):
                self.library.logout()
