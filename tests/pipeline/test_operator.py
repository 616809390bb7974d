"""A random operator plays against a small project, and every promise is checked after each move.

CYCLECAST_TEST_MOVES asks for a longer game, and CYCLECAST_TEST_SEED for another.
"""

import logging
import os
import random
import re
import shutil
from contextlib import suppress
from datetime import timedelta

import dagster as dg
import duckdb
import numpy as np
import pandas as pd
import pytest
from markets import MARKET, Desk
from servers import serving, wait_until

from cyclecast.assets import checkup
from cyclecast.assets.wording import cell
from cyclecast.automation import launch
from cyclecast.models.errors import UserError
from cyclecast.serving import app

MOVES = int(os.environ.get("CYCLECAST_TEST_MOVES", "3"))
SEED = int(os.environ.get("CYCLECAST_TEST_SEED", "0"))
KNOWN = 200
ISSUE = ["issued_at", "series_id", "origin", "step", "forecast"]


def true_rows(kind):
    if kind == "prices":
        bars = MARKET.bars().query("tradestatus == 1")
        return bars[["date", "code", "true_value"]].rename(columns={"true_value": "close"})
    days, noise = pd.date_range("2020-01-01", periods=700), np.random.default_rng(0).normal
    week = 10 * np.sin(2 * np.pi * np.arange(len(days)) / 7)
    wide = pd.DataFrame({f"meter{n}": 80 + week + noise(0, 2, len(days)) for n in range(4)}, days)
    return wide.rename_axis("date").reset_index().melt("date", var_name="code", value_name="close")


