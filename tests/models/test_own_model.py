import re
from pathlib import Path

import pytest
from panels import load_panel, trained

from cyclecast.models.errors import UserError
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.registry import find_model
from cyclecast.models.simulate import Market

PAGE = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"## Adding your own.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture
def own_file(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(EXAMPLE, encoding="utf-8")
    return path


@pytest.mark.parametrize("kind", ["prices", "series"])
def test_the_example_in_the_docs_learns_and_outlives_its_file(kind, own_file, tmp_path):
    panel = Market(sessions=900, signal=0.3).panel() if kind == "prices" else load_panel()
    settings = {"hidden": 16, "steps": 150}
    forecaster, inputs, split = trained(panel, str(own_file), settings, lookback=24, horizon=3)
    assert (forecaster.name, forecaster.model.head().in_features) == ("mine", 16)
    scores = forecaster.score(inputs, split.test)
    assert scores["rank_ic"] > 0.1 if kind == "prices" else scores["skill"] > 0.4
    forecaster.save(tmp_path / "saved")
    own_file.unlink()
    assert Forecaster.load(tmp_path / "saved").predict(panel).equals(forecaster.predict(panel))


def test_an_edited_file_does_not_change_a_model_saved_before(own_file, tmp_path):
    panel = load_panel(rows=300)
    first, _, _ = trained(panel, str(own_file), {"steps": 2})
    own_file.write_text(EXAMPLE.replace("nn.GELU", "nn.Tanh"), encoding="utf-8")
    second, _, _ = trained(panel, str(own_file), {"steps": 2})
    first.save(tmp_path / "saved")
    assert not second.predict(panel).equals(first.predict(panel))
    assert Forecaster.load(tmp_path / "saved").predict(panel).equals(first.predict(panel))


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("absent.py", None, "does not exist"),
        ("ridge.py", EXAMPLE, "already called ridge"),
        ("empty.py", "", "one subclass of Model; it has 0"),
        ("two.py", EXAMPLE + "class Other(Model): ...", "one subclass of Model; it has 2"),
        ("broken.py", "import no_such_package", "could not be imported.*no_such_package"),
    ],
    ids=lambda text: text if text and text.endswith(".py") else "",
)
def test_a_file_that_is_no_model_is_refused_with_the_cause(name, source, cause, tmp_path):
    if source is not None:
        (tmp_path / name).write_text(source, encoding="utf-8")
    with pytest.raises(UserError, match=cause):
        find_model(str(tmp_path / name), "series")
