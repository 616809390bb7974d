"""Which of the rows that a rewritten file no longer has were wrong, and which are merely old.

A corrected file must undo what it did. A file that is overwritten with the latest rows must lose
none of the earlier ones. What tells them apart is whether the file has moved on.
"""

import pandas as pd

from cyclecast.assets.storage.raw import FileRecord
from cyclecast.assets.storage.withdrawal import Withdrawal

SERIES = ["file", "series_id"]
FIGURES = ["value", "volume"]  # by which a row is known again
SPANS = {"first": "min", "last": "max", "shared_from": "min", "shared_until": "max"}
NEXT_EXPORT = pd.Timedelta(days=14)  # within which the same figures may be a vendor's repeat
FEWEST_FIGURES = 3  # that are not the same by chance


class Versions:
    """The files that one load reads again, beside what they held before."""

    def __init__(self, store: Withdrawal) -> None:
        self.store = store
        self.before: dict[str, FileRecord] = {}
        self.void: set[str] = set()  # files of which nothing stored holds any longer
        self._seen: list[pd.DataFrame] = []  # the span of each series in each file
        self._fresh: list[pd.DataFrame] = []  # the rows that their file did not hold before

    def expect(self, records: list[FileRecord], void: list[str]) -> None:
        """Call it before their new rows are merged."""
        self.before |= {record.file: record for record in records}
        self.void.update(void)
        self.store.expect(records)

    def saw(self, rows: pd.DataFrame, stored: pd.DataFrame) -> None:
        """Note the new `rows`, of which those at the index of `stored` were there already."""
        if not self.before or not (again := rows["file"].isin(list(self.before))).any():
            return
        self.store.confirm(rows)
        rows = rows.reindex(columns=[*SERIES, "ts", *FIGURES])[again]
        held = stored.index[stored["same_file"] & ~stored["archived"]]
        self._fresh.append(rows[~rows.index.isin(held) & ~rows["file"].isin(list(self.void))])
        file, names = pd.factorize(rows["file"])
        old = self._old_spans().loc[names]
        shared = rows.index.isin(stored.index[~stored["archived"]]) & rows["ts"].between(
            old["old_first"].to_numpy()[file], old["old_last"].to_numpy()[file]
        )
        times = {"first": rows["ts"], "last": rows["ts"]}
        times |= dict.fromkeys(("shared_from", "shared_until"), rows["ts"].where(shared))
        self._seen.append(rows.assign(**times).groupby(SERIES).agg(SPANS))

    def settle(self, refused: list[str]) -> None:
        """Withdraw or archive each row that is gone from its file."""
        if not self.before:
            return
        gone = self.store.gone()
        gone = gone[~gone["file"].isin(refused)]
        wrong = gone["file"].isin(self.void)
        if self._seen and not wrong.all():
            seen = pd.concat(self._seen).groupby(SERIES).agg(SPANS)
            files = seen.groupby("file").agg(SPANS).join(self._old_spans())
            rows = gone.join(seen, on=SERIES).join(files.add_prefix("file_"), on="file")
            wrong |= _corrected_away(rows) | _moved(rows, pd.concat(self._fresh))
        self.store.withdraw(gone[wrong])
        self.store.archive(gone[~wrong])

    def _old_spans(self) -> pd.DataFrame:
        spans = {key: (old.first_ts, old.last_ts) for key, old in self.before.items()}
        columns = ["old_first", "old_last"]
        return pd.DataFrame.from_dict(spans, "index", columns=columns).astype("M8[us]")


def _moved_on(rows: pd.DataFrame) -> pd.Series:
    """Whether each row's file now ends at a time that it did not reach before."""
    reached = (
        rows["ts"].where(rows["ts"] <= rows["file_last"]).groupby(rows["file"]).transform("max")
    )
    return ~((rows["file_last"] == reached) | (rows["file_last"] == rows["file_shared_until"]))


def _corrected_away(rows: pd.DataFrame) -> pd.Series:
    """The rows that lie where their file would still have them, were they right."""
    ts, overlaps = rows["ts"], rows["file_shared_from"].notna()
    in_place = overlaps & (rows["file_first"] <= rows["file_old_first"]) & ~_moved_on(rows)
    # A stray date in the new version must not make it seem to cover the rows before.
    covers = rows["last"] - rows["first"] <= 2 * (rows["file_old_last"] - rows["file_old_first"])
    among = (ts >= rows["shared_from"]) | covers & ts.between(rows["first"], rows["last"])
    return in_place | among | overlaps & (ts > rows["file_last"])


def _moved(rows: pd.DataFrame, fresh: pd.DataFrame) -> pd.Series:
    """The rows whose figures are back in their file under another code or date."""

    def has_twin(keys: list[str], **changes: pd.Series) -> pd.Series:
        wanted = rows.assign(**changes)[[*keys, *FIGURES]]
        found = wanted.merge(fresh[wanted.columns].drop_duplicates(), how="left", indicator=True)
        return (found["_merge"] == "both").set_axis(rows.index)

    file, overlaps = rows["file"], rows["file_shared_from"].notna()
    recoded = has_twin(["file", "ts"]).groupby([file, rows["series_id"]]).transform("all")
    apart = rows["file_first"] - rows["ts"] > NEXT_EXPORT + (rows["file_last"] - rows["file_first"])
    redated = has_twin(SERIES) & overlaps & (apart | ~_moved_on(rows))

    shift = rows["file_last"] - rows["file_old_last"]
    shifted = has_twin([*SERIES, "ts"], ts=rows["ts"] + shift).groupby(file).transform("all")
    varied = rows["value"].groupby(file).transform("nunique") >= FEWEST_FIGURES
    mistaken = (shift < pd.Timedelta(0)) | (shift > NEXT_EXPORT) & varied
    mistaken |= rows["overruled"].groupby(file).transform("all")
    return recoded | redated | shifted & mistaken & ~overlaps
