import sys

import pytest
from markets import Desk

from cyclecast.assets import plots
from cyclecast.assets.progress import logger
from cyclecast.cli import main


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    """A project after its first run. Read it, but change only `desk`, a copy."""
    desk = Desk(tmp_path_factory.mktemp("first")).start()
    desk.call("run")
    return desk


@pytest.fixture(autouse=True)
def _no_rendering(first_run, monkeypatch):
    """Plots are a third of a small run. They are still built, and `first_run` renders its own."""
    for kind in ("png", "svg"):
        monkeypatch.setattr(plots, kind, lambda figure: b"")


@pytest.fixture
def desk(first_run, tmp_path):
    return first_run.copy_to(tmp_path)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in the test's folder, and gives its exit code and its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logger, "handlers", [])  # the command's own would outlive its stream

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["cyclecast", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return invoke
