"""What the tests of SQL queries share."""

import numpy as np
import pandas as pd
import pytest

START = pd.Timestamp("2024-01-01")
on_sqlite = pytest.mark.parametrize("server", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("server", ["postgres"], indirect=True)


def readings(first, last, meters=("north", "south")):
    """Four a day, from day `first` up to day `last`."""
    steps = np.arange(4 * first, 4 * last)
    times = START + pd.to_timedelta(6 * steps, "h")
    return pd.concat(
        pd.DataFrame(
            {
                "ts": times,
                "meter": meter,
                "kw": (50 + np.sin(steps + len(meter)) * ord(meter[0]) / 9).round(2),
            }
        )
        for meter in meters
    )


def source(server, sql="SELECT * FROM readings", **more):
    return {"paths": [], "database": server.address, "query": sql, **more}
