"""What cleaning found out about a market as a whole."""

from datetime import datetime

from pydantic import BaseModel


class Hole(BaseModel):
    """Sessions from `since` to before `ts`, for which the files lack the rows of many stocks."""

    since: datetime
    ts: datetime
    stocks: int


class Rename(BaseModel):
    old: str
    new: str
    since: datetime  # from when both codes have the same bars


class Findings(BaseModel):
    # These follow from all the stocks, and each stock is cleaned in their light.
    no_factor: bool = False  # the column `factor` is something else
    applied: bool = False  # the prices include the declared actions already
    holes: list[Hole] = []
    disjointed: list[datetime] = []  # sessions whose previous closes are not the last closes
    # These are known before any stock is cleaned.
    renames: list[Rename] = []
    first: datetime | None = None  # of the rows that are no strays
    vacant: list[datetime] = []  # sessions on which no stock has a row
