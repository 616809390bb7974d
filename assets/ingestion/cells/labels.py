"""Columns of text, as their distinct cells and which of them each row has."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa

from cyclecast.assets.ingestion.names import WORDS

TEXT = pd.StringDtype("pyarrow", np.nan)
MISSING = frozenset(WORDS["missing"])


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def distinct_texts(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """A blank is the empty text."""
    if pa.types.is_nested(column.type) or not len(column):
        return pa.array([""]), np.zeros(len(column), np.int32)
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    encoded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    cells, rows = encoded.dictionary.cast(pa.string()).fill_null(""), encoded.indices
    if rows.null_count:  # it came as a dictionary, whose blanks have no entry
        cells, rows = pa.concat_arrays([cells, pa.array([""])]), rows.cast(pa.int32())
        rows = rows.fill_null(len(cells) - 1)
    return cells, rows.to_numpy()


def read_labels(column: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """Without the spaces around them, and with `None` and `--` as blanks."""
    cells, rows = distinct_texts(column)
    numbers: dict[str, int] = {}
    merged = [numbers.setdefault(_label(cell), len(numbers)) for cell in cells.to_pylist()]
    return list(numbers), rows if len(numbers) == len(cells) else np.array(merged, np.int32)[rows]


def usual_spellings(labels: list[str], rows: np.ndarray) -> np.ndarray:
    """`rows`, with `Bread.` as the commoner `bread`. The same array if no two are so alike."""
    keys = [unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in labels]
    if len(set(keys)) == len(keys):
        return rows
    counts = pd.Series(np.bincount(rows, minlength=len(labels)))
    return counts.groupby(keys).transform("idxmax").to_numpy(np.int32)[rows]


def texts(distinct: list[str] | pa.Array, rows: np.ndarray) -> pd.api.extensions.ExtensionArray:
    cells = pa.array(distinct, pa.large_string()) if isinstance(distinct, list) else distinct
    return pd.arrays.ArrowStringArray(cells.take(rows), dtype=TEXT)


def _label(text: str) -> str:
    """`NA` and `NAN` are tickers."""
    text = text.strip()
    return "" if text.lower() in MISSING and not (text.isalpha() and text.isupper()) else text
