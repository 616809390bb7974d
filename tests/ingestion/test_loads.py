"""Loading again, corrections, broken files and rolling exports."""

import shutil

import numpy as np
import pandas as pd
import pytest
from ingestion.helpers import DAYS, bars, load, pull, save, table, walk

from cyclecast.assets.ingestion.load import has_new_data
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.project import Project
from cyclecast.assets.storage.cleaned import load_profile
from cyclecast.assets.storage.store import Store
from cyclecast.assets.storage.tables import export_table, forget
from cyclecast.models.errors import UserError

SETTINGS = SourceSettings(paths=["data"])


def test_unchanged_files_are_not_read_again_even_in_a_copied_project(tmp_path):
    project = Project.at(tmp_path / "here")
    save(project, "a.csv", bars([1, 2, 3]))
    assert has_new_data(project, "d", SETTINGS)
    assert pull(project).rows_added == 3
    assert not has_new_data(project, "d", SETTINGS)
    copy = Project.at(shutil.copytree(project.root, tmp_path / "there", copy_function=shutil.copy))
    again = pull(copy)
    assert (again.files_read, again.files_unchanged, again.total_rows) == (0, 1, 3)
    assert not has_new_data(copy, "d", SETTINGS)


def test_a_corrected_file_updates_its_rows_and_keeps_what_they_were(project):
    save(project, "a.csv", bars([10, 11, 99, 13, 14]))
    load(project)
    save(project, "a.csv", bars([10, 11, 12, 13, 14]).drop(3))
    load(project)
    assert table(project, "clean")["value"].tolist() == [10, 11, 12, 14]
    revisions = table(project, "revisions")[["value", "reason"]]
    assert revisions.values.tolist() == [[99, "corrected"], [13, "withdrawn"]]


def test_a_newer_file_overrules_an_older_and_says_so(project):
    save(project, "z.csv", bars([10, 11, 12]))
    save(project, "fix.csv", bars([11.5], start=1))
    assert "differ from an older file" in pull(project).notes[0]
    assert table(project, "raw")["value"].tolist() == [10, 11.5, 12]


def test_a_file_with_fewer_columns_takes_none_away(project):
    save(project, "full.csv", bars([10, 11], volume=5))
    save(project, "closes.csv", bars([10, 11]))
    assert pull(project).rows_revised == 0


def test_rows_stay_when_their_file_is_overwritten_or_deleted(project):
    save(project, "latest.csv", bars([10, 11]))
    pull(project)
    path = save(project, "latest.csv", bars([12, 13], start=2))
    assert pull(project).total_rows == 4
    path.unlink()
    assert pull(project).total_rows == 4


def test_a_file_that_leaves_the_paths_takes_only_its_own_rows(project):
    save(project, "a.csv", bars([10, 11]))
    save(project, "b.csv", bars([11, 12], start=1))
    pull(project)
    pull(project, paths=["data/b*.csv"])
    assert table(project, "raw")["value"].tolist() == [11, 12]


def test_a_broken_file_harms_nothing_and_is_not_pending_forever(project):
    save(project, "a.csv", bars([10, 11]))
    pull(project)
    save(project, "a.csv", bars([10, 77, 12]).to_csv(index=False)[:-9])
    save(project, "b.csv", bars([5], "600000.SH"))
    with pytest.raises(UserError, match=r"data/a.csv: .*half-written"):
        pull(project, strict=True)
    assert len(table(project, "raw")) == 2
    result = pull(project)
    assert (len(result.refused), result.files_read) == (1, 1)
    assert table(project, "raw")["value"].tolist() == [5, 10, 11]
    assert not has_new_data(project, "d", SETTINGS)
    save(project, "a.csv", bars([10, 11, 12]))
    assert (pull(project).refused, len(table(project, "raw"))) == ([], 4)


def test_nothing_usable_is_an_error(project):
    with pytest.raises(UserError, match="No data files were found at data"):
        pull(project)
    save(project, "a.csv", "")
    with pytest.raises(UserError, match="is empty"):
        pull(project)


def test_changed_reading_settings_replace_the_rows_they_misread(project):
    save(project, "a.csv", "date,load\n01/02/2024,1\n01/03/2024,2\n")
    pull(project, day_first=True)
    pull(project, day_first=False)
    assert table(project, "raw")["ts"].tolist() == list(pd.date_range("2024-01-02", periods=2))


def test_bad_rows_are_quarantined_until_their_file_is_corrected(project):
    save(project, "a.csv", bars([10, "oops", 12]))
    assert load(project).set_aside == {"unreadable number": 1}
    assert table(project, "quarantine")[["file", "line"]].values.tolist() == [["data/a.csv", 3]]
    save(project, "a.csv", bars([10, 11, 12]))
    assert load(project).set_aside == {}


