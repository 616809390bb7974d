"""Reads many files on every core, and hands them back in order."""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from cyclecast.assets.ingestion import limits
from cyclecast.assets.ingestion.files import DataFile
from cyclecast.assets.ingestion.read import read_file
from cyclecast.assets.ingestion.reading import Precedent, Reading
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.models.errors import UserError

FEWEST_FILES = 500  # that repay starting other processes
MOST_WORKERS = 6  # one process stores the rows, and keeps up with no more
TASK_FILES, TASK_BYTES, TASKS_AHEAD = 16, 2**22, 32  # small results are the cheapest to send


@dataclass(frozen=True)
class Attempt:
    """With neither readings nor an error, the contents are those that were read before."""

    sha256: str = ""
    readings: list[Reading] | None = None
    error: OSError | UserError | None = None


Job = tuple[DataFile, str]  # and the hash of contents that need not be read again


def attempt(job: Job, settings: SourceSettings, precedent: Precedent, alone: bool) -> Attempt:
    (file, known), sha256 = job, ""
    try:
        limits.check(file.size, limits.FILE_BYTES, "bytes")
        data = file.path.read_bytes()
        if (sha256 := hashlib.sha256(data).hexdigest()) == known:
            return Attempt(sha256)
        name = f"{file.path.parent.name}/{file.path.name}"
        return Attempt(sha256, read_file(name, data, settings, precedent, file.table, alone))
    except (OSError, UserError) as error:
        return Attempt(sha256, error=error)


def workers_for(files: int) -> int:
    """0 if this process reads them."""
    from loky import cpu_count

    return min(cpu_count(), MOST_WORKERS) if files >= FEWEST_FILES and cpu_count() > 1 else 0


def attempt_all(
    jobs: Sequence[Job], settings: SourceSettings, precedent: Precedent, alone: bool
) -> Iterator[Attempt]:
    from loky import ProcessPoolExecutor  # needs no `if __name__` in users' scripts

    read = partial(attempt, settings=settings, precedent=precedent, alone=alone)
    if not (workers := workers_for(len(jobs))):
        yield from map(read, jobs)
        return
    yield read(jobs[0])  # which sets the precedent for the others
    jobs = jobs[1:]
    size = min(
        max(TASK_BYTES * len(jobs) // (1 + sum(file.size for file, _ in jobs)), 1), TASK_FILES
    )
    ahead: deque[Future[list[Attempt]]] = deque()
    # With a timeout, the workers of a run that was killed end by themselves.
    with ProcessPoolExecutor(workers, timeout=60) as pool:
        for start in range(0, len(jobs), size):
            ahead.append(pool.submit(list, map(read, jobs[start : start + size])))
            if len(ahead) > TASKS_AHEAD:
                yield from ahead.popleft().result()
        for task in ahead:
            yield from task.result()
