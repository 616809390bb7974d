"""Tells of the rows that reading and cleaning could not use."""

from cyclecast.assets.cleaning.prices import CLOSED, RENAMED
from cyclecast.assets.cleaning.strays import INCOMPLETE
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.ingestion.tables.prices import NO_CLOSE, OTHER_CLASS
from cyclecast.assets.ingestion.tables.repeats import REPEATED
from cyclecast.assets.ingestion.tables.series import MISSING_CODE, REVISED
from cyclecast.assets.ingestion.tables.side_tables import NO_EX_DATE
from cyclecast.assets.storage.store import Event, State
from cyclecast.assets.wording import some

# Sound files have such rows every day, and no reading is lost with them.
ROUTINE = [REPEATED, MISSING_CODE, REVISED, NO_CLOSE, OTHER_CLASS, NO_EX_DATE, CLOSED, RENAMED]
# Rows past the last clean one, from which a forecast would otherwise have started.
AHEAD = """stage = 'cleaning' AND ts > $today
    AND (reason = $incomplete OR starts_with(reason, 'dated '))"""


class Told(State):
    """For each reason, how many rows were set aside at the last cleaning, and their checksum."""

    key = "set_aside"
    rows: dict[str, tuple[int, int]] | None = None


def report_set_aside(dataset: Dataset) -> None:
    _alert_on_latest_dates(dataset)
    _announce_new_rows(dataset)


def _alert_on_latest_dates(dataset: Dataset) -> None:
    sql = f"""SELECT ts, reason, min(file) AS file FROM quarantine
        WHERE dataset = $dataset AND {AHEAD} GROUP BY ALL ORDER BY ALL"""
    found = dataset.store.query(sql, today=dataset.rows.today, incomplete=INCOMPLETE)
    when = dataset.rows.profile.timeline.spelled
    texts = [f"{when(row.ts)} in {row.file} ({row.reason})" for row in found.itertuples()]
    detail = f"Rows are set aside, in `quarantine`: {some(texts)}." if texts else ""
    kind = "stale" if INCOMPLETE in set(found["reason"]) else "data_fault"
    dataset.health.report("set aside", kind, detail, texts)


def _announce_new_rows(dataset: Dataset) -> None:
    """The others make one event. Those of the first load are in the summary that `add` prints."""
    sql = f"""SELECT reason, count(*) AS count, bit_xor(hash(series_id, ts, text)) AS checksum,
            first(file || ' line ' || line ORDER BY load_id DESC, line) AS place
        FROM quarantine LEFT JOIN files USING (dataset, file)
        WHERE dataset = $dataset AND NOT list_contains($routine, reason) AND NOT ({AHEAD})
        GROUP BY reason ORDER BY reason"""
    today = dataset.rows.today
    found = dataset.store.query(sql, today=today, incomplete=INCOMPLETE, routine=ROUTINE)
    before = dataset.store.state(Told).rows
    now = {row.reason: (row.count, row.checksum) for row in found.itertuples()}
    if now == before:
        return
    texts = []
    if before is not None:
        for row in found.itertuples():
            count, checksum = before.get(row.reason, (0, 0))
            # An overwritten file may have as many bad rows as before, but others.
            if row.count > count or (row.count == count and row.checksum != checksum):
                texts.append(f"{row.place} ({row.reason})")
    detail = f"New rows are set aside, in `quarantine`, such as {some(texts)}."
    events = [Event(today, "data_fault", detail)] if texts else []
    with dataset.recording(*events) as transaction:
        transaction.save(Told(rows=now))
