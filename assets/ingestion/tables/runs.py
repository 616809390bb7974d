"""Weather runs, and other covariates that say when they became known."""

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.cells.dates import in_utc, zone_minutes
from cyclecast.assets.ingestion.file_times import issue_in_name
from cyclecast.assets.ingestion.names import is_listed
from cyclecast.assets.ingestion.tables.clock import Clock
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.assets.ingestion.tables.values import Values
from cyclecast.models.errors import UserError

UNLISTED = "beside the covariates, but not listed as one"


def issue_stamps(table: Table, clock: Clock, offset: np.ndarray) -> np.ndarray:
    """Each row's `issued_at`, in UTC if its time is, given the `offset` of that."""
    assert clock.issued
    wall, own = clock.issued.wall, clock.issued.offset
    zoned = not np.isnan(offset).all()
    if not zoned and np.nan_to_num(own).any():
        raise UserError(
            f"{table.used['issued_at']!r} has a UTC offset, but the times beside it have none. Set "
            "timezone, such as timezone=Europe/Berlin."
        )
    if not zoned:
        return wall
    # A column without a zone is on the same clock as the times beside it.
    zone = clock.timezone if np.isnan(clock.times.offset).all() else None
    usual = zone_minutes(wall, zone) if zone else offset
    return in_utc(wall, np.where(np.isnan(own), usual, own))


def leave_out_unlisted(table: Table, clock: Clock, values: Values) -> None:
    """In a file of covariates, the columns that no setting lists are not new targets."""
    settings, headers = table.settings, table.sheet.headers
    unlisted = [at for at in values.numbers if headers[at] not in settings.timed_covariates]
    if table.alone or table.precedent.format1 or len(unlisted) in (0, len(values.numbers)):
        return
    if settings.targets:
        names = (f"{owner}/{headers[at]}" for at in unlisted for owner in values.owners)
        of_covariates = not any(is_listed(name, settings.targets) for name in names)
    else:
        of_covariates = _is_a_run(table, clock, values)
    for position in unlisted if of_covariates else ():
        table.leave_out(position, UNLISTED)
        del values.numbers[position]


def _is_a_run(table: Table, clock: Clock, values: Values) -> bool:
    """All of it lies ahead of its issue, where no target can have been measured yet."""
    wall = clock.times.wall[values.dated]
    if clock.issued:
        alike = len({int(np.isnan(read.values).sum()) for read in values.numbers.values()}) == 1
        return alike and bool((wall >= clock.issued.wall[values.dated]).all())
    named = issue_in_name(table.sheet.name, pd.Timestamp(wall.min()), pd.Timestamp(wall.max()))
    return bool(named and named.is_sure)
