"""What people read is on the dataset's clock, though its tables are in UTC."""

import pandas as pd
import pytest
from panels import load_panel

from cyclecast import api

ZONE = "Asia/Tokyo"
SHAPE = {"lookback": 48, "horizon": 4, "timezone": ZONE}


@pytest.fixture
def wide():
    """It ends at 05:00, which is the day before in UTC, and has a spike."""
    panel = load_panel(rows=500)
    times = pd.date_range(end="2024-02-01 05:00", periods=500, freq="h", name="ts")
    frame = pd.DataFrame(panel.values, times, panel.series)
    frame.loc["2024-01-25 03:00", "meter0"] = 1e9
    return frame


def test_commands_events_and_explanations(cli, tmp_path, wide):
    wide.to_csv("load.csv")
    brief = {"models": "semixer", "model.semixer.steps": 3, "folds": 0}
    profile = api.add("load", "load.csv", settings=SHAPE | brief)
    assert dict(profile.describe())["Dates"].endswith(f"to 2024-02-01 05:00 ({ZONE})")
    api.run("load")
    assert "meter0 at 2024-01-25 03:00" in " ".join(api.table("load", "events").detail)
    assert api.models("load").decision[0].startswith("promoted on 2024-02-01")
    for command in ("models", "trials"):
        assert "2024-02-01 05:00 JST" in cli(command, "load")[1]

    origin = pd.Timestamp("2024-01-26 09:00")
    explained = api.explain("load", "semixer", series="meter0", origin="2024-01-26 09:00")
    rows = explained.tables["semixer_anomalies"].set_index("ts")
    assert explained.origin == rows.index[-1] == origin
    assert rows.value.iloc[-1] == pytest.approx(wide.meter0[origin])
    page = explained.save(tmp_path / "explained").read_text(encoding="utf-8")
    assert "The forecast from 2024-01-26 09:00" in page and f"those of {ZONE}" in page
    assert api.explain("load", "semixer", origin="2024-01-26T00:00Z").origin == origin


def test_a_notebook(wide):
    with pytest.warns(UserWarning, match="meter0 at 2024-01-25 03:00"):
        model = api.fit(wide, "naive", settings=SHAPE)
    assert repr(model).endswith("through 2024-02-01 05:00 JST>")
