"""The feeds, against stand-ins that answer as each vendor's client library does."""

import sys
import time
from datetime import date
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from ingestion.helpers import DAYS, load, pull, table, walk

from cyclecast.assets.refresh import refreshed
from cyclecast.models.errors import UserError

CLOSE = pd.Series(walk(60).round(2), DAYS)


@pytest.fixture(autouse=True)
def sleeps(monkeypatch):
    waited = []
    monkeypatch.setattr(time, "sleep", waited.append)
    return waited


def feed(name, last, symbols=("600036",), start=date(2023, 1, 1)):
    return {"paths": [], "feed": name, "symbols": symbols, "start": start, "end": DAYS[last].date()}


class BaoStock:
    def __init__(self):
        self.requests, self.failing = [], set()

    def login(self):
        return SimpleNamespace(error_code="0")

    logout = login

    def query_history_k_data_plus(self, code, fields, start_date, end_date, frequency, adjustflag):
        self.requests.append((code, start_date, end_date))
        if code in self.failing:
            return SimpleNamespace(error_code="10002007", error_msg="网络接收错误。", data=[])
        other = {"code": code, "adjustflag": adjustflag, "tradestatus": "1", "preclose": ""}
        data = [
            [(other | {"date": f"{day:%F}"}).get(name, str(close)) for name in fields.split(",")]
            for day, close in CLOSE[start_date:end_date].items()
        ]
        return SimpleNamespace(error_code="0", data=data)


@pytest.fixture
def baostock(monkeypatch):
    monkeypatch.setitem(sys.modules, "baostock", BaoStock())
    return sys.modules["baostock"]


def test_a_symbol_that_is_only_tried_does_not_join_the_dataset(project, baostock):
    project.config_file.write_text(
        f'[datasets.d]\nfeed = "baostock"\nsymbols = ["600036"]\nend = {DAYS[30]:%F}\n'
    )
    for tried, count in (([], 1), (["symbols=600036,600000"], 2), ([], 1)):
        with refreshed(project, "d", tried) as dataset:
            assert len(dataset.panel.series) == count


def test_baostock_is_paced_fits_one_page_and_then_asks_only_for_recent_days(
    project, baostock, sleeps
):
    pull(project, **feed("baostock", 30, start=date(2000, 1, 1)))
    assert max(np.busday_count(*request[1:]) for request in baostock.requests) < 2000
    assert len(sleeps) == len(baostock.requests) > 1
    baostock.requests.clear()
    assert pull(project, **feed("baostock", 35, start=date(2000, 1, 1))).rows_added == 5
    assert baostock.requests == [("sh.600036", "2023-08-04", "2023-08-21")]
    assert set(table(project, "raw")["basis"]) == {"raw"}


def test_a_stock_that_fails_is_reported_and_fetched_next_time(project, baostock):
    baostock.failing.add("sz.000001")
    settings = feed("baostock", 30, ["000001", "600036"])
    first = pull(project, **settings)
    assert first.total_rows == 31
    assert "000001.SZ" in first.refused[0] and "10002007" in first.refused[0]
    baostock.failing.clear()
    assert pull(project, **settings).total_rows == 62


def tushare(monkeypatch, query):
    monkeypatch.setenv("TUSHARE_TOKEN", "secret-token")
    library = SimpleNamespace(pro_api=lambda token, timeout: SimpleNamespace(query=query))
    monkeypatch.setitem(sys.modules, "tushare", library)


@pytest.mark.parametrize("has_factors", [True, False])
def test_tushare_outlasts_a_rate_limit_and_needs_no_paid_factors(project, monkeypatch, has_factors):
    limited = iter([Exception("抱歉，您每分钟最多访问该接口50次"), pd.DataFrame()])

    def query(name, ts_code, start_date, end_date):
        if isinstance(reply := next(limited, None), Exception):
            raise reply
        if reply is not None:
            return reply
        rows = pd.DataFrame({"ts_code": ts_code, "trade_date": DAYS[1::-1].strftime("%Y%m%d")})
        if name == "daily":
            return rows.assign(close=[11.0, 20.0], pre_close=[10.0, 20.0])
        if not has_factors:
            raise Exception("抱歉，您没有接口访问权限")
        return rows.assign(adj_factor=[2.0, 1.0])

    tushare(monkeypatch, query)
    load(project, **feed("tushare", 1))
    assert table(project, "clean")["value"].tolist() == [10, 11]
    assert table(project, "raw")["factor"].notna().all() == has_factors


def test_the_token_never_reaches_a_message(project, monkeypatch):
    def query(*_, **__):
        raise Exception("token secret-token is wrong")

    tushare(monkeypatch, query)
    with pytest.raises(UserError, match=r"token \*\*\* is wrong"):
        pull(project, **feed("tushare", 1))


def test_a_missing_client_names_its_extra(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "baostock", None)
    with pytest.raises(UserError, match="pip install baostock"):
        pull(project, **feed("baostock", 1))


def test_yfinance_history_is_fetched_anew_after_a_split(project, monkeypatch):
    def history(start, end, auto_adjust, actions, timeout):
        close = CLOSE[(start <= DAYS) & (end > DAYS)] / (2 if end > "2023-08-20" else 1)
        columns = {"Close": close, "Adj Close": close, "Dividends": 0.0, "Stock Splits": 0.0}
        return pd.DataFrame(columns).tz_localize("Asia/Shanghai")

    library = SimpleNamespace(
        config=SimpleNamespace(debug=SimpleNamespace()),
        Ticker={"600036.SS": SimpleNamespace(history=history)}.get,
    )
    monkeypatch.setitem(sys.modules, "yfinance", library)
    load(project, **feed("yfinance", 30))
    load(project, **feed("yfinance", 59))
    np.testing.assert_allclose(table(project, "clean").set_index("ts")["value"], CLOSE / 2)
