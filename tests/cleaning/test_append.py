from dataclasses import replace

import pandas as pd
import pytest

from cyclecast.assets.cleaning import market
from cyclecast.assets.config import DatasetSettings
from cyclecast.assets.dataset import Dataset
from cyclecast.assets.features.stored import store_features
from cyclecast.assets.ingestion import pool
from cyclecast.assets.project import Project
from cyclecast.assets.refresh import clean_rows, load_files
from cyclecast.assets.storage.tables import read_table
from cyclecast.models.simulate import Market

MARKET = Market(12, 420, calendar="XSHG", dividend_rate=0.03, suspension_rate=0.03, turnover=0.4)
SETTINGS = DatasetSettings(paths=["bars"], hp_lambda=1_600)
TABLES = (
    "clean",
    "series",
    "suspensions",
    "jumps",
    "adjustments",
    "repairs",
    "disagreements",
    "quarantine",
    "features",
)


@pytest.fixture(autouse=True)
def _small_markets_too(monkeypatch):
    monkeypatch.setattr(market, "FEWEST_ROWS", 0)


def refreshed(folder, home):
    dataset = Dataset(Project(folder, folder / home), "cn", SETTINGS)
    load_files(dataset)
    clean_rows(dataset)
    store_features(dataset)
    return dataset


def day_by_day(folder, parts):
    """The dataset after a load of each part, checked against one load of them all."""
    (folder / "bars").mkdir()
    for number, part in enumerate(parts):
        for file, rows in enumerate(part if isinstance(part, list) else [part]):
            rows.to_csv(folder / "bars" / f"{number}-{'ab'[file]}.csv", index=False)
        grown = refreshed(folder, "grown")
    whole = refreshed(folder, "whole")
    for table in TABLES:
        pair = (read_table(each.store, table) for each in (grown, whole))
        pd.testing.assert_frame_equal(*pair, rtol=1e-9, atol=1e-9, obj=table)
    assert grown.rows.profile.describe() == whole.rows.profile.describe()
    return grown


def in_parts(bars, *cuts):
    days = bars.date.unique()
    return [part for _, part in bars.groupby(sum(bars.date >= days[cut] for cut in cuts))]


def with_factors(bars):
    step = (bars.groupby("code").close.shift() / bars.preclose).fillna(1)
    return bars.assign(adj_factor=step.groupby(bars.code).cumprod()).drop(columns="preclose")


@pytest.mark.parametrize(
    ("seed", "layout"),
    [
        (0, lambda bars: bars),
        (1, lambda bars: bars.query("tradestatus == 1")),  # no rows while suspended
        (2, with_factors),
    ],
)
def test_added_days_give_the_tables_of_a_full_cleaning(tmp_path, seed, layout):
    bars = replace(MARKET, seed=seed).bars().drop(columns="true_value")
    days = bars.date.unique()
    bars = bars[(bars.code != "600005.SH") | (bars.date >= days[-12])]  # a new listing
    crash = (bars.code == "600000.SH") & (bars.date >= days[-5])
    bars.loc[crash, ["open", "high", "low", "close"]] /= 2
    bars.loc[crash & (bars.date > days[-5]), "preclose"] /= 2
    grown = day_by_day(tmp_path, in_parts(layout(bars), -30, -12, -11, -1))
    assert grown.rows.profile.rewritten.startswith("1:"), "only the first load was cleaned in full"
    assert len(read_table(grown.store, "jumps"))


def test_odd_days_that_change_no_earlier_row_are_added_too(tmp_path):
    bars = replace(MARKET, turnover=0, suspension_rate=0).bars().drop(columns="true_value")
    days, half = bars.date.unique(), bars.code < "600006"
    bars.loc[(bars.date == days[-7]) & (bars.code == "600001.SH"), ["open", "low"]] = 0
    bars.loc[(bars.date == days[-6]) & (bars.code == "600002.SH"), "volume"] *= 100
    stray = bars[bars.date == days[-4]].tail(1).assign(date=pd.Timestamp("2012-09-03"))
    bars = bars[(bars.date != days[-5]) | half]  # the rest of that day never arrives
    *parts, last = in_parts(bars, -8, -5, -4, -1)
    parts += [stray, last[last.code < "600003"], last[last.code >= "600003"]]
    grown = day_by_day(tmp_path, parts)
    assert grown.rows.profile.rewritten.startswith("1:") and grown.rows.profile.last == days[-1]
    assert len(grown.rows.profile.warnings) >= 3


