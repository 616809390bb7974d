"""An empty SQLite or PostgreSQL database, and the user's own connection to it."""

import os
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd
import pytest
import sqlalchemy as sa

PASSWORD = "p@ss/w0rd %40'秘密"


@dataclass
class Server:
    address: str  # as a user writes it in the settings
    engine: sa.Engine

    @property
    def is_postgres(self):
        return self.engine.dialect.name == "postgresql"

    def run(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.execute(sa.text(statement.replace(":", r"\:")))

    def add(self, table, rows):
        rows.to_sql(table, self.engine, if_exists="append", index=False)

    def read(self, table, schema=None):
        return pd.read_sql_table(table, self.engine, schema=schema)

    def tables(self):
        return sa.inspect(self.engine).get_table_names()


@contextmanager
def empty_database(kind, folder, monkeypatch):
    if kind == "sqlite":
        yield Server("sqlite:///user.db", _engine(f"sqlite:///{folder}/user.db"))
        return
    if not (address := os.environ.get("CYCLECAST_TEST_POSTGRES")):
        pytest.skip("CYCLECAST_TEST_POSTGRES names no PostgreSQL. `.ci/postgres pytest` starts one")
    name = f"test_{uuid.uuid4().hex}"
    owner = Server("", _engine(address, isolation_level="AUTOCOMMIT"))
    quoted = PASSWORD.replace("'", "''")
    owner.run(
        f"CREATE ROLE {name} LOGIN PASSWORD '{quoted}'", f"CREATE DATABASE {name} OWNER {name}"
    )
    url = sa.make_url(address).set(username=name, password=PASSWORD, database=name)
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    try:
        yield Server(str(url).replace("***", "${DB_PASSWORD}"), _engine(url))
    finally:
        owner.run(f"DROP DATABASE {name} WITH (FORCE)", f"DROP ROLE {name}")


def _engine(url, **options):
    return sa.create_engine(url, poolclass=sa.NullPool, **options)
