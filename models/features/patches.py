"""Where the patches of a window lie: nested scales, each overlapping its neighbours by half."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from cyclecast.models.errors import UserError


def left_padding(lookback: int, patch_lengths: Sequence[int]) -> int:
    """Copies of the first value to put before a window, so that every scale ends on its last."""
    _require_nested(lookback, patch_lengths)
    return -lookback % (patch_lengths[-1] // 2)


def patch_geometry(lookback: int, patch_lengths: Sequence[int]) -> pd.DataFrame:
    """One row a patch, finest scale first. Positions count from the window's oldest row.

    They are negative in the padding. `anchor` is the time at the middle of the patch.
    """
    start = -left_padding(lookback, patch_lengths)
    scales = []
    for scale, length in enumerate(patch_lengths):
        first = np.arange(start, lookback - length + 1, length // 2)
        columns = {
            "scale": scale,
            "patch_length": length,
            "patch": np.arange(len(first)),
            "first": first,
            "last": first + length - 1,
            "anchor": first + (length - 1) / 2,
        }
        scales.append(pd.DataFrame(columns))
    return pd.concat(scales, ignore_index=True)


def _require_nested(lookback: int, patch_lengths: Sequence[int]) -> None:
    lengths = list(patch_lengths)
    even = lengths and lengths[0] >= 2 and lengths[0] % 2 == 0
    if not even or any(coarse <= fine or coarse % fine for fine, coarse in pairwise(lengths)):
        raise UserError(
            f"patch_lengths={lengths} do not nest. Start with an even length of 2 or more, and "
            "make each next one a larger multiple of it, as in [6, 24, 96]."
        )
    if lengths[-1] > lookback:
        raise UserError(
            f"patch_lengths={lengths} need a `lookback` of at least {lengths[-1]}, and it is "
            f"{lookback}. Raise it, or use lengths from 2 to {lookback}."
        )
