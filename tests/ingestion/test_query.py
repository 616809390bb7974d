"""Datasets that read an SQL query, from SQLite and from a real PostgreSQL."""

import tracemalloc
from dataclasses import replace
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from ingestion.helpers import bars, load, pull, save, table, walk
from ingestion.queries import START, on_postgres, on_sqlite, readings, source

from cyclecast import api
from cyclecast.assets.config import validate
from cyclecast.assets.ingestion.feeds import mirror, query
from cyclecast.assets.ingestion.feeds.cells import joined, to_column

POOLS = []  # which must outlive what was allocated in them


def assert_stored(project, server):
    expected = server.read("readings").dropna().sort_values(["meter", "ts"])
    stored = table(project, "raw")[["ts", "series_id", "value"]]
    assert stored.to_numpy().tolist() == expected[["ts", "meter", "kw"]].to_numpy().tolist()


@pytest.fixture
def fetched(monkeypatch):
    """The batches that the database has sent."""
    batches, fetch = [], query._Query.fetch

    def watched(*arguments):
        for rows in fetch(*arguments):
            batches.append(rows.to_pandas())
            yield rows

    monkeypatch.setattr(query._Query, "fetch", watched)
    return batches


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(mirror, "PART_CELLS", 600)
    monkeypatch.setattr(mirror, "SAMPLED", 2)
    monkeypatch.setattr(query, "BATCH_CELLS", 500)


def test_a_query_gives_what_a_file_of_its_rows_gives(project, server):
    rows = bars(walk(60).round(2), code="sh.600036").rename(columns={"close": "收盘价"})
    server.add("bars", rows.assign(date=rows["date"].dt.date))
    save(project, "bars.csv", rows)
    assert load(project, **source(server, "SELECT * FROM bars")).kind == "prices"
    load(project, "file")
    pd.testing.assert_frame_equal(table(project, "clean"), table(project, "clean", "file"))


def test_only_the_last_ten_days_and_what_is_new_are_fetched(project, server, fetched, small_files):
    server.add("readings", readings(0, 100))
    load(project, **source(server))
    assert len(table(project, "raw")["file"].unique()) > 2
    fetched.clear()
    server.add("readings", readings(100, 101))
    result = pull(project, **source(server))
    assert (result.rows_added, result.files_read, result.notes) == (8, 1, [])
    assert pd.Timestamp(pd.concat(fetched)["ts"].min()) == START + pd.Timedelta(days=89)
    result = pull(project, **source(server))
    assert result.files_read == 0 and "nothing new" in result.notes[0]
    assert_stored(project, server)


@pytest.mark.parametrize(
    "spelled",
    [
        lambda days: days.dt.date,
        lambda days: days.dt.strftime("%Y/%m/%d"),
        lambda days: days.dt.strftime("%Y%m%d"),
        lambda days: days.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        lambda days: days.dt.strftime("%Y%m%d").astype(int),
        lambda days: days.dt.as_unit("s").astype(int),
        lambda days: days.dt.as_unit("ms").astype(int),
    ],
)
def test_every_sortable_spelling_of_time_is_read_incrementally(project, server, fetched, spelled):
    days = pd.Series(pd.date_range(START, periods=61))
    rows = pd.DataFrame({"Date": spelled(days), "kw": walk(61)})
    server.add("readings", rows[:60])
    load(project, **source(server))
    server.add("readings", rows[60:])
    load(project, **source(server))
    assert list(map(len, fetched)) == [60, 12]
    assert table(project, "clean")["ts"].tolist() == days.tolist()


@on_sqlite
def test_times_that_do_not_sort_are_read_whole(project, server):
    days = pd.date_range(START, periods=61)
    rows = pd.DataFrame({"date": days.strftime("%d/%m/%Y"), "kw": walk(61)})
    server.add("readings", rows[:60])
    load(project, **source(server))
    server.add("readings", rows[60:])
    result = pull(project, **source(server))
    assert result.rows_added == 1 and "read whole" in result.notes[0]


def test_late_rows_corrections_and_deletions_of_any_age_arrive(project, server, small_files):
    server.add("readings", pd.concat([readings(0, 100, ["north"]), readings(0, 40, ["south"])]))
    load(project, **source(server))
    for change in [
        readings(40, 45, ["south"]),  # a sensor two months behind
        readings(0, 100, ["west"]),  # a new one, with its history
        readings(-30, 0, ["north"]),
        "UPDATE readings SET kw = kw + 0.01 WHERE meter = 'west' AND ts < '2024-01-01 01:00'",
        "DELETE FROM readings WHERE ts > '2024-04-05' AND ts < '2024-04-05 07:00'",
    ]:
        server.run(change) if isinstance(change, str) else server.add("readings", change)
        load(project, **source(server))
        assert_stored(project, server)


