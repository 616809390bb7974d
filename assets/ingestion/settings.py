"""The settings that say where a dataset's rows are and how to read them."""

import hashlib
from collections.abc import Iterable
from datetime import date
from typing import Literal, Self
from zoneinfo import available_timezones

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from cyclecast.assets.ingestion.names import MEANINGS
from cyclecast.assets.storage.external.address import Address

Route = Literal["factor", "factors", "adj_close", "prev_close", "dividends", "actions"]

# Changing one of these makes every file be read again.
READING = (
    *("kind", "columns", "day_first", "decimal", "timezone", "missing_values", "calendar"),
    *("series_from_file", "known_covariates", "actions_per_shares", "start", "adjusted"),
)


class SourceSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    paths: list[str] = []  # files, folders and globs, relative to the project folder
    kind: Literal["prices", "series"] | None = None
    columns: dict[str, str] = {}  # meaning = header, as in close = "PX"
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    timezone: str | None = None  # of times that carry no offset
    missing_values: list[float] = [-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999]
    frequency: str | None = None
    start: date | None = None
    end: date | None = None

    adjusted: bool | None = None
    adjust_from: Route | None = None
    factors: list[str] = []
    actions: list[str] = []
    actions_per_shares: int | None = Field(None, ge=1)
    membership: list[str] = []
    calendar: str | None = None  # an exchange_calendars name, "24/7", or "24/5" for weekdays

    targets: list[str] = []  # empty means every series that is not a covariate
    past_covariates: list[str] = []
    known_covariates: list[str] = []
    series_from_file: bool | None = None

    feed: Literal["baostock", "tushare", "yfinance"] | None = None
    symbols: list[str] = []
    database: Address | None = None  # an SQLAlchemy URL
    query: str | None = None
    reread_days: int = Field(10, ge=1, le=36_500)  # that a feed or query is always asked for again
    database_timeout: float = Field(600, ge=0.1, le=86_400)  # seconds, for any one answer

    @property
    def pulls(self) -> bool:
        return bool(self.feed or self.query)

    def digest(self, names: Iterable[str] | None = None) -> str:
        """A hash of the named settings, or of all those declared here."""
        chosen = self.model_dump_json(include=set(names or SourceSettings.model_fields))
        return hashlib.sha256(chosen.encode()).hexdigest()[:16]

    @field_validator("columns")
    @classmethod
    def _known_meanings(cls, columns: dict[str, str]) -> dict[str, str]:
        for meaning in columns.keys() - MEANINGS.keys():
            raise ValueError(
                f"{meaning!r} is no meaning; write columns.MEANING=HEADER with one of "
                + ", ".join(MEANINGS)
            )
        return columns

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, name: str | None) -> str | None:
        if name is not None and name not in available_timezones():
            raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.feed and not self.symbols:
            raise ValueError("a feed needs symbols, such as symbols=600036.SH,000001.SZ")
        if self.query and (self.feed or not self.database):
            raise ValueError("a query needs a database, such as sqlite:///meters.db, and no feed")
        if self.adjusted and self.adjust_from:
            raise ValueError("adjusted=true with adjust_from would adjust twice; drop one")
        named = [*self.targets, *self.past_covariates, *self.known_covariates]
        for name in named:
            if named.count(name) > 1:
                raise ValueError(f"{name!r} is listed twice among the targets and covariates")
        return self