def test_two_meters_with_one_header_do_not_overwrite_each_other(project):
    for meter in (1, 2):
        save(project, f"meter{meter}.csv", pd.DataFrame({"time": DAYS, "kw": walk(60, meter)}))
    with pytest.raises(UserError, match="series_from_file"):
        load(project)
    assert load(project, series_from_file=True).examples == ["meter1", "meter2"]


@pytest.mark.parametrize("names", [("a_qfq.csv", "a_qfq.csv"), ("a.csv", "b.csv")])
def test_a_rolling_export_whose_anchor_moved_is_spliced_by_returns(project, names):
    true = walk(40)
    save(project, names[0], bars(true[:20]))
    load(project)
    save(project, names[1], bars(true[10:30] * 0.5, start=10))
    load(project)
    save(project, names[1], bars(true[15:35] * 0.5, start=15))
    save(project, "c" + names[1], bars(true[32:] * 0.45, start=32))
    load(project)
    np.testing.assert_allclose(table(project, "clean")["value"], true * 0.45)
    assert table(project, "jumps").empty


def test_a_rolling_export_with_an_adjusted_close_is_spliced_across_a_split(project):
    true = walk(30)
    save(project, "a.csv", bars(true[:20], adj_close=true[:20] * 0.9))
    load(project)
    save(project, "a.csv", bars(true[19:] / 4, start=19, adj_close=true[19:] / 5))
    load(project)
    np.testing.assert_allclose(table(project, "clean")["value"], true / 4)


def test_adjusted_exports_that_share_no_day_join_by_the_previous_close(project):
    save(project, "a_qfq.csv", bars([20, 22], pre_close=[20, 20]))
    save(project, "b_qfq.csv", bars([12], start=2, pre_close=[11]))
    load(project)
    assert table(project, "clean")["value"].tolist() == [10, 11, 12]


def test_corrections_to_adjusted_prices_are_not_taken_for_a_new_anchor(project):
    save(project, "a_qfq.csv", bars([10, 11, 12, 13, 14, 15]))
    save(project, "b_qfq.csv", bars([13.2, 14.3], start=2))
    load(project)
    assert table(project, "clean")["value"].tolist() == [10, 11, 13.2, 14.3, 14, 15]


def test_forgetting_one_dataset_leaves_the_others(project):
    save(project, "a.csv", bars([10, 11]))
    load(project, "gone"), load(project, "kept")
    forget(Store(project.database, "gone"))
    assert load_profile(project.database, "gone") is None
    assert pull(project, "gone").rows_added == len(table(project, "clean", "kept")) == 2


def test_each_wide_file_is_used_as_the_field_that_its_name_gives(project):
    for name, cells in {"close": [20, 10], "hs300_adj_factor": [1, 2], "volume": [7, 8]}.items():
        save(project, f"{name}.csv", pd.DataFrame({"date": DAYS[:2], "600036.SH": cells}))
    assert "data/volume.csv" in pull(project).notes[0]
    load(project)
    assert table(project, "clean")["value"].tolist() == [10, 10]


def test_exports_and_reference_lists_among_the_prices_are_passed_over(project):
    save(project, "stock_basic.csv", "ts_code,name,list_date\n600036.SH,招商银行,20020409\n")
    save(project, "trade_cal.csv", "exchange,cal_date,is_open\nSSE,20230703,1\n")
    save(project, "a.csv", bars([10, 11], list_date=20020409))
    load(project)
    export_table(Store(project.database, "d"), "clean", project.root / "data/clean.csv")
    save(project, "b.csv", bars([12], start=2))
    load(project)
    assert table(project, "clean")["value"].tolist() == [10, 11, 12]


def test_factors_named_after_their_stock_may_be_older_than_its_prices(project):
    save(project, "600036_factor.csv", pd.DataFrame({"date": DAYS[:2], "factor": [1, 2]}))
    save(project, "600036.csv", bars([20, 10]))
    load(project)
    assert table(project, "clean")["value"].tolist() == [10, 10]


def test_two_stocks_that_go_by_one_name_do_not_overwrite_each_other(project):
    for copy in (1, 2):
        save(project, f"quotes ({copy}).csv", bars(walk(60, copy)).drop(columns="code"))
    with pytest.raises(UserError, match="move differently"):
        load(project)


def test_adjusted_rows_that_cannot_be_joined_to_the_stored_ones_get_a_note(project):
    save(project, "a_qfq.csv", bars([10, 11]))
    pull(project)
    save(project, "a_qfq.csv", bars([11, 12], start=1))
    assert not pull(project).notes
    save(project, "a_qfq.csv", bars([6], start=3))
    assert "share no day" in pull(project).notes[0]
