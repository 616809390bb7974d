"""What a quant would write instead: pandas and statsmodels, one stock's file at a time.

    python benchmarks/plain_script.py FOLDER_OF_FILES OUT.duckdb

It writes `raw`, `clean`, `suspensions` and `features`, with the same values as cyclecast's. It
trusts the files' one layout, and checks nothing.
"""

import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from statsmodels.tsa.statespace.structural import UnobservedComponents

LAMBDA = 129_600
PRICES = ["open", "high", "low"]


def tables_of(file: Path) -> dict[str, pd.DataFrame]:
    raw = pd.read_csv(file, parse_dates=["date"]).rename(
        columns={"date": "ts", "code": "series_id"}
    )
    raw = raw.assign(file=file.name, line=raw.index + 2)
    keys = ["series_id", "ts"]
    bars = raw[raw["tradestatus"] == 1]
    factor = (bars["close"].shift() / bars["preclose"]).fillna(1.0).cumprod()
    forward = factor / factor.iloc[-1]
    clean = bars[[*keys, "volume", "amount"]].assign(
        value=bars["close"] * forward, raw_value=bars["close"], factor=factor
    )
    clean[PRICES] = bars[PRICES].mul(forward, axis=0)
    level = np.log(clean["value"])
    # statsmodels' `hpfilter` is two-sided. Its one-sided form is this Kalman filter.
    model = UnobservedComponents(level.to_numpy(), "smooth trend", use_exact_diffuse=True)
    trend = model.filter([1.0, 1 / LAMBDA], cov_type="none").filtered_state[0]
    sigma = level.diff().rolling(20).std()
    features = clean[keys].assign(trend=trend, cycle=level - trend, sigma=sigma)
    return {
        "raw": raw,
        "clean": clean,
        "suspensions": raw.loc[raw["tradestatus"] == 0, keys],
        "features": features.assign(z=features["cycle"] / sigma),
    }


def main(folder: Path, out: Path) -> None:
    with duckdb.connect(out) as store:
        for number, file in enumerate(sorted(folder.glob("*.csv"))):
            for table, rows in tables_of(file).items():
                if number == 0:
                    store.from_df(rows).create(table)
                elif len(rows):
                    store.append(table, rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
