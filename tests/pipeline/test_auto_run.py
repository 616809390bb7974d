import numpy as np
import pytest
from panels import as_rows, load_panel

from cyclecast import api
from cyclecast.assets.config import DatasetSettings
from cyclecast.assets.training.candidates import model_references
from cyclecast.models.targets.prices import target as prices


@pytest.mark.long
def test_auto_becomes_the_champion_of_a_run_and_is_refitted_at_night(tmp_path):
    rows = as_rows(load_panel(rows=560, channels=2))
    wide = rows.pivot(index="ts", columns="series_id", values="value")
    # A level that wanders, so that no one member suits it.
    wide *= 1 + np.random.default_rng(0).normal(0, 0.03, wide.shape).cumsum(axis=0) / 2
    wide[:500].to_csv(tmp_path / "load.csv")
    settings = {"models": "auto", "model.auto.steps": 40, "lookback": 48, "horizon": 4}
    api.add("load", tmp_path / "load.csv", settings=settings, folder=tmp_path)
    api.run("load", folder=tmp_path)
    champion = api.load("load", folder=tmp_path)
    assert champion.name == "auto"
    issued = api.forecast("load", folder=tmp_path).sort_values(["series_id", "step"])
    again = champion.predict(api.table("load", "clean", folder=tmp_path))
    np.testing.assert_allclose(issued.forecast, again.forecast, rtol=1e-5)

    wide.to_csv(tmp_path / "load.csv")
    api.night("load", folder=tmp_path)
    assert len(api.models("load", folder=tmp_path).query("model == 'auto' & trigger == 'nightly'"))


def test_a_wide_market_leaves_the_networks_out_unless_they_are_listed(desk, monkeypatch):
    def candidates(**settings):
        dataset = desk.dataset
        dataset.settings = DatasetSettings(paths=["rows"], **settings)
        return model_references(dataset)

    assert "semixer" in candidates()
    monkeypatch.setattr(prices, "WIDE_MARKET", desk.dataset.rows.profile.series_count - 1)
    assert candidates() == ["naive", "ridge", "auto", "lightgbm"]
    assert candidates(models=["semixer"]) == ["naive", "ridge", "semixer"]
