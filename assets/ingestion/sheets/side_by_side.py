"""The bars of several stocks next to each other, told apart by a second header row or a prefix."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cyclecast.assets.ingestion.names import MEANINGS, plain
from cyclecast.assets.ingestion.sheets.sheet import Sheet

FIELDS = {
    name: meaning
    for meaning in ("open", "high", "low", "close", "adj_close", "volume", "amount")
    for name in MEANINGS[meaning]
}


def by_ticker(sheet: Sheet) -> Iterator[Sheet]:
    """One sheet for each ticker, with the columns that have none."""
    if not sheet.tickers:
        yield sheet
    shared = [0, *(at for at, name in enumerate(sheet.tickers) if at and not name)]
    for ticker in dict.fromkeys(filter(None, sheet.tickers[1:])):
        own = [at for at, name in enumerate(sheet.tickers) if at and name == ticker]
        listed = np.any([sheet.columns[at].is_valid().to_numpy() for at in own], axis=0)
        columns = [sheet.columns[at].filter(listed) for at in shared + own]
        code = pa.chunked_array([pa.repeat(ticker, listed.sum())])
        headers = [*(sheet.headers[at] for at in shared + own), "ticker"]
        if listed.any():
            yield replace(
                sheet, headers=headers, columns=[*columns, code], lines=sheet.lines[listed]
            )


def without_prefixes(sheet: Sheet) -> Sheet:
    """`VIX Open` and `Close_AAPL` become a field and a ticker, and `1. open` only a field."""
    if sheet.tickers or any(FIELDS.get(plain(header)) == "close" for header in sheet.headers):
        return sheet
    pairs = [_ticker_and_field(header) for header in sheet.headers]
    fields: dict[str, set[str]] = {}
    for ticker, field in filter(None, pairs):
        fields.setdefault(ticker, set()).add(FIELDS[plain(field)])
    bars = {name for name, own in fields.items() if own >= {"close", "high", "low"}}
    if not bars or pairs[0]:
        return sheet
    pairs = [pair if pair and pair[0] in bars else None for pair in pairs]
    headers = [
        pair[1] if pair else header for pair, header in zip(pairs, sheet.headers, strict=True)
    ]
    tickers = [pair[0] if pair else "" for pair in pairs]
    return replace(sheet, headers=headers, tickers=tickers if any(tickers) else [])


def _ticker_and_field(header: str) -> tuple[str, str] | None:
    cuts = [match.span() for match in re.finditer(r"[ ._:]+", header)]
    pairs = [(header[:start], header[end:]) for start, end in cuts]
    pairs += [pair[::-1] for pair in pairs[::-1]]
    ticker, field = next((pair for pair in pairs if plain(pair[1]) in FIELDS), ("", ""))
    return (re.sub(r"^\d[a-z]?$", "", ticker), field) if field else None
