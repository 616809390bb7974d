"""Tells a webhook of the events that need a person."""

import logging

from cyclecast.assets.progress import logger
from cyclecast.assets.storage.store import Event

NEEDS_ATTENTION = ("failed", "drift", "data_fault", "stale", "outdated", "rolled_back")


def post(url: str, dataset: str, event: Event) -> bool:
    """Whether it arrived. A webhook that is down never fails a run."""
    import httpx

    logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs URLs, and this one is a secret
    body = {"dataset": dataset, **vars(event), "ts": event.ts.isoformat()}
    try:
        httpx.post(url, json=body, timeout=10).raise_for_status()
    except httpx.HTTPError as error:
        logger.warning("The webhook failed, and will be tried again: %s", type(error).__name__)
        return False
    return True