@on_sqlite
def test_random_changes_leave_the_copy_equal_to_the_table(project, server, small_files):
    rng, day = np.random.default_rng(0), 30
    server.add("readings", readings(0, day))
    settings = validate("d", source(server))
    for _ in range(25):
        since, more = (START + pd.Timedelta(days=day - 5)).date(), int(rng.integers(1, 30))
        server.add("readings", readings(day, day := day + more))
        some = f"WHERE rowid IN ({', '.join(map(str, rng.integers(0, 8 * day, 2)))})"
        action = [
            "DELETE FROM readings",
            *(f"UPDATE readings SET {to}" for to in ("kw = kw * 2", "kw = NULL", "ts = NULL")),
        ]
        server.run(f"{rng.choice(action)} {some}")
        query.pull_query(project.root, project.root, settings, since)
        parts = [pd.read_parquet(part.path) for part in mirror.Mirror(project.root).parts]
        rows = [pd.concat(parts), pd.read_sql("SELECT * FROM readings", server.engine)]
        pd.testing.assert_frame_equal(
            *(each.sort_values(list(each), ignore_index=True) for each in rows)
        )
        assert max(map(len, parts)) < 420
    assert len(parts) > 8 and min(map(len, parts)) > 180


@on_sqlite
def test_covariates_that_run_ahead_do_not_hide_the_targets(project, server):
    """The correction keeps the sum, so only the rows that are always fetched can show it."""
    server.add("readings", pd.concat([readings(0, 40, ["load"]), readings(0, 90, ["weather"])]))
    settings = source(server, known_covariates=["weather"])
    load(project, **settings)
    server.run(
        "UPDATE readings SET kw = kw + 2 WHERE meter = 'load' AND ts LIKE '2024-02-08 06%'",
        "UPDATE readings SET kw = kw - 2 WHERE meter = 'load' AND ts LIKE '2024-02-08 12%'",
    )
    assert pull(project, **settings).rows_revised == 2
    server.add("readings", readings(40, 41, ["load"]))
    assert load(project, **settings).last == pd.Timestamp("2024-02-10 18:00")


@on_sqlite
def test_reread_finds_an_old_change_that_keeps_every_sum(project, server):
    server.add("readings", readings(0, 60))
    api.add("d", settings=source(server), folder=project.root)
    server.run(
        "UPDATE readings SET meter = iif(meter = 'north', 'south', 'north') WHERE ts < '2024-01-02'"
    )
    api.add("d", reread=True, folder=project.root)
    assert_stored(project, server)


def test_rows_that_the_database_has_aged_out_stay_and_cost_nothing(
    project, server, fetched, small_files
):
    server.add("readings", readings(0, 100))
    api.add("d", settings=source(server), folder=project.root)
    server.run("DELETE FROM readings WHERE ts < '2024-02-10'")
    fetched.clear()
    api.add("d", folder=project.root)
    assert sum(map(len, fetched)) == 88
    api.add("d", reread=True, folder=project.root)
    assert len(table(project, "raw")) == 800
    assert sum(len(pd.read_parquet(path)) for path in project.home.rglob("query.parquet")) == 800


@on_sqlite
def test_another_query_takes_the_place_of_the_first(project, server):
    project = replace(project, home=project.root / "elsewhere")
    server.add("readings", readings(0, 30, ["north", "south", "west"]))
    load(project, **source(server))
    load(
        project,
        **source(server, "SELECT ts, meter, 1000 * kw AS kw FROM readings WHERE meter != 'west'"),
    )
    server.run("DELETE FROM readings WHERE meter = 'west'", "UPDATE readings SET kw = 1000 * kw")
    assert_stored(project, server)


def test_a_column_that_is_added_or_filled_in_later_arrives(project, server, small_files):
    server.add(
        "readings", readings(0, 150).pivot(index="ts", columns="meter", values="kw").reset_index()
    )
    load(project, **source(server))
    server.run(
        "ALTER TABLE readings ADD west double precision", "UPDATE readings SET west = north + 1"
    )
    load(project, **source(server))
    assert table(project, "clean").groupby("series_id").size().to_dict() == dict.fromkeys(
        ["north", "south", "west"], 600
    )


@on_postgres
@pytest.mark.parametrize("zone_from", ["session", "setting"])
def test_types_and_both_hours_of_the_clock_change_survive(project, server, fetched, zone_from):
    zone = "Europe/Berlin" if zone_from == "session" else "Asia/Tokyo"
    server.run(
        f"ALTER ROLE CURRENT_USER SET timezone = '{zone}'",
        """CREATE TABLE readings AS
        SELECT timestamptz '2023-10-20 00:00Z' + n * interval '1 hour' AS at,
        (n / 8.0 + 0.001)::numeric(9, 3) AS exact, (n % 7 / 10.0)::real AS single, n % 5 AS whole,
        jsonb '{"a": 1}' AS extra FROM generate_series(0, 999) n""",
    )
    settings = source(server, timezone="Europe/Berlin" if zone_from == "setting" else None)
    for _ in range(2):
        assert load(project, **settings).timeline.timezone == "Europe/Berlin"
    rows, n = (
        table(project, "raw").pivot(index="ts", columns="series_id", values="value"),
        np.arange(1000),
    )
    assert rows.index.tolist() == pd.date_range("2023-10-20", periods=1000, freq="h").tolist()
    np.testing.assert_allclose(
        rows[["exact", "single", "whole"]].T, [n / 8 + 0.001, n % 7 / 10, n % 5], 1e-15
    )
    assert len(fetched[-1]) == 256  # so the sums of each type agreed with the database's


