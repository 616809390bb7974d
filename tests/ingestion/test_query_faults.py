"""A query that is wrong, fails or never answers is named, and harms nothing."""

import socket
import time

import pandas as pd
import pytest
from ingestion.helpers import load, pull
from ingestion.queries import on_postgres, on_sqlite, readings, source

from cyclecast.models.errors import UserError


def test_a_query_cannot_change_the_database(project, server):
    server.add("readings", readings(0, 30))
    with pytest.raises(UserError, match="Cannot read the query"):
        pull(project, **source(server, "DELETE FROM readings RETURNING *"))
    assert len(server.read("readings")) == 240


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("ALTER TABLE readings RENAME TO gone", "readings"),
        ("DELETE FROM readings", "returned no rows"),
        ("DELETE FROM readings WHERE ts > '2024-01-10'", "no rows from 2024-01-20 on"),
    ],
)
def test_a_failure_is_named_and_costs_no_row(project, server, fault, words):
    server.add("readings", readings(0, 30))
    load(project, **source(server))
    server.run(fault)
    result = pull(project, **source(server))
    assert result.total_rows == 240
    assert "Cannot read the query" in result.refused[0] and words in result.refused[0]


@on_sqlite
def test_mistakes_are_refused_with_their_cause(project, server):
    with pytest.raises(UserError, match=r"There is no file .*user\.db"):
        pull(project, **source(server))
    assert not (project.root / "user.db").exists()
    server.add("readings", readings(0, 30))
    for settings, words in [
        (source(server, "SELECT ts, kw, kw FROM readings"), "Two of its columns are named 'kw'"),
        (source(server, "SELECT watts FROM readings"), "no such column: watts"),
        (source(server, database="${NOT_SET}"), "NOT_SET is not set"),
        (source(server, database="sqlite+pysqlcipher:///user.db"), "pip install"),
    ]:
        with pytest.raises(UserError, match=words):
            pull(project, **settings)


def test_a_server_that_never_answers_does_not_hold_the_run(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"postgresql://me@127.0.0.1:{silent.getsockname()[1]}/meters"
        with pytest.raises(UserError, match=r"no answer within 0\.3 seconds"):
            pull(project, paths=[], database=address, query="SELECT 1", database_timeout=0.3)


@on_postgres
def test_a_slow_query_is_given_up_here_and_on_the_server(project, server):
    with pytest.raises(UserError, match="raise database_timeout"):
        pull(project, **source(server, "SELECT pg_sleep(60)", database_timeout=1))
    time.sleep(0.5)
    asleep = "SELECT * FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND usename = user"
    assert pd.read_sql(asleep, server.engine).empty
