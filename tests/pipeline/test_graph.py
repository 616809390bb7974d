"""Each edge of the asset graph is something that the next step reads."""

import dagster as dg
import numpy as np
import pandas as pd
import pytest
import torch
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest
from markets import KNOWN, MARKET, Desk
from panels import as_rows, load_panel

from cyclecast.assets.features.stored import store_features
from cyclecast.assets.graph import ASSETS
from cyclecast.assets.night.plan import Work
from cyclecast.automation import launch
from cyclecast.definitions import build_definitions
from cyclecast.models.errors import UserError
from cyclecast.models.targets.kinds import encode, plan


def materialise(desk, *assets):
    launch.run_job(desk.dataset, Work("train", assets))


def change(desk, sql):
    with desk.dataset.store.write() as transaction:
        transaction.execute(f"{sql} WHERE dataset = $dataset")


def stale_in_dagster(desk):
    project = desk.dataset.project
    graph = build_definitions(project).resolve_asset_graph()
    with dg.DagsterInstance.from_config(str(launch.dagster_home(project))) as instance:
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        statuses = {name: resolver.get_status(dg.AssetKey(name), desk.name) for name in ASSETS}
    return {name for name, status in statuses.items() if status.value == "STALE"}


@pytest.mark.long
def test_with_an_output_removed_the_next_step_says_what_is_missing(desk):
    def spike(bars):
        wrong = (bars.code == "600000.SH") & (bars.date == desk.times[KNOWN])
        bars.loc[wrong, ["open", "high", "low", "close"]] *= 100
        return bars.drop(columns="preclose")

    desk.drop(3, spike)
    desk.call("run")
    forecast, board = desk.call("forecast"), desk.call("leaderboard").drop(columns="seconds")
    for table, step, reader in [
        ("raw", ["raw"], ["clean", "suspensions"]),
        ("observations", ["clean", "suspensions"], ["suspects", "features"]),
        ("suspensions", ["suspensions", "clean"], ["report"]),
        ("suspect_readings", ["suspects", "features"], ["patches"]),
        ("anchored_features", ["features", "suspects"], ["patches"]),
        ("patches", ["patches"], ["candidates"]),
        ("candidates", ["candidates"], ["backtest"]),
        ("backtest", ["backtest"], ["metrics"]),
        ("verdicts", ["metrics"], ["champion"]),
        ("ledger", ["forecasts"], ["report"]),
    ]:
        change(desk, f"DELETE FROM {table}")
        with pytest.raises(UserError, match=f"reads `{step[0]}`, which is missing"):
            materialise(desk, *reader)
        materialise(desk, *step, *reader)
    np.testing.assert_allclose(desk.call("forecast").forecast, forecast.forecast)
    pd.testing.assert_frame_equal(desk.call("leaderboard").drop(columns="seconds"), board)
    desk.dataset.registry.client.delete_registered_model(desk.name)
    with pytest.raises(UserError, match="no champion"):
        materialise(desk, "forecasts")


@pytest.mark.parametrize("kind", ["prices", "series"])
def test_models_read_the_stored_features_which_equal_their_own(tmp_path, kind):
    desk = Desk(tmp_path)
    rows = as_rows(MARKET.panel() if kind == "prices" else load_panel(rows=700))
    rows.loc[rows.index[300], "value"] *= 1_000
    (tmp_path / "cn").mkdir()
    for number, part in rows.groupby(rows.ts > rows.ts.quantile(0.9)):
        part = part[["series_id", "ts", "value"]]
        part.to_csv(tmp_path / "cn" / f"{number}.csv", index=False)
        desk.set(tmp_path / "cn", kind=kind, trend="hp", scale="rolling", hp_lambda=100)
        store_features(desk.dataset)
    assert desk.table("suspects").ts.tolist() == [rows.ts.iloc[300]]
    clean = desk.dataset.rows.clean()
    design, split = plan(clean, desk.dataset.settings)
    stored, own = desk.dataset.rows.inputs(design), encode(design, clean)
    origins, columns = torch.tensor(split.test), torch.arange(3).expand(len(split.test), 3)
    for part in ("past", "slope"):
        torch.testing.assert_close(
            *(getattr(each.batch(origins, columns), part) for each in (stored, own))
        )
    np.testing.assert_allclose(stored.base, own.base)
    change(desk, "UPDATE anchored_features SET sigma = 2 * sigma")
    np.testing.assert_allclose(desk.dataset.rows.inputs(design).unit[-1], 2 * own.unit[-1])


def test_candidates_are_built_on_the_stored_design(desk):
    change(desk, """UPDATE state SET value = replace(value, '"lookback":16', '"lookback":12')""")
    materialise(desk, "candidates")
    run_id = desk.table("candidates").run_id[0]
    assert desk.dataset.tracking.load_weights(run_id).design.lookback == 12


def test_dagster_shows_what_is_stale_and_the_next_step_refuses_it(desk):
    assert stale_in_dagster(desk) == set()
    materialise(desk, "raw", "clean", "suspensions")
    assert stale_in_dagster(desk) == set()  # nothing has changed
    desk.drop(1)
    materialise(desk, "raw", "clean", "suspensions")
    assert stale_in_dagster(desk) == {"features", "suspects", "report"}
    with pytest.raises(UserError, match="`features` is out of date"):
        materialise(desk, "candidates")
    desk.call("night")
    assert stale_in_dagster(desk) == {"patches", "candidates", "backtest"}
