import numpy as np
import pandas as pd
import pytest
from ingestion.helpers import DAYS, bars, load, save, table, walk

from cyclecast.assets.storage.cleaned import load_panel
from cyclecast.assets.storage.store import Store
from cyclecast.assets.storage.trading import extreme_bars
from cyclecast.models.errors import UserError
from cyclecast.models.features.own_factors import as_known
from cyclecast.models.targets.prices.universe import special_treatment

CODES = ["000001.SZ", "600036.SH"]
REPORTS = """ts_code,ann_date,f_ann_date,end_date,roe,update_flag,eps
600036.SH,20230705,20230705,20230331,1,0,5
600036.SH,20230705,20230705,20230331,7,1,5
600036.SH,20230705,20230710,20230331,2,1,5
600036.SH,20230715,20230715,20230630,3,0,5
600036.SH,20230705,20230719,20230331,4,1,5
600036.SH,,,20230930,9,0,5
"""


def market(**columns):
    return pd.concat([bars(walk(20, seed), code, **columns) for seed, code in enumerate(CODES)])


def known(project, name, *start):
    panel = load_panel(project.database, "d", *start)
    return pd.DataFrame(as_known(panel.covariates[name], panel), panel.times, panel.series)


@pytest.mark.parametrize("reports_first", [True, False])
def test_a_figure_counts_after_its_announcement_and_a_restatement_after_its_own(
    project, reports_first
):
    files = [("fina_indicator.csv", REPORTS), ("daily.csv", market())]
    for name, content in files if reports_first else files[::-1]:
        save(project, name, content)
    profile = load(project, past_covariates=["roe"])
    roe = known(project, "roe")
    changes = roe["600036.SH"].dropna().drop_duplicates()
    # The late restatement of March does not displace June.
    assert changes.rename(lambda day: f"{day:%m-%d}").to_dict() == {
        "07-06": 1,
        "07-11": 2,
        "07-17": 3,
    }
    assert roe["000001.SZ"].isna().all()
    for start in DAYS[4:16]:  # a night reads only the recent rows
        pd.testing.assert_frame_equal(known(project, "roe", start), roe[start:], check_freq=False)
    assert profile.set_aside == {"no announcement date": 1}
    assert "eps" in dict(profile.describe())["Not used"]


@pytest.mark.parametrize("files", [1, 20])
def test_columns_of_the_bars_are_read_and_the_others_are_named(project, files):
    rows = market(turn=np.arange(20.0), industry="银行", isST=[0] * 19 + [1], peTTM=8.0)
    for name, part in rows.groupby(rows.date.dt.strftime("%Y%m%d") if files > 1 else "industry"):
        save(project, f"{name}.csv", part)
    lines = dict(load(project, past_covariates=["TURN", "industry"]).describe())
    assert known(project, "TURN")["000001.SZ"].tolist() == list(range(20))
    panel = load_panel(project.database, "d")
    assert panel.covariates["industry"].labels == ("银行",)
    assert np.argwhere(special_treatment(panel)).tolist() == [[19, 0], [19, 1]]
    assert "peTTM" in lines["Not used"] and "past_covariates" in lines["Not used"]


def test_daily_basic_a_list_of_stocks_and_a_wide_factor_lie_beside_the_prices(project):
    save(project, "daily_basic.csv", market(pe_ttm=6.0).assign(close=99.0))
    save(project, "stock_basic.csv", "ts_code,industry,list_date\n600036.SH,801780,20020409\n")
    save(project, "alpha.csv", pd.DataFrame({"date": DAYS[3:5], CODES[0]: [1, 2], CODES[1]: 0}))
    save(project, "daily.csv", market())
    load(project, past_covariates=["pe_ttm", "industry", "alpha"])
    assert table(project, "clean").value.max() < 30 and table(project, "revisions").empty
    assert (known(project, "pe_ttm") == 6).all(axis=None)
    assert known(project, "industry").iloc[0].notna().tolist() == [False, True]
    np.testing.assert_array_equal(known(project, "alpha")[CODES[0]][2:6], [np.nan, 1, 2, 2])


def test_a_corrected_or_longer_file_replaces_its_figures(project):
    save(project, "daily.csv", market(turn=1.0, isST=1).query("date < @DAYS[10]"))
    load(project, past_covariates=["turn"])
    save(project, "daily.csv", market(turn=2.0, isST=0))
    load(project, past_covariates=["turn"])
    assert table(project, "covariates").value.tolist() == [2.0] * 40


@pytest.mark.parametrize(
    ("content", "listed", "message"),
    [
        ("ts_code,end_date,roe\n600036.SH,20230630,3\n", "roe", "date of announcement"),
        ("ts_code,roe\n600036.SH,3\n", "roe", "would look ahead"),
        (REPORTS, "roa", "no file has a value"),
        (REPORTS, "close", "later dividends"),
    ],
)
def test_what_would_look_ahead_or_be_dropped_is_refused(project, content, listed, message):
    save(project, "daily.csv", market())
    save(project, "more.csv", content)
    with pytest.raises(UserError, match=message):
        load(project, past_covariates=[listed])


def test_limit_prices_are_read_and_other_side_tables_keep_their_meaning(project):
    save(project, "daily.csv", market())
    save(
        project,
        "stk_limit.csv",
        "trade_date,ts_code,up_limit,down_limit\n20230704,600036.SH,22,18\n",
    )
    save(
        project,
        "weights.csv",
        "trade_date,ann_date,con_code,weight\n20230703,20230630,600036.SH,1\n",
    )
    load(project)
    limits = extreme_bars(Store(project.database, "d"), DAYS[0], "close").dropna(subset="limit_up")
    assert limits[["ts", "limit_up", "limit_down"]].to_numpy().tolist() == [[DAYS[1], 22, 18]]
    assert table(project, "membership").series_id.tolist() == ["600036.SH"]


@pytest.mark.parametrize("column", ["up_limit", "weight"])
def test_a_dated_row_without_a_code_is_set_aside_and_a_footer_is_not(project, column):
    save(project, "daily.csv", market())
    rows = "20230704,600036.SH,22\n20230705,,23\nSource: Tushare,,\n"
    save(project, "more.csv", f"trade_date,ts_code,{column}\n{rows}")
    assert load(project).set_aside == {"no stock code": 1}
