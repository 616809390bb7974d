import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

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


class Webhook(HTTPServer):
    """Keeps the bodies that it is sent, unless it is `down`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url, self.bodies, self.down = f"http://127.0.0.1:{self.server_port}/hook", [], False

    @property
    def kinds(self):
        return [body["kind"] for body in self.bodies]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not self.server.down:
                self.server.bodies.append(body)
            self.send_response(503 if self.server.down else 204)
            self.end_headers()

        def log_message(self, *_):
            pass


@pytest.fixture
def webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