class Operator:
    """Each `move_` method is one move. `stop` says that an alert must be open meanwhile."""

    def __init__(self, folder, kind, webhook, cli):
        self.desk, self.webhook, self.cli = Desk(folder), webhook, cli
        self.random, self.truth = random.Random(f"{kind}{SEED}"), true_rows(kind)
        self.days, self.day, self.delay = np.unique(self.truth.date), KNOWN - 1, 0
        self.home, self.config = folder / ".cyclecast", folder / "cyclecast.toml"
        self.column, self.ledger = "close" if kind == "prices" else "load", set()
        (folder / "cn").mkdir()
        self.write(self.truth[self.truth.date <= self.days[self.day]], "history")
        settings = {"models": "ridge", "lookback": 8, "horizon": 2, "folds": 0, "keep_versions": 3}
        self.desk.set(folder / "cn", kind=kind, webhook=webhook.url, **settings)

    def now(self):
        return pd.Timestamp(self.days[self.day + self.delay]) + timedelta(hours=20)

    def write(self, rows, name):
        file = self.desk.folder / "cn" / f"{name}.csv"
        rows.rename(columns={"close": self.column}).to_csv(file, index=False)
        return file

    def deliver(self, spoil=lambda rows: rows, again=False):
        self.day += not again
        return self.write(spoil(self.truth[self.truth.date == self.days[self.day]]), self.day)

    def night(self, stop=""):
        told = len(self.webhook.bodies)
        with suppress(*[UserError] if stop else []):
            self.desk.call("night")
        alerts = " ".join(self.desk.call("health").detail)
        if stop:
            assert re.search(stop, alerts), alerts
            assert re.search(stop, str(self.webhook.bodies[told:]))
        else:
            assert not alerts
            assert self.desk.call("forecast").origin[0] == self.days[self.day]

    def move_good_files(self):
        for _ in range(self.random.randint(1, 4)):
            self.deliver()
        self.night()

    def move_late_file(self):
        self.delay = 4
        self.night(stop="overdue")
        yield
        self.delay = 0
        self.move_good_files()

    def move_corrected_file(self):
        self.deliver(lambda rows: rows.assign(close=rows.close * self.random.uniform(0.96, 1.04)))
        self.night()
        yield
        self.deliver(again=True)
        self.night()

    def move_broken_file(self):
        self.deliver().write_bytes(b"\x00\x01 not a table")
        self.night(stop=f"{self.day}.csv")
        yield
        self.deliver(again=True)
        self.night()

    def move_absurd_file(self):
        count = self.random.choice([1, 100])
        self.deliver(
            lambda rows: rows.assign(close=rows.close * (1 + 99 * (np.arange(len(rows)) < count)))
        )
        self.night(stop="suspect")
        yield
        if self.random.random() < 0.5:
            self.move_alias()
            yield
        self.deliver(again=self.random.random() < 0.5)
        self.night()

    def move_stray_date(self):
        file = self.deliver()
        stray = self.truth[:1].assign(date=self.days[self.day] + np.timedelta64(365, "D"))
        self.write(stray, "stray")
        self.night(stop="set aside")
        yield
        file.with_stem("stray").unlink()
        self.move_good_files()

    def move_vanished_folder(self):
        moved = (self.desk.folder / "cn").rename(self.desk.folder / "unmounted")
        self.night(stop="is gone")
        yield
        moved.rename(self.desk.folder / "cn")
        self.night()

    def move_trial(self):
        before = self.desk.all_that_is_live()
        cut = str(self.days[self.day - 9])[:10]
        tried = self.random.choice([{"horizon": 4}, {"trade_cost": 0}, {"end": cut}, {"seed": 9}])
        self.desk.call("run", to=self.random.choice([None, "metrics"]), settings=tried)
        assert self.desk.all_that_is_live() == before

    def move_promoted_trial(self):
        horizon = self.random.choice([1, 2, 3])
        self.desk.call("run", settings={"horizon": horizon}, promote=True)
        assert self.desk.call("forecast").step.max() == horizon

    def move_alias(self):
        version = self.random.choice(self.desk.call("models").version.tolist())
        self.desk.dataset.registry.set_alias("champion", version)

    def move_by_hand(self):
        version = self.random.choice(self.desk.call("models").version.tolist())
        command, *arguments = self.random.choice([["promote", version], ["pin"], ["unpin"]])
        self.desk.call(command, *arguments)

    def move_edit(self):
        self.desk.set(lookback=self.random.choice([6, 8, 10]))
        self.move_good_files()

    def move_typo(self):
        valid = self.config.read_text()
        self.config.write_text(valid + self.random.choice(["\nhorizn = 3\n", "\n[datasets\n"]))
        self.deliver()
        self.night(stop="last valid settings")
        yield
        self.config.write_text(valid)
        self.night()

    def move_lost_store(self):
        (self.home / "cyclecast.duckdb").unlink()
        self.night(stop="is missing")
        shutil.copy(self.home / "snapshot.duckdb", self.home / "cyclecast.duckdb")
        self.night()

    def move_older_store(self):
        shutil.copy(self.home / "snapshot.duckdb", backup := self.desk.folder / "backup")
        self.move_good_files()
        yield
        backup.replace(self.home / "cyclecast.duckdb")
        self.night(stop="older than its last snapshot")
        [kept] = self.home.glob("snapshot-ahead-*")
        with duckdb.connect(kept, read_only=True) as ahead:
            assert self.ledger <= issues(ahead.sql("FROM forecasts").df())
        kept.unlink()
        self.ledger = set()
        self.night()

    def move_lost_weights(self):
        dataset = self.desk.dataset
        dataset.tracking.delete_files(
            dataset.registry.version(self.desk.champion()).run_id, ["model"]
        )
        lost, told = self.desk.champion(), len(self.webhook.bodies)
        self.move_good_files()
        assert "outdated" in self.webhook.kinds[told:]
        dataset.registry.client.delete_model_version("cn", lost)

    def check(self, client):
        desk, champion = self.desk, self.desk.champion()

        def served():
            answer = client.get("/datasets/cn/forecast").json()
            rows = pd.DataFrame(answer.get("forecasts", []))
            live = len(rows) and rows[~rows.series_id.isin(answer["skipped"])]
            settled = len(rows) and set(live.version) == {champion} and not desk.dataset.is_busy
            return settled and (live,)

        wait_until(served)  # it follows a moved alias by itself
        forecast, alerts = desk.call("forecast"), desk.call("health")
        origin = forecast.origin[0]
        assert set(forecast.version) == {champion} == {desk.champion()}

        def agrees():
            (rows,) = served() or (forecast[:0],)
            same = rows.forecast.tolist() == forecast.forecast.tolist()
            same = same and rows.stale.tolist() == forecast.stale.tolist()
            return same and client.get("/health").json()["alerts"] == len(alerts)

        wait_until(agrees, 20)
        assert (
            f"{origin:%Y-%m-%d} by {forecast.model[0]}, version {champion}"
            in self.cli("forecast", "cn")[1]
        )
        page = (self.home / "reports" / "cn.html").read_text()
        assert (
            f"champion: version {champion} (" in page
            and f"Forecasts from {origin:%Y-%m-%d}" in page
        )
        assert all(cell(each) in page for each in forecast.groupby("series_id").forecast.last())
        assert alerts.empty or "Nothing needs attention" not in page
        with dg.DagsterInstance.from_config(
            str(launch.dagster_home(desk.dataset.project))
        ) as instance:
            for asset in ("champion", "forecasts"):
                event = instance.get_latest_materialization_event(dg.AssetKey(asset))
                assert event.asset_materialization.metadata["version"].value == champion
        assert event.asset_materialization.metadata["origin"].value == str(origin)

        ledger = issues(desk.table("forecasts"))
        assert self.ledger <= ledger
        self.ledger = ledger
        true = self.truth[self.truth.date <= origin].groupby("code").close.last()
        assert (forecast.forecast / forecast.series_id.map(true)).between(0.6, 1.5).all()
        assert set(true.index) == {*forecast.series_id, *desk.table("skipped").series_id}


def issues(rows):
    return set(rows[ISSUE].itertuples(index=False))


@pytest.mark.parametrize("kind", ["prices", pytest.param("series", marks=pytest.mark.long)])
def test_every_promise_holds_after_every_move(tmp_path, kind, webhook, cli, monkeypatch):
    operator = Operator(tmp_path, kind, webhook, cli)
    monkeypatch.setattr(checkup, "utc_now", operator.now)
    monkeypatch.setattr(app, "POLL_SECONDS", 0.2)
    operator.night()
    deck = sorted(name for name in vars(Operator) if name.startswith("move_"))
    random.Random(SEED).shuffle(deck)
    moves = deck[:: 1 if kind == "prices" else -1] + operator.random.choices(deck, k=MOVES)
    with serving(app.create_app(operator.desk.dataset.project)) as client:
        for move in moves[:MOVES]:
            logging.getLogger(__name__).warning(move)  # which a failure shows
            for _ in getattr(operator, move)() or ():
                operator.check(client)
            operator.check(client)
