"""Calendar features, event flags and a series dataset's covariates, on the grid."""

import numpy as np
import pandas as pd

from cyclecast.models.data.design import Design, Scaler
from cyclecast.models.errors import UserError


def calendar_features(local: pd.DatetimeIndex) -> np.ndarray:
    """[T, 4], each from -0.5 to 0.5."""
    times = local.to_numpy()
    hour, day, month, year = (times.astype(f"M8[{unit}]") for unit in "hDMY")
    shares = [
        (hour - day).astype(int) / 23,
        (day.astype(int) + 3) % 7 / 6,  # 1970 began on a Thursday
        (day - month).astype(int) / 30,
        (day - year).astype(int) / 365,
    ]
    return np.stack(shares, axis=1) - 0.5


def known_features(known: pd.DataFrame, design: Design, times: pd.DatetimeIndex) -> np.ndarray:
    """[T, K]: the known-future covariates, then a flag on the days of events if there are any."""
    columns = scaled_covariates(known, design.known, times)
    if not design.events:
        return columns
    days = pd.DatetimeIndex([event.replace(tzinfo=None) for event in design.events]).normalize()
    return np.column_stack([columns, design.timeline.local(times).normalize().isin(days)])


def scaled_covariates(given: pd.DataFrame, scaler: Scaler, times: pd.DatetimeIndex) -> np.ndarray:
    """[T, K] in training units. A gap repeats the last value; before the first it is the mean."""
    if not scaler.names:
        return np.zeros((len(times), 0))
    missing = [name for name in scaler.names if name not in given]
    if missing:
        raise UserError(f"The model was trained with the covariate {missing[0]!r}; give its rows.")
    scaled = (given[list(scaler.names)].reindex(times) - list(scaler.mean)) / list(scaler.std)
    return scaled.ffill().fillna(0.0).to_numpy()


def require_known(known: pd.DataFrame, design: Design, last_target: pd.Timestamp) -> None:
    for name in design.known.names:
        end = known[name].last_valid_index()
        if end is None or end < last_target:
            raise UserError(
                f"The known-future covariate {name!r} ends at {end}, but the forecast runs to "
                f"{last_target}. Add its values up to then, with the targets left empty."
            )
