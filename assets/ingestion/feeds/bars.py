"""Keeps one Parquet file a stock up to date from a vendor. It is then read like any other file."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from tenacity import Retrying, stop_after_attempt, wait_exponential

from cyclecast.assets.ingestion.codes import spell
from cyclecast.assets.ingestion.feeds.baostock import BaoStock
from cyclecast.assets.ingestion.feeds.client import Client
from cyclecast.assets.ingestion.feeds.tushare import Tushare
from cyclecast.assets.ingestion.feeds.yahoo import Yahoo
from cyclecast.assets.ingestion.settings import SourceSettings

CLIENTS: dict[str, type[Client]] = {"baostock": BaoStock, "tushare": Tushare, "yfinance": Yahoo}
DEFAULT_START = date(2010, 1, 1)
OVERLAP = timedelta(days=10)  # asked for again, to pick up corrections
GIVE_UP_AFTER = 3  # stocks in a row that fail: the service is down


@dataclass
class Pulled:
    failures: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)  # it answers, but has stopped delivering
    notes: list[str] = field(default_factory=list)


def pull_bars(folder: Path, settings: SourceSettings) -> Pulled:
    """Fetch what each symbol lacks, and return a message for each that failed."""
    failures, in_a_row = [], 0
    with closing(CLIENTS[str(settings.feed)]()) as client:
        for symbol in dict.fromkeys(map(spell, settings.symbols)):
            path = folder / f"{quote(symbol, safe='')}.parquet"
            try:
                _update(path, symbol, client, settings)
                in_a_row = 0
            except Exception as error:  # each client has errors of its own
                failures.append(f"Cannot fetch {symbol} from {settings.feed}: {error}")
                in_a_row += 1
            if in_a_row == GIVE_UP_AFTER:
                return Pulled([*failures, f"Gave up on {settings.feed}."])
    return Pulled(failures)


def _update(path: Path, symbol: str, client: Client, settings: SourceSettings) -> None:
    def fetch(first: date, last: date) -> pd.DataFrame:
        time.sleep(client.pause)
        return _patiently(lambda: client.fetch(symbol, first, last))

    start, end = settings.start or DEFAULT_START, settings.end or date.today()
    stored = pd.read_parquet(path) if path.exists() else pd.DataFrame()
    if stored.attrs.get("start", "9999") > str(start):  # never asked for this far back
        stored = pd.DataFrame()
    first = pd.Timestamp(stored["date"].max()).date() - OVERLAP if len(stored) else start
    while first <= end:
        last = min(end, first + timedelta(days=365 * client.years))
        new = fetch(first, last)
        if _rescaled(stored, new):
            stored, new = pd.DataFrame(), fetch(start, last)
        if len(new):
            rows = pd.concat([stored, new]).drop_duplicates("date", keep="last")
            stored = _save(rows.sort_values("date", ignore_index=True), stored, path, start)
        first = last + timedelta(days=1)
    if stored.empty:
        raise LookupError("it has no bars. Check the symbol.")


def _patiently(request: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    """The waits, 10, 20 and 40 seconds, outlast a limit on calls per minute."""
    waits = wait_exponential(multiplier=10)
    return Retrying(stop=stop_after_attempt(4), wait=waits, reraise=True)(request)


def _rescaled(stored: pd.DataFrame, new: pd.DataFrame) -> bool:
    """Yahoo rescales a stock's whole history at each dividend or split."""
    if "Adj Close" not in stored or new.empty:
        return False
    both = stored.merge(new, on="date")
    return both.empty or abs(both["Adj Close_x"].iloc[0] / both["Adj Close_y"].iloc[0] - 1) > 1e-5


def _save(rows: pd.DataFrame, stored: pd.DataFrame, path: Path, start: date) -> pd.DataFrame:
    """Saved after every request, and whole or not at all, so that a killed pull loses nothing."""
    rows.attrs["start"] = stored.attrs.get("start", str(start))
    if not rows.equals(stored):
        draft = path.with_suffix(".new")
        rows.to_parquet(draft)
        draft.replace(path)
    return rows
