from dataclasses import replace

import dagster as dg
import numpy as np
import pandas as pd
import pytest
from markets import KNOWN, MARKET, Desk
from panels import as_rows, load_panel

from cyclecast import api
from cyclecast.assets.checks import counts
from cyclecast.assets.cleaning import market
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drift.watch import Watched
from cyclecast.assets.features.stored import store_features
from cyclecast.assets.forecasts.issue import issue_forecasts
from cyclecast.assets.storage import cleaned, ledger
from cyclecast.definitions import build_definitions
from cyclecast.models.evaluation.walk_forward import catch_up
from cyclecast.models.simulate import Break

BROKEN = replace(MARKET, shock=Break(KNOWN + 5, volatility=3))


def tick(desk):
    definitions = build_definitions(desk.dataset.project)
    context = dg.build_schedule_context(repository_def=definitions.get_repository_def())
    return definitions.resolve_schedule_def("nightly_cn").evaluate_tick(context)


def test_z_is_tested_again_only_once_the_rows_have_grown(desk, monkeypatch):
    monkeypatch.setattr(market, "FEWEST_ROWS", 0)  # a smaller market is cleaned anew each night
    desk.drop(1)
    desk.call("run", to="features")
    first = counts.unit_root_p_values(desk.dataset)
    monkeypatch.setattr(counts, "_test", lambda dataset: {"again": 0.5})
    for sessions, expected in ((1, first.to_dict()), (10, {"again": 0.5})):
        desk.drop(sessions)
        desk.call("run", to="features")
        assert counts.unit_root_p_values(desk.dataset).to_dict() == expected


def test_the_schedule_is_on_in_the_markets_zone_and_skips_without_new_data(desk):
    schedule = build_definitions(desk.dataset.project).resolve_schedule_def("nightly_cn")
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    assert schedule.execution_timezone == "Asia/Shanghai"
    assert "No new data" in tick(desk).skip_message
    desk.drop(1)
    [request] = tick(desk).run_requests
    assert dg.AssetKey("candidates") not in request.asset_selection
    assert {"unique_keys", "positive_prices", "explained_jumps", "stationary_z"} < {
        key.name for key in request.asset_check_keys
    }
    desk.set()  # the rows are loaded now, but no night has used them
    assert tick(desk).run_requests
    desk.call("night")
    assert not tick(desk).run_requests


@pytest.mark.long
def test_forecasts_from_the_recent_rows_equal_those_from_all(tmp_path, monkeypatch):
    market = replace(MARKET, suspension_rate=1 / 100)
    desk = Desk(tmp_path / "recent", market=market)
    desk.folder.mkdir()
    brief = {"model.dlinear.steps": 20, "model.dlinear.factors": False}  # so that it reads z
    desk.start(models="dlinear", hp_lambda=400, folds=0, **brief).call("run", to="forecasts")
    desk.drop(1)
    desk.call("night")  # which makes the challengers
    desk.drop(5)
    desk.set()
    store_features(desk.dataset)
    whole = desk.copy_to(tmp_path / "whole").dataset
    assert len(whole.rows.panel.times) == KNOWN + 6
    issue_forecasts(whole)

    lengths, load = [], cleaned.load_panel

    def counted(*arguments):
        lengths.append(len((panel := load(*arguments)).times))
        return panel

    monkeypatch.setattr(cleaned, "load_panel", counted)
    issue_forecasts(desk.dataset)
    assert max(lengths) < 0.8 * KNOWN
    sql = "SELECT * EXCLUDE (issued_at) FROM ledger ORDER BY ALL"
    recent, expected = (each.store.database.query(sql) for each in (desk.dataset, whole))
    assert recent.origin.nunique() == 7 and "dlinear" in set(recent.model)
    pd.testing.assert_frame_equal(recent, expected, rtol=1e-7)


def test_missed_nights_are_caught_up_and_a_dividend_is_no_error(desk):
    first = desk.table("forecasts")
    desk.drop(12)
    desk.call("night")
    rows = desk.table("forecasts")
    assert set(rows.origin) == set(desk.times[KNOWN - 1 : KNOWN + 12])
    pd.testing.assert_frame_equal(
        rows[: len(first)].drop(columns="actual"), first.drop(columns="actual")
    )
    assert (
        desk.table("clean")
        .query("ts >= @rows.origin.min()")
        .groupby("series_id")
        .factor.nunique()
        .max()
        > 1
    )
    truth = MARKET.bars().query("tradestatus == 1").set_index(["code", "date"]).true_value
    at_origin, at_target = (
        truth.reindex(pd.MultiIndex.from_frame(rows[["series_id", time]])).to_numpy()
        for time in ("origin", "ts")
    )
    expected = np.where(rows.ts <= desk.times[KNOWN + 11], at_target / at_origin, np.nan)
    np.testing.assert_allclose(rows.actual / rows["last"], expected)
    for version, own in rows.groupby("version"):
        assert desk.call("load", version).card.trained_through <= own.origin.min()
    assert set(desk.table("shadow_forecasts").model) >= {"naive"}


