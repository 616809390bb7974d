"""Keeps a copy of an SQL query's result up to date, fetching only the rows that may have changed.

Recent rows are always fetched. For older ones the database counts and sums each column, a stretch
of time at a time, and a stretch is fetched if those figures differ from the copy's.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from cyclecast.assets.ingestion.feeds.cells import is_number, to_column
from cyclecast.assets.ingestion.feeds.clock import EARLIEST, LATEST, Clock
from cyclecast.assets.ingestion.feeds.mirror import Mirror, Span, Spool, inside, ticks_of
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.storage.external.session import Refused, Session, connected
from cyclecast.models.errors import UserError

BATCH_CELLS = 300_000
ENDING = re.compile(r";[\s;]*(--[^\n']*)?$")
SAME_SUM = 1e-10  # of the sum of magnitudes; the order of adding moves the last digits


def pull_query(folder: Path, root: Path, settings: SourceSettings, since: date | None) -> list[str]:
    """`since` is the first day that is fetched in any case, or None for all. Returns notes."""
    mirror, notes = Mirror(folder), []
    with closing(Spool(folder)) as spool:
        with connected(str(settings.database), root, settings.database_timeout, False) as session:
            query, spans = _Query(session, str(settings.query), settings.timezone), None
            if mirror.clock and since:
                try:
                    spans = _changed(query, mirror, mirror.clock, since)
                except Refused as error:
                    session.begin(writing=False)
                    notes.append(f"The query is read whole, as it cannot be narrowed: {error}")
            clock, first, last = mirror.clock if spans else None, LATEST, EARLIEST
            places: list[int] = []
            for rows in query.fetch(clock, spans):
                if not places and not spans:
                    clock = Clock.of(rows, settings.columns)
                places.append(spool.put(rows))
                ticks = ticks_of(rows, clock)
                first, last = min(first, int(ticks.min())), max(last, int(ticks.max()))
        if not places and not spans:
            raise UserError("It returned no rows.")
        if spans and last < spans[-1][0] <= mirror.read(mirror.parts[-1])[1].max():
            raise UserError(
                f"It returned no rows from {since} on, where it had some. If they were deleted "
                "on purpose, run `cyclecast add` with --reread."
            )
        # Rows before the database's first are kept: many databases drop their oldest.
        if not mirror.replace(spans or [(first, LATEST)], map(spool.get, places), clock):
            notes.append("The query has returned nothing new since it was last read.")
    if clock is None:
        notes.append("The query has no column of times that sort, so it is read whole each time.")
    return notes


class _Query:
    def __init__(self, session: Session, text: str, timezone: str | None) -> None:
        self.session, self.timezone = session, timezone
        text = ENDING.sub("", text.strip())
        text = text.replace(":", r"\:")  # or SQLAlchemy would take `:name` for a parameter
        self.whole = sa.text(text)
        self.source = sa.text(f"(\n{text}\n) q")  # on lines of its own, as it may end in a comment

    def names(self) -> list[str]:
        none = sa.select(sa.text("*")).select_from(self.source).where(sa.text("1 = 0"))
        return self.session.call(lambda: list(self.session.connection.execute(none).keys()))

    def tally(
        self, clock: Clock, starts: list[int], counted: list[str], summed: list[str]
    ) -> dict[int, Sequence[Any]]:
        """For the stretch from each start: its first time, its rows, then the counts and sums."""
        time = _column(clock.column)
        later = [(time >= clock.value(start), at) for at, start in enumerate(starts) if at]
        stretch = sa.case((time.is_(None), len(starts) - 1), *reversed(later), else_=0)
        labels = {name: f"c{at}" for at, name in enumerate(counted)}
        own = [_column(name).label(label) for name, label in labels.items()]
        rows = sa.select(stretch.label("stretch"), *own).select_from(self.source).subquery("s")
        figures = sa.select(
            rows.c.stretch,
            sa.func.min(rows.c[labels[clock.column]]),
            sa.func.count(),
            *(sa.func.count(rows.c[labels[name]]) for name in counted),
            *(
                sa.func.sum(sa.cast(rows.c[labels[name]], sa.Double(asdecimal=False)))
                for name in summed
            ),
        )
        return {row[0]: row[1:] for row in self.session.rows(figures.group_by(rows.c.stretch))}

    def fetch(self, clock: Clock | None, spans: list[Span] | None) -> Iterator[pa.Table]:
        """The rows in these spans, or with none the query just as it was written."""
        session = self.session
        statement: sa.Executable = self.whole
        if clock and spans:
            wanted = sa.or_(*(_between(clock, *span) for span in spans))
            statement = sa.select(sa.text("*")).select_from(self.source).where(wanted)
        streamed = {"stream_results": True, "max_row_buffer": 1}
        result = session.call(
            lambda: session.connection.execute(statement, execution_options=streamed)
        )
        names = session.call(lambda: list(result.keys()))
        if twice := [name for name in names if names.count(name) > 1]:
            raise UserError(f"Two of its columns are named {twice[0]!r}. Rename one with AS.")
        while rows := session.call(lambda: result.fetchmany(BATCH_CELLS // len(names) + 1)):
            columns = [to_column(cells, self.timezone) for cells in zip(*rows, strict=True)]
            yield pa.table(columns, names=names)


def _changed(query: _Query, mirror: Mirror, clock: Clock, since: date) -> list[Span] | None:
    """The spans to fetch, of which the last is open, or None if the copy is no guide."""
    recent = clock.tick_of(since)
    parts = [part for part in mirror.parts if part.span[0] < recent]
    starts = [*(part.span[0] for part in parts), recent]
    names, schema = query.names(), pq.read_schema(mirror.parts[-1].path)
    if clock.column not in names:
        return None
    summed = [field.name for field in schema if is_number(field.type) and field.name in names]
    tally = query.tally(clock, starts, names, summed)
    earliest = pa.chunked_array([to_column([tally[min(tally)][0]] if tally else [])])
    if Clock.in_column(clock.column, earliest) != clock:  # no rows, or another kind of time
        return None
    first, spans = int(clock.ticks(earliest)[0]), []
    for at, part in enumerate(parts):
        span = max(starts[at], first), starts[at + 1] - 1
        if span[0] <= span[1]:
            rows, ticks = mirror.read(part)
            figures = tally[at][1:] if at in tally else None
            zone = getattr(rows[clock.column].type, "tz", None)
            rezoned = zone and query.timezone not in (None, zone)  # which moves a daily row's date
            if rezoned or not _agree(rows.filter(inside(ticks, [span])), figures, names, summed):
                spans.append(span)
    return [*spans, (max(recent, first), LATEST)]


def _agree(
    rows: pa.Table, figures: Sequence[Any] | None, counted: list[str], summed: list[str]
) -> bool:
    if figures is None:
        return not len(rows)
    have = {name: rows[name].drop_null() for name in rows.column_names}
    counts = [len(rows), *(len(have.get(name, ())) for name in counted)]
    if counts != list(figures[: len(counts)]):
        return False
    for name, total in zip(summed, figures[len(counts) :], strict=True):
        if total is not None and is_number(have[name].type):
            values = have[name].to_numpy().astype(float)
            with np.errstate(all="ignore"):
                # The 0.1 of a single-precision column is 0.10000000149 to the database.
                sums = [values.sum(), values.astype(np.float32).sum(dtype=float)]
                allowed = SAME_SUM * np.abs(values[np.isfinite(values)]).sum()
            if not np.isclose(sums, total, rtol=0, atol=allowed, equal_nan=True).any():
                return False
    return True


def _between(clock: Clock, first: int, last: int) -> sa.ColumnElement[bool]:
    time = _column(clock.column)
    after = time >= clock.value(first)
    return after | time.is_(None) if last == LATEST else after & (time < clock.value(last + 1))


def _column(name: str) -> sa.ColumnClause[Any]:
    """Quoted where it needs to be, whatever its name holds."""
    return sa.column(name)
