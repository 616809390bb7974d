"""What the server takes and returns. The OpenAPI page is made from these."""

from typing import Annotated, NotRequired

from pydantic import BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict

Text = Annotated[str, Field(min_length=1, max_length=256)]


@with_config(ConfigDict(strict=True, allow_inf_nan=False))
class Row(TypedDict):
    """One row of the `clean` table. Other keys are ignored, and a null value is a gap."""

    series_id: Text
    ts: Annotated[Text, Field(description="ISO 8601", examples=["2024-06-28"])]
    value: float | None
    open: NotRequired[float | None]
    high: NotRequired[float | None]
    low: NotRequired[float | None]
    volume: NotRequired[float | None]
    amount: NotRequired[float | None]


class Rows(BaseModel):
    """The history to forecast from. `GET /datasets` says how much a model needs."""

    model_config = ConfigDict(extra="forbid")

    rows: list[Row] = Field(min_length=1, fail_fast=True)


class Step(BaseModel):
    series_id: str
    origin: str = Field(description="The time of the last row that the forecast read")
    step: int
    ts: str
    last: float
    forecast: float
    q05: float | None
    q25: float | None
    q50: float | None
    q75: float | None
    q95: float | None
    p_rise: float | None = Field(None, description="The chance that a price ends above `last`")


class Answer(BaseModel):
    dataset: str
    model: str
    version: int
    calibrated_through: str = Field(description="The date of the intervals' state")
    skipped: list[str] = Field(description="Series in the request that got no forecast")
    forecasts: list[Step]


class IssuedStep(Step):
    model: str
    version: int
    issued_at: str
    stale: bool = Field(description="The series has had no forecast from the latest origin")


class Issued(BaseModel):
    dataset: str
    forecasts: list[IssuedStep]


class Needs(BaseModel):
    """What a request must bring."""

    rows: int = Field(description="Of each series, up to the origin")
    series: int = Field(description="The fewest")
    columns: list[str]
    covariates: list[str] = Field(description="Given as rows, with these as their `series_id`")


class Description(BaseModel):
    dataset: str
    kind: str
    model: str
    version: int
    trained_through: str
    horizon: int
    needs: Needs


class Health(BaseModel):
    status: str = Field(description="`ok`, or `degraded` while a dataset cannot be refreshed")
    datasets: int = Field(description="How many have a champion loaded")


class Problem(BaseModel):
    detail: str
