import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import duckdb
import pandas as pd
import pytest

from cyclecast.assets.storage import database as store
from cyclecast.assets.storage import journal, tables
from cyclecast.models.errors import UserError

COUNT = """
import sys
from pathlib import Path
from cyclecast.assets.storage import journal
from cyclecast.assets.storage.database import Database

database = Database(Path(sys.argv[1]))
for _ in range(8):
    with database.write() as connection:
        journal.set_state(connection, "a", "n", (journal.read_state(connection, "a", "n") or 0) + 1)
    assert journal.get_state(database, "a", "n")
"""


def put(database, value):
    with database.write() as connection:
        journal.set_state(connection, "a", "n", value)


def test_a_transaction_that_fails_stores_nothing(project):
    put(project.database, 1)
    with pytest.raises(ZeroDivisionError), project.database.write() as connection:
        journal.set_state(connection, "a", "n", 2)
        raise ZeroDivisionError
    assert journal.get_state(project.database, "a", "n") == 1


def test_processes_that_overlap_from_the_first_use_all_succeed(project):
    workers = [subprocess.Popen([sys.executable, "-c", COUNT, project.home]) for _ in range(3)]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert journal.get_state(project.database, "a", "n") == 24


def test_threads_may_read_and_write_at_once(project):
    def work(number):
        put(project.database, number)
        return journal.get_state(project.database, "a", "n")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(12))) <= set(range(12))


def test_a_notebook_holding_the_snapshot_blocks_nothing(project):
    database = project.database
    put(database, 1)
    database.publish_snapshot()
    with duckdb.connect(database.snapshot_path, read_only=True) as notebook:
        put(database, 2)
        database.publish_snapshot()
        assert journal.read_state(notebook, "a", "n") == 1
    with duckdb.connect(database.snapshot_path, read_only=True) as notebook:
        assert journal.read_state(notebook, "a", "n") == 2
        assert notebook.execute("FROM forecasts").fetchall() == []


def test_an_older_store_is_migrated_whole_and_a_newer_one_is_refused(
    project, monkeypatch, tmp_path
):
    put(project.database, 1)
    step = tmp_path / "next.sql"
    step.write_text("ALTER TABLE state ADD COLUMN note VARCHAR DEFAULT 'new'")
    with monkeypatch.context() as later_release:
        later_release.setattr(store, "MIGRATIONS", [*store.MIGRATIONS, step.parent])
        assert project.database.query("SELECT value, note FROM state").values.tolist() == [
            ["1", "new"]
        ]
    with pytest.raises(UserError, match="newer cyclecast"):
        project.database.query("FROM state")


def test_text_that_looks_like_a_formula_or_sql_stays_text(project, tmp_path):
    names = ["-1.5", "=SUM(A1)", "x'); DROP TABLE events; --", "浦发银行"]
    with project.database.write() as connection:
        for name in names:
            journal.add_event(connection, "a", journal.Event(pd.Timestamp(0), "note", name))
    for out in (tmp_path / "it's.csv", tmp_path / "new" / "all.parquet"):
        assert tables.export_table(project.database, "a", "events", out) == 4
    assert pd.read_parquet(out).detail.tolist() == names
    assert pd.read_csv(tmp_path / "it's.csv").detail.tolist() == ["-1.5", "'=SUM(A1)", *names[2:]]
    with pytest.raises(UserError, match="no table named"):
        tables.read_table(project.database, "a", "events; DROP TABLE events")


@pytest.mark.parametrize(
    ("cause", "waits"),
    [
        ("Der Prozess kann nicht zugreifen.\nFile is already open in \npython.exe (PID 7)", True),
        ("另一个程序正在使用此文件，进程无法访问。\r\n", True),
        ("拒绝访问。\r\n", False),
    ],
)
def test_a_file_held_on_windows_is_waited_for_in_any_language(monkeypatch, cause, waits):
    words = {32: "另一个程序正在使用此文件，进程无法访问。"}
    monkeypatch.setattr(store, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(store, "ctypes", SimpleNamespace(FormatError=words.get))
    assert store._is_busy(duckdb.IOException(f'Cannot open file "a.duckdb": {cause}')) == waits
