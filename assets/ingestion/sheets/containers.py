"""From a file's bytes to its tables of cells, whatever the container, encoding or separator."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineWorkbook

from cyclecast.assets.ingestion import limits
from cyclecast.assets.ingestion.files import is_data_file
from cyclecast.assets.ingestion.sheets.delimited import read_delimited
from cyclecast.assets.ingestion.sheets.header import TICKER_ROWS, NoTable
from cyclecast.assets.ingestion.sheets.sheet import Sheet
from cyclecast.models.errors import UserError

DAMAGE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException, CalamineError)
LARGE = 1_000_000  # rows
UNSUPPORTED = (csv.Error, NotImplementedError, RuntimeError)  # the last two: locked archives


def read_sheets(name: str, data: bytes) -> list[Sheet]:
    try:
        sheets = list(_unpack(name, data, depth=0))
    except (*DAMAGE, *UNSUPPORTED) as error:
        raise UserError(f"it is damaged or half-written ({error}). Export it again.") from None
    if not sheets:
        raise UserError("it holds no table of dated rows.")
    return sheets


def _unpack(name: str, data: bytes, depth: int) -> Iterator[Sheet]:
    """Containers are told by their first bytes, since many an `.xls` export is really text."""
    if depth > 2:
        raise UserError("it nests archives too deeply. Unpack it first.")
    if data.startswith(b"\x1f\x8b"):
        yield from _unpack(name.removesuffix(".gz"), _gunzip(data), depth + 1)
    elif data.startswith(b"PAR1"):
        yield _parquet(name, data)
    elif data.startswith(b"\xd0\xcf\x11\xe0"):
        yield from _workbook(name, data)
    elif data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        size = sum(member.file_size for member in archive.infolist())
        limits.check(size, limits.FILE_BYTES, "unpacked bytes")
        if "[Content_Types].xml" in archive.namelist():
            yield from _workbook(name, data)
            return
        for member in sorted(filter(is_data_file, archive.namelist())):
            yield from _unpack(f"{name}/{member}", archive.read(member), depth + 1)
    else:
        yield read_delimited(name, to_utf8(data))


def _gunzip(data: bytes) -> bytes:
    with gzip.open(io.BytesIO(data)) as stream:
        # Measured first and in pieces, so that an oversized one is never held in memory.
        while stream.read(2**24):
            limits.check(stream.tell(), limits.FILE_BYTES, "unpacked bytes")
    return gzip.decompress(data)


def to_utf8(data: bytes) -> bytes:
    if data.isascii() and b"\0" not in data:  # spares two copies of a large file
        return data
    encodings = ["utf_8", "gb18030", "utf_16", "cp1252"]
    matches = from_bytes(data, cp_isolation=encodings, threshold=1.0)
    # Accents in UTF-8 are also valid Chinese, which the library may rank higher.
    match = next((each for each in matches if each.encoding == "utf_8"), matches.best())
    if match is None or "\0" in str(match):
        raise UserError("it is damaged, half-written or not text. Export it again as UTF-8 CSV.")
    return str(match).lstrip("\ufeff").encode()


def _parquet(name: str, data: bytes) -> Sheet:
    file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
    limits.check(file.metadata.num_rows, limits.FILE_ROWS, "rows")
    limits.check(file.metadata.num_columns, limits.COLUMNS, "columns")
    limits.check(file.metadata.num_rows * file.metadata.num_columns, limits.FILE_BYTES, "cells")
    texts = [
        field.name for field in file.schema_arrow if field.type in (pa.string(), pa.large_string())
    ]
    if file.metadata.num_rows > LARGE:  # an id is then held once, and not once a row
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data), read_dictionary=texts)
    table = file.read()
    headers = [re.sub(r"__index_level_\d+__", "", header) for header in table.column_names]
    columns = [
        column.cast(column.type.value_type)
        if pa.types.is_dictionary(column.type) and len(column) <= LARGE
        else column
        for column in table.columns
    ]
    sheet = Sheet(name, headers, columns, np.arange(1, len(table) + 1))
    # pandas saves yfinance's two header rows as "('Close', 'AAPL')", and its dates last.
    pairs = [re.fullmatch(r"\('(.+)', '(.+)'\)", header) for header in headers[:-1]]
    if pairs and all(pairs):
        levels = zip(*(pair.groups() for pair in pairs if pair), strict=True)
        tickers, fields = sorted(levels, key=lambda level: "Close" in level)
        sheet.headers, sheet.tickers = ["date", *fields], ["", *tickers]
        sheet.columns, sheet.remarks = [columns[-1], *columns[:-1]], [TICKER_ROWS]
    return sheet


def _workbook(name: str, data: bytes) -> Iterator[Sheet]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for title in book.sheet_names:
        sheet, text = book.get_sheet_by_name(title, load_merged_cells=False), io.StringIO()
        limits.check(sheet.height * sheet.width, limits.FILE_ROWS, "cells")
        text.write("\n" * (sheet.start or (0, 0))[0])  # to keep the row numbers
        rows = sheet.to_python()
        csv.writer(text).writerows([_cell_text(cell) for cell in row] for row in rows)
        try:
            yield replace(
                read_delimited(f"{name}/{title}", text.getvalue().encode()), optional=True
            )
        except NoTable:
            continue  # a cover page or notes


def _cell_text(cell: object) -> str:
    """Excel keeps every number as a float, codes and 20230428 dates included."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
