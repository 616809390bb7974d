"""A sheet whose columns are understood, and what reading one gives."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cyclecast.assets.ingestion.cells.dates import (
    DATE_LIKE,
    Times,
    date_in_name,
    read_times,
    zone_offsets,
)
from cyclecast.assets.ingestion.cells.numbers import Numbers, read_numbers
from cyclecast.assets.ingestion.codes import code_in_name, spell_codes
from cyclecast.assets.ingestion.names import WORDS, find_columns, find_vendor, plain
from cyclecast.assets.ingestion.reading import KEY, Reading
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.ingestion.sheets.header import NoTable
from cyclecast.assets.ingestion.sheets.sheet import Sheet
from cyclecast.models.errors import UserError

QUOTED_ROWS = 1000  # set aside with their text, for each file and reason
TEXT = pd.StringDtype("pyarrow", np.nan)
REPEATED = "repeats another row"
CONFLICTING = "same time as another row, with other values"


class Table:
    def __init__(self, sheet: Sheet, settings: SourceSettings, alone: bool) -> None:
        """A table that is `alone` in its dataset is meant as its data, whatever it looks like."""
        self.sheet, self.settings, self.alone = sheet, settings, alone
        self.found = find_columns(sheet.headers, settings.columns)
        # In a workbook, a footer is a row like any other.
        last = [column[-1].as_py() for column in sheet.columns[:1] if len(column)]
        self.vendor = find_vendor(
            [*sheet.headers, *sheet.remarks, *map(str, last)], self.found.keys()
        )
        self.used: dict[str, str] = {}
        self.notes: list[str] = []
        self.rejected: list[pd.DataFrame] = []
        if sheet.misshapen:
            misshapen = pd.DataFrame(sheet.misshapen, columns=["line", "text"])
            self.rejected.append(misshapen.assign(reason="wrong number of cells"))
        if "code" in self.found and plain(sheet.headers[self.found["code"][0]]) == "id":
            self._ignore_row_ids()

    def _ignore_row_ids(self) -> None:
        """A database's `id` numbers the rows, where another file's names the series."""
        position = self.found["code"][0]
        if len(self.sheet.lines) > 1 and self.counts_rows(position) and not self.times_repeat:
            del self.found["code"]

    def counts_rows(self, position: int) -> bool:
        """Whether a column is a saved row number: whole numbers, none of them twice."""
        values = read_numbers(self.sheet, [position], self.settings)[position].values
        values = values[~np.isnan(values)]
        return 0 < len(values) == len(np.unique(values)) and bool((values % 1 == 0).all())

    def position(self, meaning: str) -> int:
        first, *others = self.found[meaning]
        headers, columns = self.sheet.headers, self.sheet.columns
        for other in others:
            if not columns[other].equals(columns[first]):
                raise UserError(
                    f"columns {headers[first]!r} and {headers[other]!r} could both be the "
                    f"{meaning}. Rename one, or choose with columns.{meaning}=HEADER."
                )
        self.used[meaning] = headers[first] or "(unnamed)"
        return first

    def numbers(self, meanings: list[str]) -> dict[str, Numbers]:
        positions = {name: self.position(name) for name in meanings if name in self.found}
        numbers = read_numbers(self.sheet, list(positions.values()), self.settings)
        return {name: numbers[position] for name, position in positions.items()}

    def labels(self, meaning: str) -> tuple[list[str], np.ndarray]:
        """The distinct texts of a column, and which of them each row has."""
        column = self.sheet.columns[self.position(meaning)].cast(pa.string()).fill_null("")
        encoded = column.combine_chunks().dictionary_encode()
        return list(map(_label, encoded.dictionary.to_pylist())), encoded.indices.to_numpy()

    def codes(self) -> tuple[list[str], np.ndarray]:
        """Like `labels`, for stock codes: from a column, or else from the file's name."""
        file_code = code_in_name(self.sheet.name, self.sheet.remarks)
        same = np.zeros(len(self.sheet.lines), np.int64)
        names, name_rows = self.labels("name") if "name" in self.found else ([""], same)
        if "code" in self.found:
            codes, rows = self.labels("code")
        elif len(names) > 1 and self.tells_apart(self.position("name")):
            codes, rows = names, name_rows
        else:
            codes, rows = [file_code], same
        calendar = self.settings.calendar
        if calendar not in (None, "XSHG", "24/5") and all(map(str.isdigit, codes)):
            return codes, rows  # six digits are a code in Seoul and Mumbai too
        # The name tells an index from a stock with the same digits.
        rows, pairs = pd.factorize(rows.astype(np.int64) * len(names) + name_rows)
        codes, names = (
            [codes[at] for at in pairs // len(names)],
            [names[at] for at in pairs % len(names)],
        )
        chinese = not "".join(self.sheet.headers).isascii() or calendar == "XSHG"
        return spell_codes(codes, names, file_code, chinese), rows

    @cached_property
    def times_repeat(self) -> bool:
        return 2 * len(pd.unique(self.times.wall)) <= len(self.times.wall)

    def tells_apart(self, position: int) -> bool:
        """Whether a column names several series: it accounts for most of the repeated times."""
        keys = pd.DataFrame({"wall": self.times.wall, "offset": self.times.offset})
        keys = keys.assign(label=self.sheet.columns[position].to_pandas()).dropna(subset="wall")
        repeats = keys.duplicated(["wall", "offset"]).sum()
        recurs = keys["label"].nunique() <= len(keys) / 2 or self.times_repeat
        return bool(recurs and repeats > 0.01 * len(keys) and keys.duplicated().sum() < repeats / 2)

    @cached_property
    def times(self) -> Times:
        times = self._dates_and_clock()
        if "zone" in self.found and np.isnan(times.offset).all():
            zones, rows = self.labels("zone")
            return Times(times.wall, zone_offsets(np.array([zone.lower() for zone in zones]))[rows])
        return times

    def _dates_and_clock(self) -> Times:
        if "date" not in self.found:
            self._find_date_column()
        if "date" not in self.found and "year" in self.found:
            return self._with_clock(read_times(self._joined_date(), None))
        if "date" not in self.found:
            day = date_in_name(self.sheet.name) if "code" in self.found else None
            if sum(bool(DATE_LIKE.match(header)) for header in self.sheet.headers) > 2:
                raise UserError("its dates run across the header. Transpose it: one row a date.")
            if day is None:
                raise NoTable(
                    f"none of its columns ({', '.join(self.sheet.headers[:12])}) holds dates. "
                    "Name one with columns.date=HEADER."
                )
            self.used["date"] = "(file name)"
            return Times(
                np.full(len(self.sheet.lines), day), np.full(len(self.sheet.lines), np.nan)
            )
        times = read_times(self.sheet.columns[self.position("date")], self.settings.day_first)
        return self._with_clock(times)

    def _joined_date(self) -> pa.ChunkedArray:
        parts = [
            self.sheet.columns[self.position(name)].cast(pa.string()) if name in self.found else "1"
            for name in ("year", "month", "day")
        ]
        return pc.binary_join_element_wise(*parts, "-")

    def _find_date_column(self) -> None:
        calendar = ("time", "year", "month", "day")
        taken = {at for name, found in self.found.items() if name not in calendar for at in found}
        for position, column in enumerate(self.sheet.columns):
            cells = [str(cell) for cell in column[:20].to_pylist() if cell]
            dates = sum(bool(DATE_LIKE.match(cell)) for cell in cells)
            # A large number passes for a time only where a time is expected.
            plausible = position < 2 or not all(map(str.isdigit, cells))
            if position not in taken and plausible and 2 * dates > len(cells):
                self.found["date"] = [position]
                return

    def _with_clock(self, days: Times) -> Times:
        """Add a separate column of clock times or hours to the dates."""
        if "time" not in self.found or (days.wall > days.wall.astype("M8[D]")).any():
            return days
        column = pc.utf8_trim_whitespace(
            self.sheet.columns[self.position("time")].cast(pa.string())
        )
        sample = next((cell for cell in column[:20].to_pylist() if cell and cell[0].isdigit()), "")
        if DATE_LIKE.match(sample):
            return read_times(column, self.settings.day_first)
        if not sample.isdigit() and ":" not in sample:
            del self.used["time"]
            return days
        longest = pc.max(pc.utf8_length(column)).as_py()
        if sample.isdigit():  # 9 is an hour, 935 and 93500 are 09:35
            digits = 2 * ((longest + 1) // 2)
            column = pc.utf8_rpad(pc.utf8_lpad(column, digits, "0"), 6, "0")
            column = pc.replace_substring_regex(column, r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3")
        clock = read_times(pc.replace_substring_regex(column, "^(.)", r"1970-01-01 \1"), None)
        wall = days.wall + (clock.wall - np.datetime64(0, "us"))
        if "minute" in self.found and sample.isdigit() and longest <= 2:
            wall = wall + self.numbers(["minute"])["minute"].values.astype("m8[m]")
        return Times(wall, clock.offset)

    def stamps(self, series: np.ndarray, dates_are_days: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each row's time, in UTC where its zone is known, and its offset in minutes."""
        wall, offset = self.times.wall, self.times.offset
        if dates_are_days and not (wall > wall.astype("M8[D]")).any() and not (offset == 0).all():
            return wall, np.full(len(wall), np.nan)  # a trading date, whatever its offset
        if self.settings.timezone and np.isnan(offset).any():
            offset = np.where(
                np.isnan(offset), _offsets(wall, series, self.settings.timezone), offset
            )
        if np.isnan(offset).all():
            return wall, offset
        return wall - (np.nan_to_num(offset) * 60).astype("m8[s]"), offset

    def reject(self, rows: pd.DataFrame, bad: np.ndarray, reason: str) -> pd.DataFrame:
        """Quarantine the `bad` rows, and return the others."""
        if not bad.any():
            return rows
        aside = rows.loc[bad, ["line", "series_id", "ts"]].assign(reason=reason)
        places = np.searchsorted(self.sheet.lines, aside["line"][:QUOTED_ROWS])
        quoted = pd.Series(map(self.sheet.text, places), aside.index[:QUOTED_ROWS], dtype="str")
        self.rejected.append(aside.assign(text=quoted))
        return rows[~bad]

    def without_repeats(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Keep one of equal rows and none of conflicting ones, so that order decides nothing."""
        steps = np.diff(rows["ts"].to_numpy().view(np.int64))
        if (steps > 0).all() or (steps < 0).all():
            return rows
        key = [name for name in KEY if name in rows]
        shared = rows.duplicated(key, keep=False)
        if not shared.any():
            return rows
        copies = rows[shared].drop(columns=["line", "name"], errors="ignore").duplicated()
        rows = self.reject(rows, copies.reindex(rows.index, fill_value=False).to_numpy(), REPEATED)
        conflicting = rows.duplicated(key, keep=False).to_numpy()
        if conflicting.mean() > 0.5:
            first = rows[conflicting].iloc[0]
            raise UserError(
                f"most of its times repeat with other values, as {first['ts']} on line "
                f"{first['line']}. Name the column that tells the series apart with "
                "columns.code=HEADER, or the time of day with columns.time=HEADER."
            )
        twice = rows["ts"][conflicting].dt
        on_sunday_nights = ((twice.day_of_week == 6) & twice.hour.between(1, 3)).all()
        if conflicting.any() and on_sunday_nights and not self.settings.timezone:
            self.notes.append(
                "An hour comes twice, as when clocks go back. Set timezone, such as "
                "timezone=Europe/Berlin, to keep both."
            )
        return self.reject(rows, conflicting, CONFLICTING)

    def reading(self, table: str, rows: pd.DataFrame, shape: str) -> Reading:
        layout = f"{self.vendor.name}, {shape}" if self.vendor.name else shape
        return Reading(table, rows, self.rejected, layout, self.used, self.notes)


def texts(distinct: list[str], rows: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.arrays.ArrowStringArray(pa.array(distinct, pa.large_string()).take(rows), dtype=TEXT)


def _label(text: str) -> str:
    """`None` and `--` are blanks, but `NA` and `NAN` are tickers."""
    text = text.strip()
    return (
        "" if text.lower() in WORDS["missing"] and not (text.isalpha() and text.isupper()) else text
    )


def _offsets(wall: np.ndarray, series: np.ndarray, timezone: str) -> np.ndarray:
    """When clocks go back, an hour's first appearance is in summer time and its second is not."""
    local = pd.DatetimeIndex(wall)
    newest_first = len(local) > 1 and local[0] > local[-1]
    keys = pd.DataFrame({"series": series, "wall": wall})
    again = keys.duplicated(keep="last" if newest_first else "first").to_numpy()
    # Rows stamped with their end repeat the time that closes that hour, so look just before it.
    early = keys.duplicated(keep=False).to_numpy() & ~again
    just_before = local - pd.Timedelta(seconds=1)
    closing = just_before.tz_localize(timezone, ambiguous="NaT", nonexistent="shift_forward").isna()
    local = local.where(~(early & closing), just_before)
    zoned = local.tz_localize(timezone, ambiguous=~again, nonexistent="shift_forward")
    return (local - zoned.tz_convert(None)).total_seconds().to_numpy() / 60
