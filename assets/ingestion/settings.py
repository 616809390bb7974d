"""The settings that say where a dataset's rows are and how to read them."""

import hashlib
import json
from collections.abc import Iterable
from datetime import date, datetime
from typing import Literal, Self
from zoneinfo import available_timezones

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from cyclecast.assets.ingestion.names import MEANINGS, is_listed
from cyclecast.assets.storage.external.address import Address

Route = Literal["factor", "factors", "adj_close", "prev_close", "dividends", "actions"]
Method = Literal["sum", "mean", "last", "difference", "min", "max"]

# Changing one of these makes every file be read again.
READING: tuple[str, ...] = (
    *("kind", "columns", "day_first", "decimal", "timezone", "missing_values", "calendar"),
    *("series_from_file", "known_covariates", "actions_per_shares", "start", "adjusted"),
)
# These do too, but count only once they are set, so that an upgrade reads no file again.
ADDED_TO_READING = (
    "past_covariates",
    "targets",
    "aggregate",
    "frequency",
    "first_date",
    "exchange",
)
READING += ADDED_TO_READING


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
    aggregate: Method | dict[str, Method] | None = None  # for all targets, or by column
    first_date: datetime | None = None  # of step 1, where a counter stands for the dates
    start: date | None = None
    end: date | None = None

    adjusted: bool | None = None
    adjust_from: Route | None = None
    factors: list[str] = []
    actions: list[str] = []
    actions_per_shares: int | None = Field(None, ge=1)
    membership: list[str] = []
    exchange: str | None = Field(None, pattern="^[A-Za-z]{1,4}$")  # the suffix of bare codes
    calendar: str | None = None  # an exchange_calendars name, "24/7", or "24/5" for weekdays

    targets: list[str] = []  # empty means every series that is not a covariate
    past_covariates: list[str] = []
    known_covariates: list[str] = []
    static_covariates: list[str] | None = None  # None finds them
    # For files of covariates: the hour of a run named by its date, or what else dates a run.
    issue_time: str | None = Field(None, pattern=r"^(([01]?\d|2[0-3]):[0-5]\d|first_row|none)$")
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
        unset = {name for name in ADDED_TO_READING if not getattr(self, name)}
        chosen = self.model_dump_json(include=set(names or SourceSettings.model_fields) - unset)
        return hashlib.sha256(chosen.encode()).hexdigest()[:16]

    @property
    def timed_covariates(self) -> list[str]:
        return [*self.known_covariates, *self.past_covariates]

    def aggregate_of(self, column: str, is_covariate: bool = False) -> str | None:
        """How a column's rows of one step are combined. Covariates are averaged unless named."""
        if isinstance(self.aggregate, dict):
            named = (how for name, how in self.aggregate.items() if is_listed(column, [name]))
            return next(named, "mean")
        return "mean" if self.aggregate and is_covariate else self.aggregate

    @field_validator("static_covariates", mode="before")
    @classmethod
    def _split_names(cls, names: object) -> object:
        if isinstance(names, str):
            return [name.strip() for name in names.split(",") if name.strip() not in ("", "none")]
        return names

    @field_validator("columns", mode="before")
    @classmethod
    def _join_ids(cls, columns: object) -> object:
        """`code` may list several headers, in the file or as the text of a list."""
        ids = columns.get("code") if isinstance(columns, dict) else None
        if isinstance(ids, str) and ids.startswith('["'):
            ids = json.loads(ids)
        if isinstance(columns, dict) and isinstance(ids, list):
            return columns | {"code": ",".join(map(str, ids))}
        return columns

    @field_validator("frequency")
    @classmethod
    def _known_frequency(cls, text: str | None) -> str | None:
        if text is not None:
            from pandas.tseries.frequencies import to_offset

            try:
                forward = to_offset(text).n > 0
            except ValueError:
                forward = False
            if not forward:
                raise ValueError(f"{text!r} is not one such as 15min, h, D, B, W or MS")
        return text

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
        named += self.static_covariates or []
        for name in named:
            if named.count(name) > 1:
                raise ValueError(f"{name!r} is listed twice among the targets and covariates")
        return self