@pytest.mark.long
def test_the_nights_intervals_are_the_registered_state_adapted_to_the_outcomes_since(desk):
    desk.call("pin")
    for sessions in (3, 2):
        desk.drop(sessions)
        desk.call("night")
    forecaster, issued = desk.call("load"), desk.call("forecast")
    assert forecaster.calibration.through == desk.times[KNOWN - 1]
    assert forecaster.calibration.stretch.any()
    inputs = desk.dataset.rows.inputs(forecaster.design)
    state = catch_up(forecaster, inputs, forecaster.calibration, KNOWN + 4).state
    np.testing.assert_allclose(issued.q95, forecaster.predict(inputs, calibration=state).q95)
    assert not np.allclose(issued.q95, forecaster.predict(inputs).q95)
    assert issued.p_rise.between(0, 1).all()
    assert desk.call("calibration").through == state.through


@pytest.mark.long
def test_a_day_that_is_mostly_missing_is_reported_and_completed_later(desk, webhook):
    desk.set(webhook=webhook.url)
    file = desk.drop(1, lambda bars: bars[:10])
    desk.call("night")
    assert desk.call("forecast").series_id.nunique() == 10
    assert "4 of 14 series" in desk.events("stale").detail.item()
    assert webhook.kinds == ["stale"]
    desk.sessions -= 1
    assert desk.drop(1) == file
    desk.call("night")
    assert desk.call("forecast").series_id.nunique() == 14


def test_a_corrected_last_row_is_forecast_again_and_both_issues_stay(desk):
    desk.drop(1)
    desk.call("night")
    before, issued = desk.call("forecast"), len(desk.table("forecasts"))
    desk.sessions -= 1
    desk.drop(
        1, lambda bars: bars.assign(close=bars.close.mask(bars.code == "600000.SH", bars.open))
    )
    desk.call("night")
    after = desk.call("forecast")
    assert "600000.SH" in set(before.series_id[after.forecast != before.forecast])
    assert (after.issued_at > before.issued_at).all()  # the others' ranks move with it
    assert len(desk.table("forecasts")) == issued + len(before)


def test_a_break_is_one_incident_answered_by_recalibration_and_a_retrain(desk, webhook):
    desk.set(models="dlinear", webhook=webhook.url, **{"model.dlinear.steps": 30})
    desk.call("run")
    desk.drop(1)
    desk.call("night")
    desk.call("promote", desk.call("models").query("model == 'dlinear'").version.iloc[0])
    desk.dataset.registry.set_alias("previous", None)  # no probation, which `ridge` would win
    desk.market = BROKEN
    desk.drop(30)
    desk.call("night")
    incident = desk.events("drift")
    assert desk.times[KNOWN + 5] <= incident.ts.item() <= desk.times[KNOWN + 30]
    assert [body["detail"] for body in webhook.bodies] == [incident.detail.item()]
    versions = desk.call("models")
    assert versions.trigger[:2].tolist() == ["drift_retrain", "drift_recalibration"]
    assert versions.decision[:2].str.contains("held-out MSE of returns").all()
    desk.call("night")
    assert len(desk.call("models")) == len(versions)


def drift_tick_says(project):
    definitions = build_definitions(project)
    with dg.DagsterInstance.ephemeral() as instance:
        context = dg.build_sensor_context(instance=instance, definitions=definitions)
        sensor = definitions.resolve_sensor_def("structural_break")
        return sensor.evaluate_tick(context).skip_message


@pytest.mark.long
def test_an_unadjusted_split_is_a_data_fault_and_retrains_nothing(desk):
    def halve_one_stock(bars):
        split = (bars.code == "600000.SH") & (bars.date >= desk.times[KNOWN + 3])
        bars.loc[split, ["open", "high", "low", "close"]] /= 2
        bars.loc[split & (bars.date > desk.times[KNOWN + 3]), "preclose"] /= 2
        return bars

    desk.drop(10, halve_one_stock)
    assert "no corporate action" in desk.call("night")[0]
    assert desk.events("data_fault").detail.str.contains("600000.SH").tolist() == [True, True]
    assert "as a data fault: 600000.SH moved" in drift_tick_says(desk.dataset.project)
    assert desk.events("drift").empty
    assert not desk.call("models").trigger.str.startswith("drift").any()