def test_days_are_added_beside_a_daily_table_of_factors(tmp_path):
    bars = with_factors(MARKET.bars().drop(columns="true_value"))
    parts = []
    for part in in_parts(bars, -20, -1):
        parts.append([part.drop(columns="adj_factor"), part[["code", "date", "adj_factor"]]])
    assert day_by_day(tmp_path, parts).rows.profile.rewritten.startswith("1:")


@pytest.mark.parametrize("fault", ["a mistyped close", "a new unit", "a new code", "no drops"])
def test_new_days_that_show_earlier_rows_in_another_light_correct_them(tmp_path, fault):
    bars = replace(MARKET, turnover=0, suspension_rate=0).bars().drop(columns="true_value")
    days, own = bars.date.unique(), bars.code == "600003.SH"
    if fault == "a mistyped close":
        bars.loc[own & (bars.date == days[-7]), "close"] *= 1.09
    elif fault == "a new unit":
        bars.loc[own & (bars.date >= days[-8]), "volume"] *= 100
    elif fault == "a new code":
        bars = pd.concat([bars, bars[own & (bars.date < days[-6])].assign(code="601313.SH")])
    else:  # a table's actions turn out to be in the prices already
        bars = bars[["date", "code"]].assign(close=20 + bars.date.dt.day % 2 / 100)
        bars["dividend"] = 0.02 * (bars.date == days[50]) + 2.0 * (bars.date == days[-3])
    assert day_by_day(tmp_path, in_parts(bars, -6)).rows.profile.rewritten.startswith("2:")


def test_a_stock_back_from_a_long_suspension_keeps_its_trend(tmp_path):
    bars = replace(MARKET, turnover=0).bars().drop(columns="true_value")
    days = bars.date.unique()
    bars.loc[(bars.code == "600001.SH") & bars.date.between(days[-60], days[-3]), "tradestatus"] = 0
    grown = day_by_day(tmp_path, in_parts(bars, -2))
    start = grown.rows.history_start(pd.Timestamp(days[-3]), 100)
    rows = read_table(grown.store, "clean")
    counts = rows["ts"].between(start, pd.Timestamp(days[-3])).groupby(rows["series_id"]).sum()
    assert counts["600001.SH"] == counts.min() == 100


def test_recent_rows_give_way_to_all_when_a_column_has_long_been_blank(tmp_path):
    bars = MARKET.bars().drop(columns="true_value")
    days = bars.date.unique()
    bars.loc[bars.date > days[100], "amount"] = None
    (tmp_path / "bars").mkdir()
    bars.to_csv(tmp_path / "bars" / "all.csv", index=False)
    dataset, lengths = refreshed(tmp_path, "whole"), {}
    for column in ("volume", "amount"):
        with dataset.rows.recent(pd.Timestamp(days[-3]), 50, {column}):
            assert column in dataset.rows.panel.bars
            lengths[column] = len(dataset.rows.panel.times)
    assert lengths["volume"] < lengths["amount"] == len(days)


@pytest.mark.parametrize("fault", ["a late row", "a correction", "a missing day"])
def test_what_may_change_earlier_rows_is_cleaned_in_full(tmp_path, fault):
    old, new = in_parts(MARKET.bars().drop(columns="true_value"), -3)
    row = old[old.code == "600000.SH"].iloc[[200]]
    parts = {
        "a late row": [old.drop(row.index), pd.concat([row, new])],
        "a correction": [old, pd.concat([row.assign(close=row.close * 1.01), new])],
        "a missing day": [old, new[new.date > new.date.min()]],
    }
    assert day_by_day(tmp_path, parts[fault]).rows.profile.rewritten.startswith("2:")


def test_files_read_by_other_processes_give_the_same_rows(tmp_path, monkeypatch):
    (tmp_path / "bars").mkdir()
    for code, own in MARKET.bars().groupby("code"):
        own.to_csv(tmp_path / "bars" / f"{code}.csv", index=False)
    (tmp_path / "bars" / "broken.csv").write_text("date,close\n")
    here = refreshed(tmp_path, "here")
    monkeypatch.setattr(pool, "FEWEST_FILES", 0)
    monkeypatch.setattr(pool, "TASK_FILES", 1)
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    there = refreshed(tmp_path, "there")
    for table in ("raw", "files"):
        pair = [read_table(each.store, table) for each in (here, there)]
        pd.testing.assert_frame_equal(*pair)
    assert pair[1].refusal.count() == 1
