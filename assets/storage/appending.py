"""Cleans only the last rows of each stock, and adds those that are new to the clean tables."""

import pandas as pd

from cyclecast.assets.storage.cleaning import Cleaning
from cyclecast.assets.storage.database import insert


class Appending(Cleaning):
    """Reads like a `Cleaning` of the recent rows alone, but empties no table."""

    source = "recent"

    def only_later_rows(self, cleaned_load: int, last: pd.Timestamp) -> bool:
        """Whether the loads since that one brought nothing but rows after `last`."""
        revised, earlier, later = self._run(
            """SELECT (SELECT sum(rows_revised) FROM loads
                    WHERE dataset = $dataset AND load_id > $load),
                count_if((load_id > $load) != (ts > $last)), count(*)
            FROM raw WHERE dataset = $dataset AND (load_id > $load OR ts > $last)""",
            load=cleaned_load,
            last=last,
        ).fetchall()[0]
        return bool(later and not revised and not earlier)

    def begin_after(self, last: pd.Timestamp, overlap: int, start: pd.Timestamp) -> None:
        """Take the stocks with rows after `last`, each from its last `overlap` clean rows on."""
        self._run(
            f"""CREATE OR REPLACE TEMP TABLE tails AS
            SELECT series_id, coalesce(since, $start) AS since FROM (
                SELECT DISTINCT series_id FROM raw WHERE dataset = $dataset AND ts > $last
            ) LEFT JOIN (
                SELECT series_id, max(ts, {overlap:d})[-1] AS since FROM observations
                WHERE dataset = $dataset GROUP BY series_id
            ) USING (series_id)""",
            last=last,
            start=start,
        )
        self._run(
            """CREATE OR REPLACE TEMP TABLE recent AS SELECT raw.* FROM raw JOIN tails
            ON raw.series_id = tails.series_id AND ts >= since
            WHERE dataset = $dataset AND ts >= (SELECT min(since) FROM tails)"""
        )
        self.choose_bases(start, pd.Timestamp("9000-01-01"))

    def all_times(self) -> pd.DataFrame:
        """Of every stock, and not only of the recent rows."""
        return self._run(
            """SELECT DISTINCT ts, utc_offset::DOUBLE AS utc_offset FROM raw
            WHERE dataset = $dataset AND ts >= $start ORDER BY ts""",
            start=self._range["start"],
        ).fetchdf()

    def stored_series(self) -> pd.DataFrame:
        return self.stored("series").set_index("series_id")

    def last_listed(self, last: pd.Timestamp) -> pd.Series:
        """By `stock`: the time of its last raw row up to `last`, traded or not."""
        sql = """SELECT stock, max(ts) AS ts FROM recent JOIN stocks USING (series_id)
            WHERE dataset = $dataset AND ts <= $last GROUP BY stock"""
        return self._run(sql, last=last).fetchdf().set_index("stock")["ts"]

    def replace_series(self, series: pd.DataFrame) -> None:
        self._run("DELETE FROM series WHERE dataset = $dataset")
        insert(self.connection, "series", series.reset_index(), self.dataset)
