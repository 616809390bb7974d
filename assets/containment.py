"""Keeps one model's fault from stopping the others."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from cyclecast.models.errors import ClusterError, TrainingError, UserError


@contextmanager
def contained() -> Iterator[None]:
    """Whatever a model raises becomes a `TrainingError`. A lost cluster or a full disk does not."""
    try:
        yield
    except (Exception, SystemExit) as error:  # a user's own model may raise anything
        if isinstance(error, ClusterError) or getattr(error, "errno", None) == errno.ENOSPC:
            raise
        ours = isinstance(error, UserError | TrainingError)
        raise TrainingError(str(error) if ours else f"{type(error).__name__}: {error}") from error
