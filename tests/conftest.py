import os
from pathlib import Path

import pytest
from hypothesis import settings

from cyclecast.assets.project import Project
from cyclecast.assets.storage.mlflow_store import quieten
from cyclecast.startup import spare_the_collector

os.environ["CYCLECAST_PRETRAINED"] = "false"  # the tests of Chronos-2 ask for it themselves
os.environ.setdefault("OMP_NUM_THREADS", "1")  # test workers share the cores
quieten()  # before a test imports MLflow itself
spare_the_collector()
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The slow files start first, so that the workers end together."""
    items.sort(
        key=lambda item: (item.path.stem != "test_sensor", item.path.parent.name != "pipeline")
    )


@pytest.fixture(autouse=True, scope="session")
def _own_state():
    """No test may reach the developer's own store or tracking server."""
    for name in ("CYCLECAST_HOME", "DAGSTER_HOME", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)


@pytest.fixture
def project(tmp_path):
    return Project.at(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("CYCLECAST_TEST_DATA")
    if not folder:
        pytest.skip("CYCLECAST_TEST_DATA does not name the folder of real data")
    return Path(folder).resolve()


@pytest.fixture(params=["sqlite", "postgres"])
def server(request, tmp_path, monkeypatch):
    """The user's own database, empty."""
    from databases import empty_database

    with empty_database(request.param, tmp_path, monkeypatch) as database:
        yield database
