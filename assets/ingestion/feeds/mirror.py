"""A query's result on disk, as Parquet files that each hold one stretch of time.

No file is small unless the whole result is, so that each shows the reader the same layout.
"""

import filecmp
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cyclecast.assets.ingestion import limits
from cyclecast.assets.ingestion.feeds.cells import joined
from cyclecast.assets.ingestion.feeds.clock import EARLIEST, LATEST, Clock

PART_CELLS = 1_000_000  # a file that reaches twice this is split
SAMPLED = 16  # one tick in this many is kept in memory, to choose where to split
FILE = "query.parquet"  # in a folder of its own, because a file's name can name its series

Span = tuple[int, int]  # the first and last tick


@dataclass(frozen=True)
class Part:
    path: Path
    span: Span


class Spool:
    """Batches of rows, kept on disk in a file that vanishes with the process."""

    def __init__(self, folder: Path) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def put(self, rows: pa.Table) -> int:
        place = self.file.seek(0, 2)
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_stream(self.file, rows.schema, options=options) as writer:
            writer.write_table(rows)
        return place

    def get(self, place: int) -> pa.Table:
        self.file.seek(place)
        return pa.ipc.open_stream(self.file).read_all()

    def close(self) -> None:
        self.file.close()


class Mirror:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        labels = {path: _label(path) for path in sorted(folder.glob(f"part-*/{FILE}"))}
        paths = sorted(labels, key=lambda path: labels[path]["first"])
        starts = [EARLIEST, *(labels[path]["first"] for path in paths[1:])]
        ends = [*(start - 1 for start in starts[1:]), LATEST]
        self.parts = [
            Part(path, span)
            for path, span in zip(paths, zip(starts, ends, strict=True), strict=False)
        ]
        # After an interrupted change, the files may disagree. Then all is read again.
        clocks = {Clock(**label["clock"]) if label["clock"] else None for label in labels.values()}
        self.clock = clocks.pop() if len(clocks) == 1 else None

    def read(self, part: Part) -> tuple[pa.Table, np.ndarray]:
        """Its rows, and their ticks."""
        rows = pq.read_table(part.path, partitioning=None)
        return rows, ticks_of(rows, self.clock)

    def replace(self, spans: list[Span], fresh: Iterable[pa.Table], clock: Clock | None) -> bool:
        """Put the fresh rows in place of those in `spans`, and say whether any file changed.

        With another clock, all rows are replaced.
        """
        parts, replaced, changed = self.parts, [], False
        if clock is None or clock != self.clock:
            path = parts[-1].path if parts else self._new_path()
            parts, replaced = [Part(path, (EARLIEST, LATEST))], parts[:-1]
        touched = [part for part in parts if any(_overlap(part.span, span) for span in spans)]

        def batches() -> Iterator[tuple[pa.Table, np.ndarray]]:
            for part in touched if clock and clock == self.clock else []:
                rows, ticks = self.read(part)
                kept = inside(ticks, [part.span]) & ~inside(ticks, spans)
                yield rows.filter(kept), ticks[kept]
            for rows in fresh:
                ticks = ticks_of(rows, clock)
                wanted = inside(ticks, spans)
                yield rows.filter(wanted), ticks[wanted]

        with closing(Spool(self.folder)) as spool:
            places, samples, columns = [], [], 1
            for rows, ticks in batches():
                places.append(spool.put(rows))
                samples.append(np.sort(ticks)[::SAMPLED].copy())
                columns = rows.num_columns
            sample, size = np.sort(np.concatenate(samples)), PART_CELLS // columns // SAMPLED + 1
            starts = [_starts(part.span, sample, size) for part in touched]
            dealt = _deal(spool, places, clock, np.concatenate(starts))
            for part, own in zip(touched, starts, strict=True):
                # The latest rows keep their file, so that the loader sees their corrections as its.
                for start in own:
                    path = part.path if start == own[-1] else self._new_path()
                    changed |= _save([spool.get(place) for place in dealt[start]], path, clock)
        for part in replaced:
            part.path.unlink()
        return changed

    def _new_path(self) -> Path:
        taken = [int(path.name.removeprefix("part-")) for path in self.folder.glob("part-*")]
        folder = self.folder / f"part-{max(taken, default=0) + 1}"
        folder.mkdir()
        return folder / FILE


def ticks_of(rows: pa.Table, clock: Clock | None) -> np.ndarray:
    return clock.ticks(rows[clock.column]) if clock else np.full(len(rows), LATEST)


def inside(ticks: np.ndarray, spans: list[Span]) -> np.ndarray:
    return np.any([(first <= ticks) & (ticks <= last) for first, last in spans], axis=0)


def _overlap(one: Span, other: Span) -> bool:
    return one[0] <= other[1] and other[0] <= one[1]


def _starts(span: Span, sample: np.ndarray, size: int) -> list[int]:
    """The first tick of each file that a span is split into. `size` counts sampled ticks."""
    own = sample[inside(sample, [span]) & (sample < LATEST)]
    files = len(own) // size
    cuts = {int(own[number * len(own) // files]) for number in range(1, files)}
    return [span[0], *sorted(cut for cut in cuts if cut > own[0])]


def _deal(
    spool: Spool, places: list[int], clock: Clock | None, starts: np.ndarray
) -> dict[int, list[int]]:
    """Cut each batch at `starts`, and say where the cuts of each file are in the spool."""
    dealt: dict[int, list[int]] = {int(start): [] for start in starts}
    count = 0
    for place in places:
        rows = spool.get(place)
        count += len(rows)
        if clock is None:  # they will all be in memory at once
            limits.check(count, limits.FILE_ROWS, "rows without a column of times")
        ticks = ticks_of(rows, clock)
        order = np.argsort(ticks, kind="stable")
        cuts = np.split(order, np.searchsorted(ticks[order], starts[1:]))
        for start, cut in zip(dealt, cuts, strict=True):
            if len(cut):
                dealt[start].append(spool.put(rows.take(cut)))
    return dealt


def _save(batches: list[pa.Table], path: Path, clock: Clock | None) -> bool:
    """Whole or not at all. A file whose rows are the same is left alone, and so not read again."""
    if not batches:
        path.unlink(missing_ok=True)
        return True
    rows = joined(batches)
    ticks = ticks_of(rows, clock)
    # Stable, because only the query's order tells apart the two hours when clocks go back.
    rows = rows.take(np.argsort(ticks, kind="stable"))
    label = {"first": int(ticks.min()), "clock": clock and asdict(clock)}
    draft = path.with_suffix(".new")
    pq.write_table(rows.replace_schema_metadata({"cyclecast": json.dumps(label)}), draft)
    filecmp.clear_cache()
    if path.exists() and filecmp.cmp(draft, path, shallow=False):
        draft.unlink()
        return False
    draft.replace(path)
    return True


def _label(path: Path) -> dict:
    return json.loads(pq.read_schema(path).metadata[b"cyclecast"])
