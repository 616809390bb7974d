"""Settings for the processes that are cyclecast's own. A user's program is left as it is."""

import atexit
import gc


def spare_the_collector() -> None:
    """Walking the libraries' objects, as they load and again at exit, takes two seconds."""
    gc.set_threshold(*gc.get_threshold()[:2], 300)
    atexit.register(gc.freeze)
