"""`cyclecast serve`: where it listens."""

import socket

import uvicorn

from cyclecast.assets.listing import Listing
from cyclecast.assets.progress import logger
from cyclecast.assets.project import Project
from cyclecast.models.errors import UserError
from cyclecast.serving.gate import is_loopback

SHORTEST_TOKEN = 16


def serve(project: Project, host: str, port: int, token: str | None, cache_seconds: float) -> None:
    if not token and not is_loopback(host):
        raise UserError(
            f"To listen on {host}, set CYCLECAST_TOKEN to a secret for clients to send."
        )
    if token and len(token) < SHORTEST_TOKEN:
        raise UserError(f"The token needs at least {SHORTEST_TOKEN} characters.")
    Listing(project)  # with no dataset to fall back on, a broken cyclecast.toml is heard of now
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}:{port}: {error.strerror}. See --port.") from None
    with listener:
        from cyclecast.serving.app import create_app

        app = create_app(project, token, cache_seconds)
        shown = f"[{host}]" if ":" in host else host
        logger.info(f"The OpenAPI page is at http://{shown}:{port}/docs")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
