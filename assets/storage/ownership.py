"""Which of the things in MLflow are this project's. Their names are shared by a whole server."""

from collections.abc import Mapping
from functools import cached_property

from cyclecast.assets.storage.store import Store

OWNER = "cyclecast.project"  # the tag on its runs, its registered models and their versions
EMBEDDED = "embedded"  # the owner of what was made in a project's own MLflow store


class Owner:
    def __init__(self, store: Store) -> None:
        self.store = store

    @cached_property
    def id(self) -> str:
        """Kept in the store, so that it moves and is restored with the project."""
        return self.store.database.query("FROM project")["id"][0]

    def fitted(self, version: int, metrics: Mapping[str, float]) -> bool:
        """Whether the store has the very seconds that a version's run logged for its fit."""
        sql = """SELECT 1 FROM metrics WHERE dataset = $dataset AND version = $version
            AND split = 'fit' AND metric = 'seconds' AND abs(value - $seconds) < 1e-9"""
        return bool(self.store.value(sql, version=version, seconds=metrics.get("fit_seconds")))
