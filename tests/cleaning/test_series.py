"""Regular series: the grid, gaps, time zones and covariates."""

import numpy as np
import pandas as pd
import pytest
from ingestion.helpers import load, save

from cyclecast.assets.cleaning.timing import infer_timing
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.storage.cleaned import load_panel
from cyclecast.models.errors import UserError

HOURS = pd.date_range("2024-03-01", periods=48, freq="h", unit="us")


def series(times, **columns):
    return pd.DataFrame({"time": times, "load": np.arange(len(times)), **columns})


def timing(times):
    rows = pd.DataFrame({"ts": times, "utc_offset": np.nan, "moved": True})
    found = infer_timing(rows, "series", ["load"], SourceSettings())
    return found.timeline.frequency, list(found.place(rows["ts"], rows["utc_offset"]))


@pytest.mark.parametrize("frequency", ["10s", "15min", "h", "D", "B", "7D", "MS", "ME", "QE", "YS"])
def test_the_frequency_is_inferred_despite_gaps(frequency):
    times = pd.date_range("1980-01-01 00:00", periods=40, freq=frequency, unit="us").delete(
        [3, 4, 9]
    )
    assert timing(times) == (frequency, list(times))


def test_a_wobbling_clock_still_finds_its_grid():
    wobble = pd.to_timedelta(np.random.default_rng(0).integers(-20, 20, 48), unit="s")
    assert timing(HOURS + wobble) == ("h", list(HOURS))


def test_gaps_codes_and_conflicts_are_masked_and_never_filled(project):
    rows = series(HOURS[:8]).replace({3: -9999}).drop(1)
    save(project, "a.csv", pd.concat([rows, rows.loc[[4]], rows.loc[[5]].assign(load=50)]))
    profile = load(project)
    expected = [0, np.nan, 2, np.nan, 4, np.nan, 6, 7]
    np.testing.assert_array_equal(load_panel(project.database, "d").values[:, 0], expected)
    assert (profile.gaps, sum(profile.set_aside.values())) == (3, 4)


@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
@pytest.mark.parametrize("with_offsets", [True, False])
def test_days_of_23_and_25_hours_keep_every_hour(project, day, with_offsets):
    times = pd.date_range(day, periods=72, freq="h", tz="Europe/Berlin")
    save(project, "a.csv", series(times if with_offsets else times.tz_localize(None)))
    profile = load(project, timezone=None if with_offsets else "Europe/Berlin")
    assert profile.timeline.timezone == "Europe/Berlin"
    assert load_panel(project.database, "d").values[:, 0].tolist() == list(range(72))


def test_covariates_are_kept_apart_and_known_ones_run_past_the_end(project):
    rows = series(HOURS, wind=1.0, temp=np.arange(48.0), noise=0.0)
    rows.loc[30:, ["load", "wind"]] = np.nan
    save(project, "a.csv", rows)
    save(project, "holidays.csv", "date,holiday\n2024-03-02,Founders' Day\n")
    load(project, targets=["load"], past_covariates=["wind"], known_covariates=["temp", "holiday"])
    panel = load_panel(project.database, "d")
    assert (panel.series, list(panel.past), len(panel.times)) == (("load",), ["wind"], 30)
    assert panel.known.index.equals(HOURS)
    assert panel.known["holiday"].tolist() == [0] * 24 + [1] * 24
    with pytest.raises(UserError, match="'lod', which is no series"):
        load(project, targets=["lod"], known_covariates=["holiday"])


def test_a_grid_that_would_be_nearly_empty_is_refused_before_it_is_built(project):
    save(project, "a.csv", series(pd.date_range("2024-01-01", periods=50, freq="s")))
    save(project, "b.csv", series(pd.date_range("1970-01-01", periods=50, freq="s")))
    with pytest.raises(UserError, match="longest gap is from 1970"):
        load(project)
    assert load(project, start="2020-01-01").rows == 50


@pytest.mark.parametrize("step", ["1h", "15min"])
@pytest.mark.parametrize("day", ["2024-03-09", "2024-11-02"])
def test_rows_stamped_with_their_end_are_all_kept_when_clocks_change(project, day, step):
    starts = pd.date_range(day, periods=200, freq=step, tz="America/New_York").tz_localize(None)
    save(project, "a.csv", series(starts + pd.Timedelta(step)))
    load(project, timezone="America/New_York")
    assert load_panel(project.database, "d").values[:, 0].tolist() == list(range(200))


def test_an_hour_that_comes_twice_suggests_a_timezone(project):
    times = pd.date_range("2024-10-26", periods=72, freq="h", tz="Europe/Berlin")
    save(project, "a.csv", series(times.tz_localize(None)))
    assert "Set timezone" in load(project).warnings[0]
