"""Daily bars from BaoStock."""

import socket
from contextlib import suppress
from datetime import date
from types import SimpleNamespace
from typing import Any, cast

import pandas as pd

from cyclecast.assets.ingestion.feeds import client
from cyclecast.assets.ingestion.feeds.client import Client, NoBars, final_in_china, import_library

FIELDS = "date,code,open,high,low,close,preclose,volume,amount,adjustflag,tradestatus"
BAD_SYMBOL = ("10004006", "10004011", "10004015")


class _Socket(socket.socket):
    """The client reads until it sees a message's end, and so for ever from a closed socket."""

    def recv(self, size: int, flags: int = 0) -> bytes:
        if received := super().recv(size, flags):
            return received
        raise ConnectionError("the server closed the connection")


class BaoStock(Client):
    """A page holds 2,000 rows. The client hides the loss of a later page, so we ask for one."""

    pause, years = 0.2, 7

    def __init__(self) -> None:
        super().__init__()
        self.library = import_library("baostock")
        self.transport = cast(Any, import_library("baostock.util.socketutil"))
        self.connection: _Socket | None = None
        # It connects and reads within `login`, so this is the only way to give it our socket.
        self.transport.socket = SimpleNamespace(**vars(socket) | {"socket": self._new_socket})

    def fetch(self, symbol: str, first: date, last: date) -> pd.DataFrame:
        digits, _, exchange = symbol.partition(".")
        if not self.connection:
            _check(self.library.login())
        reply = self.library.query_history_k_data_plus(
            f"{exchange.lower()}.{digits}", FIELDS, str(first), str(last), "d", "3"
        )
        if reply.error_code in BAD_SYMBOL:
            raise NoBars
        _check(reply)
        bars = pd.DataFrame(reply.data, columns=FIELDS.split(","))
        return bars.assign(final_at=final_in_china(bars["date"]))

    def reset(self) -> None:
        connection, self.connection = self.connection, None
        if connection:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)  # which wakes a thread that is reading
            connection.close()

    def close(self) -> None:
        self.transport.socket = socket
        if self.connection:
            self.library.logout()

    def _new_socket(self, family: int, kind: int) -> _Socket:
        self.connection = _Socket(family, kind)
        self.connection.settimeout(client.TIMEOUT_SECONDS)
        return self.connection


def _check(reply: Any) -> None:
    if reply.error_code != "0":
        raise ConnectionError(f"{reply.error_msg} (code {reply.error_code})")
