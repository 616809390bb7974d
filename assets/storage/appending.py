"""Cleans only the last rows of each stock, and adds those that are new to the clean tables."""

from datetime import datetime

import numpy as np
import pandas as pd

from cyclecast.assets.storage.database import Connection
from cyclecast.assets.storage.market import MarketCleaning


class Appending(MarketCleaning):
    """Reads like a cleaning of the `tails` table alone, but empties no table."""

    source = "tails"

    def __init__(self, connection: Connection, dataset: str, cleaned_load: int) -> None:
        super().__init__(connection, dataset)
        self.cleaned_load = cleaned_load

    def take_new_rows(self, last: pd.Timestamp, first: datetime | None) -> bool:
        """Add them to the tails, unless the new loads changed anything up to `last`."""
        since = "dataset = $dataset AND load_id > $load"
        revised, earlier, kept = self._run(
            f"""SELECT (SELECT count(*) FROM revisions
                    WHERE dataset = $dataset AND revised_in_load > $load),
                (SELECT count(*) FROM raw WHERE {since} AND ts <= $last),
                (SELECT count(*) FROM tails WHERE dataset = $dataset)""",
            load=self.cleaned_load,
            last=last,
        ).fetchall()[0]
        if revised or earlier or not kept:
            return False
        self._run(f"INSERT INTO tails FROM raw WHERE {since}", load=self.cleaned_load)
        self._run(
            "DELETE FROM quarantine WHERE dataset = $dataset AND stage = 'cleaning' AND ts > $last",
            last=last,
        )
        self.choose_bases(pd.Timestamp(first), pd.Timestamp("9000-01-01"))
        return True

    def evidence(self) -> dict[str, np.ndarray]:
        totals = self.stored("evidence").pivot(index="series_id", columns="name", values="total")
        totals = totals.reindex(self.series["series_id"]).fillna(0.0)
        return {name: totals[name].to_numpy() for name in totals}

    def trim_tails(self, since: pd.Series) -> None:
        self.connection.register("cuts", self._cuts(since))
        self._run(
            """DELETE FROM tails USING cuts
            WHERE dataset = $dataset AND tails.series_id = cuts.series_id AND ts < since"""
        )

    def replace_series(self, series: pd.DataFrame) -> None:
        self._run("DELETE FROM series WHERE dataset = $dataset")
        self.write("series", series)

    def _factor_rows(self) -> str:
        """Those of the tails' days, and the last three before them."""
        rows, entry = super()._factor_rows(), "{'ts': ts, 'factor': factor, 'number': number}"
        return f"""{rows} AND ts >= first_ts UNION ALL
            SELECT stock, unnest(max({entry}, 3), recursive := true), first_ts
            FROM ({rows} AND ts < first_ts) GROUP BY stock, first_ts"""
