"""From matured forecasts to one observation for each series and origin."""

import numpy as np
import pandas as pd


def residuals(rows: pd.DataFrame, relative: bool) -> pd.DataFrame:
    """Rows of `series_id, ts, error, size`: the mean and root mean square of actual less forecast.

    `rows` hold `series_id, origin, step, ts, forecast, actual`, and their origins' steps must not
    overlap. The steps of one origin are strongly correlated, so they count as one observation.
    It is dated by the origin's last `ts` in any series, which keeps a cross-section together.
    With `relative`, errors are those of log returns.
    """
    rows = rows.assign(ts=pd.to_datetime(rows.groupby("origin")["ts"].transform("max")))
    rows = rows.sort_values("step", kind="stable")
    actual, forecast = rows["actual"].astype(float), rows["forecast"].astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        error = np.log(actual / forecast) if relative else actual - forecast
    rows = rows.assign(error=error)[np.isfinite(error)]
    keys = ["ts", "series_id"]
    if relative:
        # A price's error adds up over the steps; its increments are the errors of the returns.
        earlier = rows.groupby(keys)[["error", "step"]].shift(fill_value=0)
        rows["error"] = (rows["error"] - earlier["error"]) / np.sqrt(rows["step"] - earlier["step"])
    means = rows.assign(size=rows["error"] ** 2).groupby(keys)[["error", "size"]].mean()
    means["size"] = np.sqrt(means["size"])
    return means.reset_index()[["series_id", "ts", "error", "size"]]
