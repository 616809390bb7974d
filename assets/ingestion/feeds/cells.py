"""From the Python objects that a database's driver gives to columns that Parquet can hold."""

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

UNFIT = (pa.ArrowException, OverflowError, TypeError, ValueError)


def to_column(cells: Sequence[Any], timezone: str | None = None) -> pa.Array:
    """Numbers, flags, dates and times keep their type. All else, and any mixture, becomes text."""
    kinds = set(map(type, cells)) - {type(None)}
    if Decimal in kinds and kinds <= {Decimal, int, float}:
        cells = [None if cell is None else _number(cell) for cell in cells]
        kinds = {int, float}
    if kinds <= {int, float} or kinds in ({str}, {bool}, {date}, {datetime}):
        try:
            column = pa.array(cells)
        except UNFIT:  # such as an id of over 64 bits
            pass
        else:
            zoned = pa.types.is_timestamp(column.type) and column.type.tz
            return column.cast(pa.timestamp("us", timezone)) if zoned and timezone else column
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def joined(parts: Sequence[pa.Table]) -> pa.Table:
    """One after another. A column may be missing, empty or of another type in some of them."""
    columns = {}
    for name in dict.fromkeys(name for part in reversed(parts) for name in part.column_names):
        own = [part[name] if name in part.column_names else pa.nulls(len(part)) for part in parts]
        kind = _common_type([column.type for column in own if column.null_count < len(column)])
        chunks = [
            column.cast(kind, safe=False).combine_chunks()
            if column.null_count < len(column)
            else pa.nulls(len(column), kind)
            for column in own
        ]
        columns[name] = pa.concat_arrays(chunks)
    return pa.table(columns)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _number(cell: Decimal | float) -> int | float:
    """A whole number may be an id, with more digits than a float holds."""
    whole = isinstance(cell, Decimal) and cell.as_tuple().exponent == 0
    return int(cell) if whole else float(cell)


def _common_type(kinds: list[pa.DataType]) -> pa.DataType:
    if not kinds:
        return pa.float64()
    if len(set(kinds)) == 1 or all(pa.types.is_timestamp(kind) and kind.tz for kind in kinds):
        return kinds[-1]
    return pa.float64() if all(map(is_number, kinds)) else pa.string()
