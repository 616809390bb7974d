"""Reads many files on every core, and hands them back in order."""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from cyclecast.assets.ingestion import bulk, limits
from cyclecast.assets.ingestion.files import DataFile
from cyclecast.assets.ingestion.read import read_file
from cyclecast.assets.ingestion.reading import Precedent, Reading
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.models.errors import UserError

FEWEST_FILES = 500  # that repay other threads or processes
MOST_WORKERS = 6  # one process stores the rows, and keeps up with no more
TASK_FILES, TASK_BYTES, TASKS_AHEAD = 256, 2**23, 12
FEWEST_ALIKE = 4  # files that are worth reading together


@dataclass(frozen=True)
class Attempt:
    """With neither readings nor an error, the contents are those that were read before."""

    sha256: str = ""
    readings: list[Reading] | None = None
    error: OSError | UserError | None = None
    in_bulk: bool = False


Job = tuple[DataFile, str]  # and the hash of contents that need not be read again


def attempt(job: Job, settings: SourceSettings, precedent: Precedent, alone: bool) -> Attempt:
    return _attempt_some([job], settings, precedent, alone)[0]


def workers_for(files: int) -> int:
    """0 if this thread reads them."""
    from loky import cpu_count

    return min(cpu_count(), MOST_WORKERS) if files >= FEWEST_FILES and cpu_count() > 1 else 0


def attempt_all(
    jobs: Sequence[Job], settings: SourceSettings, precedent: Precedent, alone: bool
) -> Iterator[Attempt]:
    from loky import ProcessPoolExecutor  # needs no `if __name__` in users' scripts

    read = partial(_attempt_some, settings=settings, precedent=precedent, alone=alone)
    if not (workers := workers_for(len(jobs))):
        for task in _tasks(jobs):
            yield from read(task)
        return
    first = read(jobs[: 2 * FEWEST_ALIKE])  # which set the precedent for the others
    yield from first
    # In bulk the work is Arrow's, which threads can share without copying its results.
    # With a timeout, the worker processes of a run that was killed end by themselves.
    in_bulk = any(each.in_bulk for each in first)
    ahead: deque[Future[list[Attempt]]] = deque()
    with (
        ThreadPoolExecutor(workers) if in_bulk else ProcessPoolExecutor(workers, timeout=60) as pool
    ):
        for task in _tasks(jobs[len(first) :], TASK_FILES if in_bulk else 16):
            ahead.append(pool.submit(read, task))
            if len(ahead) > TASKS_AHEAD:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()


def _tasks(jobs: Sequence[Job], most_files: int = TASK_FILES) -> Iterator[Sequence[Job]]:
    start = size = 0
    for end, (file, _) in enumerate(jobs):
        if end > start and (size + file.size > TASK_BYTES or end - start == most_files):
            yield jobs[start:end]
            start, size = end, 0
        size += file.size
    if jobs:
        yield jobs[start:]


def _attempt_some(
    jobs: Sequence[Job], settings: SourceSettings, precedent: Precedent, alone: bool
) -> list[Attempt]:
    attempts, contents = [Attempt()] * len(jobs), {}
    for at, (file, known) in enumerate(jobs):
        try:
            limits.check(file.size, limits.FILE_BYTES, "bytes")
            contents[at] = file.path.read_bytes()
        except (OSError, UserError) as error:
            attempts[at] = Attempt(error=error)
            continue
        attempts[at] = Attempt(hashlib.sha256(contents[at]).hexdigest())
        if attempts[at].sha256 == known:
            del contents[at]
    names = [f"{file.path.parent.name}/{file.path.name}" for file, _ in jobs]
    headers = {at: bulk.header_of(data) for at, data in contents.items() if not jobs[at][0].table}
    for at in list(contents):
        if at not in contents:
            continue
        try:
            # Popped, so that the reader can let go of a large file's bytes.
            readings = read_file(
                names[at], contents.pop(at), settings, precedent, jobs[at][0].table, alone
            )
        except UserError as error:
            attempts[at] = Attempt(attempts[at].sha256, error=error)
            continue
        attempts[at] = Attempt(attempts[at].sha256, readings)
        header = headers.pop(at, None)
        alike = [other for other in contents if header and headers.get(other) == header]
        files = {names[other]: contents[other] for other in alike}
        if len(files) == len(alike) >= FEWEST_ALIKE and len(readings) == 1:
            together = bulk.read_like(readings[0], files, settings, precedent)
            for other, reading in zip(alike, together or (), strict=False):
                attempts[other] = Attempt(attempts[other].sha256, [reading], in_bulk=True)
                del contents[other]
            headers = {other: text for other, text in headers.items() if text != header}
    return attempts