@pytest.mark.long
def test_a_spent_budget_leaves_the_challengers_for_another_night(desk):
    desk.set(retrain_seconds=1e-6)
    desk.drop(1)
    desk.call("night")
    assert set(desk.call("models").model) == {"ridge"}


@pytest.mark.long
def test_hourly_load_is_forecast_once_a_day_and_its_residuals_do_not_overlap(desk, project):
    wide = as_rows(load_panel(rows=24 * 66)).pivot(index="ts", columns="series_id", values="value")
    (desk.folder / "load").mkdir()
    wide[: 24 * 60].to_csv(desk.folder / "load" / "a.csv")
    api.add(
        "load",
        desk.folder / "load",
        settings={"models": "ridge", "horizon": 36},
        folder=desk.folder,
    )
    api.night("load", folder=desk.folder)
    wide[24 * 60 :].to_csv(desk.folder / "load" / "b.csv")
    api.night("load", folder=desk.folder)
    rows = api.table("load", "forecasts", folder=desk.folder)
    assert set(rows.origin) == set(wide.index[24 * 60 - 1 :: 24])
    matured = ledger.matured(Dataset.open(project, "load").store, wide.index[0], wide.index[-1])
    assert matured.query("series_id == 'meter0'").ts.tolist() == list(wide.index[24 * 60 :])
    assert Dataset.open(project, "load").store.state(Watched).monitor
    wide[["meter0"]][-200:].add_suffix("b").to_csv(desk.folder / "load" / "c.csv")
    api.night("load", folder=desk.folder)
    assert "meter0b" in set(api.forecast("load", folder=desk.folder).series_id)


@pytest.mark.long
def test_replay_finds_the_break_and_leaves_the_live_store_alone(desk):
    desk.market = BROKEN
    desk.drop(35)
    events, scores = desk.call(
        "replay", desk.times[KNOWN - 5], desk.times[KNOWN + 34], retrain_every=20
    )
    assert (scores["nights"], scores["incidents"]) == (40, 1)
    stored = desk.table("replay_events")
    assert list(stored) == list(desk.table("events"))
    assert stored.kind.tolist() == events.kind.tolist()
    assert stored.query("kind == 'drift'").ts.item() >= desk.times[KNOWN + 5]
    assert len(desk.call("models")) == 1
    assert desk.events("drift").empty


@pytest.mark.long
def test_settings_tried_in_a_replay_leave_the_live_rows_alone(desk):
    stamp, rows = desk.dataset.rows.stamp, desk.table("clean")
    tried = {"end": f"{desk.times[KNOWN - 4]:%Y-%m-%d}", "drift": False}
    _, scores = desk.call("replay", desk.times[KNOWN - 5], desk.times[KNOWN], settings=tried)
    assert scores["nights"] == 2
    assert desk.dataset.rows.stamp == stamp
    pd.testing.assert_frame_equal(desk.table("clean"), rows)


@pytest.mark.long
def test_edited_settings_or_a_deleted_model_bring_a_full_run(desk):
    desk.set(horizon=3)
    desk.call("night")
    assert desk.call("forecast").step.max() == 3
    desk.call("promote", 1)
    assert desk.table("shadow_forecasts").empty  # version 2 has more steps, so it is no rival
    desk.dataset.registry.client.delete_registered_model("cn")
    desk.call("night")
    assert desk.call("models").aliases.tolist() == ["champion"]


@pytest.mark.long
def test_a_champion_that_saw_rows_now_gone_is_replaced(desk):
    issued = desk.table("forecasts")
    desk.set(end=str(desk.times[KNOWN - 30].date()))
    assert "rows now end before" in desk.call("forecast").warning[0]
    assert len(desk.events("outdated")) == 1
    desk.call("night")
    forecast = desk.call("forecast")
    assert (set(forecast.version), set(forecast.origin)) == ({2}, {desk.times[KNOWN - 30]})
    assert len(desk.table("forecasts")) == len(issued) + 2 * len(forecast)


def test_a_mistake_in_one_dataset_leaves_the_others_running(desk, project):
    with project.config_file.open("a") as config:
        config.write("\n[datasets.other]\nhorizn = 3\n")
    assert "No new data" in tick(desk).skip_message
    said = drift_tick_says(project)
    assert "cn: no break" in said
    assert "horizn" in said
