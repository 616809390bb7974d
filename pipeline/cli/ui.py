"""Runs the Dagster and MLflow user interfaces side by side."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from cyclecast.assets.listing import Listing
from cyclecast.assets.project import Project
from cyclecast.assets.storage import mlflow_store
from cyclecast.assets.storage.tracking import UI_PORT
from cyclecast.automation.launch import dagster_home
from cyclecast.models.errors import UserError

LOOPBACK = "127.0.0.1"
STOP_SECONDS = 30


def serve_both(project: Project, dagster_port: int, mlflow_port: int) -> None:
    """Until Ctrl-C, a SIGTERM, or the end of either."""
    Listing(project)  # with no dataset to fall back on, a broken cyclecast.toml is heard of now
    commands = {"Dagster": _dagster(dagster_port)}
    addresses = {"Dagster": f"http://{LOOPBACK}:{dagster_port}", "MLflow": "at MLFLOW_TRACKING_URI"}
    store = project.tracking_uri
    if store is None:
        mlflow_store.open_embedded(project.home)
    if not (store or "").startswith(("http://", "https://")):
        commands["MLflow"] = _mlflow(store or mlflow_store.embedded_uri(project.home), mlflow_port)
        addresses["MLflow"] = f"http://{LOOPBACK}:{mlflow_port}"
    environment = (
        os.environ
        | mlflow_store.QUIET
        | {
            "PYTHONWARNINGS": "ignore",  # their notices of deprecation are not for our users
            "PYTHONIOENCODING": f"{sys.stdout.encoding}:backslashreplace",  # they share our console
            UI_PORT: str(mlflow_port),
            "DAGSTER_HOME": str(dagster_home(project)),
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves 14 processes and 2.5 GB
        }
    )
    # Started in the background, a process inherits an ignored SIGINT, and so would ours.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    servers = {
        name: subprocess.Popen(command, cwd=project.root, env=environment, start_new_session=True)
        for name, command in commands.items()
    }
    try:
        for name, address in addresses.items():
            print(f"{name:8}{address}", flush=True)
        print("They take a few seconds to start. Ctrl-C stops both.", flush=True)
        while all(server.poll() is None for server in servers.values()):
            time.sleep(0.5)
        ended = next(name for name, server in servers.items() if server.poll() is not None)
        raise UserError(f"{ended} stopped by itself; its messages are above.")
    except KeyboardInterrupt:
        pass
    finally:
        _stop(list(servers.values()))


def _dagster(port: int) -> list[str]:
    options = ["--module-name", "cyclecast.definitions", "--log-level", "warning"]
    return [sys.executable, "-m", "dagster", "dev", *options, *_listen(port, "--port")]


def _mlflow(store: str, port: int) -> list[str]:
    options = [
        "--backend-store-uri",
        store,
        "--workers",
        "1",
        "--uvicorn-opts",
        "--log-level warning",
    ]
    return [sys.executable, "-m", "mlflow", "server", *options, *_listen(port, "--mlflow-port")]


def _listen(port: int, option: str) -> list[str]:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        raise UserError(f"Port {port} is in use. Choose another with {option}.") from None
    return ["--host", LOOPBACK, "--port", str(port)]


def _stop(servers: list[subprocess.Popen]) -> None:
    """Ask politely, so that Dagster fails its running runs properly, then end what is left."""
    family: list[psutil.Process] = []
    for server in servers:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(server.pid)
            family += [process, *process.children(recursive=True)]
            if os.name == "posix":
                os.killpg(server.pid, signal.SIGINT)
    with suppress(KeyboardInterrupt):  # a second Ctrl-C does not wait
        psutil.wait_procs(family, timeout=STOP_SECONDS)
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
