"""Finds each row's time, which one column may give or several together."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from cyclecast.assets.ingestion.cells.dates import (
    DATE_LIKE,
    Times,
    in_utc,
    zone_minutes,
    zone_offsets,
)
from cyclecast.assets.ingestion.file_times import date_in_name
from cyclecast.assets.ingestion.names import ROLES, plain, words_of, zone_in
from cyclecast.assets.ingestion.sheets.header import NoTable
from cyclecast.assets.ingestion.tables.calendar_columns import counted_times, joined_days
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.assets.ingestion.tables.time_of_day import with_time_of_day

# Meanings that a column of dates may have by its header, and still date the rows.
MAY_HOLD_DATES = ("time", "year", "quarter", "month", "week", "day", "period", "joined", "left")
FIRST_COLUMNS = 60


@dataclass(frozen=True)
class Clock:
    times: Times
    timezone: str | None  # of the times that carry no offset
    issued: Times | None = None

    @cached_property
    def moments(self) -> np.ndarray:
        """[rows] the rank of each row's time, which is -1 without one. An issue counts as time."""
        moments = self.instants(in_utc(self.times.wall, self.times.offset))
        if self.issued is None:
            return moments
        issues = self.instants(self.issued.wall) + 1
        pairs = pd.factorize(moments.astype(np.int64) * (issues.max() + 1) + issues, sort=True)[0]
        return np.where(moments < 0, -1, pairs)

    @staticmethod
    def instants(ts: np.ndarray) -> np.ndarray:
        return pd.factorize(ts, sort=True)[0].astype(np.int32)

    def stamps(self, series: np.ndarray, dates_are_days: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each row's time, in UTC where its zone is known, and its offset in minutes."""
        wall, offset = self.times.wall, self.times.offset
        if dates_are_days and not self.times.have_hours and not (offset == 0).all():
            return wall, Times.naive(wall).offset  # a trading date, whatever its offset
        if self.timezone and np.isnan(offset).any():
            if self.issued:  # each run has every hour once
                issues = self.instants(self.issued.wall)
                series = series.astype(np.int64) * (issues.max() + 2) + issues
            offset = np.where(np.isnan(offset), zone_minutes(wall, self.timezone, series), offset)
        return in_utc(wall, offset), offset


def read_clock(table: Table) -> Clock:
    """Raises NoTable if nothing dates the rows."""
    others = _columns_of_dates(table)
    if "date" not in table.found and others:
        best = min(others, key=lambda at: _lateness(table.sheet.headers[at]))
        table.found["date"] = [best]
    times = with_time_of_day(table, _days(table))
    others = [at for at in others if at not in table.taken]
    times, issued = _with_issue(table, times, others)
    if "zone" in table.found and np.isnan(times.offset).all():
        zones, rows = table.labels("zone")
        times = Times(times.wall, zone_offsets(np.array([zone.lower() for zone in zones]))[rows])
    timezone = table.settings.timezone
    if not table.precedent.format1:
        times, timezone = _in_stated_zone(table, times, others)
    for position in others:
        if position not in table.taken:
            table.leave_out(position, "another time")
    return Clock(times, timezone, issued)


def _days(table: Table) -> Times:
    if "date" in table.found:
        counted = counted_times(table, "date")
        return counted or table.times(table.position("date"))
    if "issued_at" in table.found:  # with a lead time, or the only date there is
        table.found["date"] = table.found["issued_at"]
        return table.times(table.position("date"))
    if "year" in table.found:
        return Times.naive(joined_days(table))
    if table.found.keys() & {"code", "time", "period"} and date_in_name(table.sheet.name):
        table.used["date"] = "(file name)"
        days, rows = table.sheet.by_file(date_in_name)
        return Times.naive(np.array(days, "M8[us]")[rows])
    for meaning in ("step", "period", "week", "day", "month"):
        if meaning in table.found and (counted := counted_times(table, meaning)):
            table.found["date"] = table.found.pop(meaning)
            return counted
    raise NoTable(
        f"none of its columns ({', '.join(table.sheet.headers[:12])}) holds dates. Name one with "
        "columns.date=HEADER."
    )


def _columns_of_dates(table: Table) -> list[int]:
    found = table.found.items()
    taken = {at for name, positions in found if name not in MAY_HOLD_DATES for at in positions}
    dated = []
    for position, column in enumerate(table.sheet.columns):
        # Past its first columns a wide table has only values, and the index that pandas saved.
        is_far = FIRST_COLUMNS <= position < len(table.sheet.columns) - 3
        if is_far or position in taken or pa.types.is_floating(column.type):
            continue
        cells = [str(cell).strip() for cell in column[:20].to_pylist() if cell]
        # A large number passes for a time only where a time is expected.
        expected = position < 2 and "date" not in table.found
        expected = expected or not set(ROLES["time"]).isdisjoint(
            words_of(table.sheet.headers[position])
        )
        plausible = expected or not all(
            re.fullmatch(r"[\d.]{1,7}|\d+\.?\d*", cell) for cell in cells
        )
        if plausible and 2 * sum(bool(DATE_LIKE.match(cell)) for cell in cells) > len(cells):
            dated.append(position)
    return dated


def _lateness(header: str) -> int:
    """An interval counts by its start, and a row by its own time and not by when it was saved."""
    words = set(words_of(header))
    return 2 if words & set(ROLES["saved"]) else 1 if words & set(ROLES["end"]) else 0


def _with_issue(table: Table, times: Times, others: list[int]) -> tuple[Times, Times | None]:
    """The rows' own times, and when each was issued if a column says so."""
    found, settings = table.found, table.settings
    if "issued_at" in found and found["issued_at"] == found.get("date"):
        if "lead" not in found or not settings.timed_covariates:
            return times, None
        ahead = (table.numbers(["lead"])["lead"].values * 3600).round().astype("m8[s]")
        table.used["issued_at"] = table.used.pop("date")
        return Times(times.wall + ahead, times.offset), times
    if settings.aggregate and not settings.timed_covariates:  # invoices have an issue date too
        return times, None
    if "issued_at" in found:
        return times, table.times(table.position("issued_at"))
    for position in others if settings.known_covariates and "date" in found else ():
        words = set(words_of(table.sheet.headers[position]))
        if words.isdisjoint([*ROLES["issue"], *ROLES["valid"]]):
            continue
        other = table.times(position)
        if (other.wall > times.wall).mean() > 0.5:  # `valid_time`, beside the `time` of a run
            found["issued_at"], found["date"] = found["date"], [position]
            times, other = other, times
        else:
            found["issued_at"] = [position]
        table.position("date")
        table.position("issued_at")
        return times, other
    return times, None


def _in_stated_zone(table: Table, times: Times, others: list[int]) -> tuple[Times, str | None]:
    """A header may name the zone: `MTU (CET/CEST)`, `datetime_beginning_utc`."""
    stated = zone_in(table.used.get("date", "")) or zone_in(table.used.get("time", ""))
    if not (stated and np.isnan(times.offset).all() and times.have_hours):
        return times, table.settings.timezone
    if stated == "UTC":  # a second column, in local time, shows the zone that habits follow
        for position in others:
            header = table.sheet.headers[position]
            if _lateness(header) == 0 and (zone_in(header) or "local" in plain(header)):
                local = table.times(position).wall
                ahead = (local - times.wall) / np.timedelta64(1, "m")
                if (np.abs(ahead) <= 14 * 60)[~np.isnat(times.wall)].all():
                    return Times(local, ahead), None
    return times, stated
