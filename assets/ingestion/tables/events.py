"""A file of nothing but dates, which lists the days of an event."""

from dataclasses import replace

import pyarrow as pa

from cyclecast.assets.ingestion.codes import file_stem
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.ingestion.sheets.header import NoTable
from cyclecast.assets.ingestion.sheets.sheet import Sheet


def as_events(sheet: Sheet, settings: SourceSettings) -> Sheet:
    """A lone column gets one of ones beside it, named like its header or else like the file."""
    if len(sheet.headers) != 1:
        return sheet
    stem = file_stem(sheet.name)
    name = next((n for n in (sheet.headers[0], stem) if n in settings.known_covariates), None)
    if name is None:
        raise NoTable(
            "it has only one column, and needs dates beside values. If it lists the days of an "
            f"event, set known_covariates={stem}."
        )
    ones = pa.chunked_array([pa.repeat(1.0, len(sheet.lines))])
    return replace(sheet, headers=["date", name], columns=[sheet.columns[0], ones])
