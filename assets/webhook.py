"""Tells a webhook of the events that need a person."""

import logging

from pydantic import HttpUrl

from cyclecast.assets.storage.store import Event

NEEDS_ATTENTION = ("failed", "drift", "data_fault", "stale", "outdated", "rolled_back")


def notify(url: HttpUrl | None, dataset: str, event: Event) -> None:
    """A webhook that is down never fails a run: the event is already stored."""
    if url is None or event.kind not in NEEDS_ATTENTION:
        return
    import httpx

    logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs URLs, and this one is a secret
    body = {
        "dataset": dataset,
        "ts": event.ts.isoformat(),
        "kind": event.kind,
        "detail": event.detail,
        "version": event.version,
    }
    try:
        httpx.post(str(url), json=body, timeout=10).raise_for_status()
    except httpx.HTTPError as error:
        logging.getLogger("cyclecast").warning("The webhook failed: %s", type(error).__name__)