@on_postgres
def test_setting_the_zone_afterwards_moves_every_daily_row(project, server, small_files):
    days = pd.date_range("2021-01-01", periods=999, tz="Asia/Shanghai")
    server.add("readings", pd.DataFrame({"day": days, "kw": walk(999)}))
    load(project, **source(server))
    load(project, **source(server, timezone="Asia/Shanghai"))
    assert table(project, "clean")["ts"].tolist() == days.tz_localize(None).tolist()


@on_sqlite
def test_rows_that_moved_to_another_file_can_still_be_deleted(project, server, small_files):
    for days in ((0, 40), (40, 100)):
        server.add("readings", readings(*days))
        load(project, **source(server))
    server.run("DELETE FROM readings WHERE ts LIKE '2024-01-05%'")
    assert pull(project, **source(server)).notes == []
    assert_stored(project, server)


@on_sqlite
def test_a_query_may_hold_only_the_history_of_files(project, server):
    server.add("readings", readings(0, 30))
    save(project, "since.csv", readings(30, 60))
    for _ in range(2):
        assert load(project, **source(server, paths=["data"])).rows == 480


@on_sqlite
@pytest.mark.parametrize("time", ["ts", "unixepoch(ts)"])
def test_a_cell_that_is_no_time_is_set_aside(project, server, time):
    server.add("rows", readings(0, 31))
    server.run(f"CREATE TABLE readings AS SELECT {time} AS ts, meter, kw FROM rows")
    load(project, **source(server))
    server.run("INSERT INTO readings VALUES ('', 'north', 1), ('n/a', 'north', 2)")
    for _ in range(2):
        assert load(project, **source(server)).rows == 248
        assert len(table(project, "quarantine")) == 2


def test_cells_of_mixed_or_foreign_types_are_kept():
    assert to_column([Decimal(2**62 + 1), None]).to_pylist() == [2**62 + 1, None]
    assert to_column([Decimal("1.5"), 2]).to_pylist() == [1.5, 2]
    assert to_column([1.5, "n/a", 2**70]).to_pylist() == ["1.5", "n/a", str(2**70)]
    parts = [{"a": [None], "b": [1]}, {"a": [date(2024, 1, 2)], "b": [0.5], "c": ["x"]}]
    assert joined(list(map(pa.table, parts))).to_pydict() == {
        "a": [None, date(2024, 1, 2)],
        "b": [1, 0.5],
        "c": [None, "x"],
    }


def test_the_text_of_a_query_and_of_its_names_stays_text(project, server, fetched):
    hostile = 'at"; DROP TABLE readings; -- :x 100%'
    server.add("readings", readings(0, 30))
    sql = f"""WITH r AS (SELECT * FROM readings)
        SELECT ts AS "{hostile.replace('"', '""')}", meter || ' :a %s ?' AS meter,
            kw AS "kw %(x)s :y"
        FROM r WHERE meter LIKE '%th' ORDER BY ts; -- the end"""
    for _ in range(2):
        load(project, **source(server, sql))
    assert list(map(len, fetched)) == [240, 88]
    assert set(table(project, "raw")["series_id"]) == {"north :a %s ?", "south :a %s ?"}


@on_sqlite
def test_a_query_that_cannot_be_nested_is_read_whole(project, server):
    server.add("readings", readings(0, 30))
    settings = source(server, "SELECT * FROM readings; /* SQLite takes this only at the end */")
    load(project, **settings)
    server.add("readings", readings(30, 31))
    result = pull(project, **settings)
    assert result.rows_added == 8 and "cannot be narrowed" in result.notes[0]


@on_sqlite
def test_memory_does_not_grow_with_the_result(project, server, monkeypatch):
    monkeypatch.setattr(mirror, "PART_CELLS", 10_000)
    monkeypatch.setattr(query, "BATCH_CELLS", 4_000)
    server.run("CREATE TABLE empty (a int)")
    peaks, usual = [], pa.default_memory_pool()
    for count in (20_000, 100_000):
        sql = f"""WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count})
            SELECT 1700000000 + n * 7919 % {count} AS time, n / 7.0 AS kw FROM s"""
        (folder := project.root / str(count)).mkdir()
        POOLS.append(pa.proxy_memory_pool(usual))
        pa.set_memory_pool(POOLS[-1])
        tracemalloc.start()
        try:
            query.pull_query(folder, project.root, validate("d", source(server, sql)), None)
            peaks.append(tracemalloc.get_traced_memory()[1] + POOLS[-1].max_memory())
        finally:
            tracemalloc.stop()
            pa.set_memory_pool(usual)
        assert sum(len(pd.read_parquet(path)) for path in folder.rglob("*.parquet")) == count
    assert peaks[1] < 1.5 * peaks[0]
