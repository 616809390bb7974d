import sys

import pandas as pd
import pytest
from panels import load_panel, trained

from cyclecast.models.errors import UserError
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.registry import find_model


def test_without_the_extra_it_is_refused_with_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)
    with pytest.raises(UserError, match=r"cyclecast\[chronos\]"):
        find_model("chronos", "series")


@pytest.mark.slow
def test_it_forecasts_untrained_and_its_weights_stay_out_of_a_version(tmp_path):
    pytest.importorskip("chronos")
    panel = load_panel(rows=400, channels=2, noise=0.1)
    forecaster, inputs, split = trained(panel, "chronos", lookback=96, horizon=12)
    assert forecaster.score(inputs, split.test)["skill"] > 0.8
    forecaster.save(tmp_path / "version")
    assert sum(file.stat().st_size for file in (tmp_path / "version").iterdir()) < 20_000
    loaded = Forecaster.load(tmp_path / "version")
    pd.testing.assert_frame_equal(loaded.predict(panel), forecaster.predict(panel))
    with pytest.raises(UserError, match="could not be loaded"):
        Forecaster.build("chronos", forecaster.design, settings={"name": str(tmp_path)})
