"""A load forecast that is made at 09:00 for tomorrow, with weather and its own quantiles."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from servers import serving

from cyclecast import api
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.project import Project
from cyclecast.assets.storage import ledger
from cyclecast.serving.app import create_app

TIMES = pd.date_range("2024-01-01", periods=24 * 200, freq="h")
LAST = pd.Timestamp("2024-07-01 17:00")
ORIGIN, DAY = LAST.replace(hour=9), pd.Timedelta(days=1)
OWN = ["q10", "q50", "q97_5"]
SETTINGS = {
    "models": ["ridge"],
    "known_covariates": ["temp", "sky"],
    "origin_time": "09:00",
    "first_step": 15,
    "horizon": 38,
    "lookback": 48,
    "quantiles": "0.1,0.5,0.975",
    "stale_after_days": 0,
    "folds": 0,
}


def rows(last, weather_ahead=2 * DAY):
    random = np.random.default_rng(0)
    temp = 20 + random.normal(0, 4, len(TIMES) // 24).repeat(24) + random.normal(size=len(TIMES))
    sky = random.choice(["sun", "rain"], len(TIMES))
    load = (
        500 + 100 * np.sin(TIMES.hour / 24 * 2 * np.pi) + 8 * temp + random.normal(0, 9, len(temp))
    )
    frame = pd.DataFrame({"ts": TIMES, "load": load, "temp": temp, "sky": sky})
    frame["load"] = frame["load"].where(frame["ts"] <= last)
    return frame[frame["ts"] <= last + weather_ahead]


def start(folder, frame, **more):
    frame.to_csv(folder / "load.csv", index=False)
    api.add("grid", folder / "load.csv", settings=SETTINGS | more, folder=folder)
    api.run("grid", folder=folder)
    return folder


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    return start(tmp_path_factory.mktemp("grid"), rows(LAST))


def quantiles_of(frame):
    return list(frame.filter(regex=r"^q\d"))


def test_the_live_forecast_is_tomorrows_from_nine(grid):
    live = api.forecast("grid", folder=grid)
    assert set(live.origin) == {ORIGIN}
    assert list(live.ts) == list(pd.date_range("2024-07-02", periods=24, freq="h"))
    assert not live.stale.any()
    assert api.health(folder=grid).empty
    backtest = api.table("grid", "backtest", folder=grid)
    assert set(backtest.origin.dt.hour) == {9}
    assert set(backtest.step) == set(range(15, 39))


def test_every_interface_has_the_users_quantiles(grid):
    live = api.forecast("grid", folder=grid)
    api.export("grid", "forecasts", grid / "out.csv", folder=grid)
    sent = rows(LAST).tail(400).melt("ts", var_name="series_id").dropna()
    sent["label"] = sent.value.where(sent.series_id == "sky")
    sent["value"] = sent.value.mask(sent.series_id == "sky")
    body = {"rows": json.loads(sent.to_json(orient="records", date_format="iso"))}
    with serving(create_app(Project.at(grid))) as client:
        answers = [client.get(path := "/datasets/grid/forecast"), client.post(path, json=body)]
        example = client.get("/datasets/grid/example").json()
        assert len(client.post(path, json=example).json()["forecasts"]) == len(live)
    served = [pd.DataFrame(answer.json()["forecasts"]) for answer in answers]
    stored = [api.table("grid", "forecasts", folder=grid), pd.read_csv(grid / "out.csv")]
    for frame in (*served, *stored, api.predict("grid", folder=grid)):
        assert quantiles_of(frame) == OWN
        np.testing.assert_allclose(frame[["forecast", *OWN]], live[["forecast", *OWN]], rtol=1e-4)
    assert quantiles_of(api.table("grid", "backtest", folder=grid)) == OWN


def test_the_verdict_is_against_the_stronger_baseline(grid):
    board = api.leaderboard("grid", folder=grid).set_index("model")
    assert board.mse["seasonal_naive"] < board.mse["naive"]
    saved = 1 - board.mse["ridge"] / board.mse["seasonal_naive"]
    assert board.verdict["ridge"].startswith(
        f"better than repeating the last cycle ({saved:.0%} less squared error"
    )
    assert board.verdict["naive"].startswith("worse than repeating the last cycle")


def test_nights_issue_one_origin_a_day_and_drift_sees_all_its_steps(grid, tmp_path):
    shutil.copytree(grid, folder := tmp_path / "copy")
    api.pin("grid", folder=folder)
    rows(today := LAST + 3 * DAY).to_csv(folder / "load.csv", index=False)
    api.night("grid", folder=folder)
    issued = api.table("grid", "forecasts", folder=folder)
    assert sorted(set(issued.origin)) == [ORIGIN + days * DAY for days in range(4)]
    store = Dataset.open(Project.at(folder), "grid").store
    # The first was made in hindsight, and the day that the third is for has not ended.
    matured = ledger.matured(store, LAST, today)
    assert set(matured.origin) == {ORIGIN + DAY}
    assert list(matured.step) == list(range(15, 39))


def test_nights_refit_although_the_rows_run_past_the_origin(grid, tmp_path):
    shutil.copytree(grid, folder := tmp_path / "copy")
    for days in (1, 2):
        rows(today := LAST + days * DAY).to_csv(folder / "load.csv", index=False)
        api.night("grid", folder=folder)
        newest = Dataset.open(Project.at(folder), "grid").registry.versions()[0]
        assert (newest.tags["trigger"], newest.trained_through) == ("nightly", str(today))
        live = api.forecast("grid", folder=folder)
        assert set(live.origin) == {ORIGIN + days * DAY}
        assert not live.stale.any()
    assert api.health(folder=folder).empty


def test_weather_that_ends_with_the_load_still_gives_a_leaderboard(tmp_path):
    folder = start(tmp_path, rows(LAST, weather_ahead=0 * DAY), timezone="Asia/Tokyo")
    assert api.leaderboard("grid", folder=folder).mse.notna().all()
    forecast = api.forecast("grid", folder=folder)
    assert forecast.stale.all()
    assert "rows run to 2024-07-01 17:00 JST" in forecast.warning[0]
    page = (folder / ".cyclecast/reports/grid.html").read_text(encoding="utf-8")
    assert "Forecasts from 2024-06-29 09:00" in page
    assert "known covariate" in " ".join(api.health(folder=folder).detail)
