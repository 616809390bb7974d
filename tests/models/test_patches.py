import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclecast.models.errors import UserError
from cyclecast.models.features.patches import patch_geometry


@pytest.mark.parametrize(
    ("lengths", "counts", "first"),
    [([6, 24, 96], [239, 59, 14], 0), ([6, 24, 96, 384], [255, 63, 15, 3], -48)],
)
def test_the_reference_window_has_the_designed_patches(lengths, counts, first):
    geometry = patch_geometry(720, lengths)
    assert geometry.groupby("scale").size().tolist() == counts
    assert geometry.iloc[1].to_dict() == {
        "scale": 0,
        "patch_length": 6,
        "patch": 1,
        "first": first + 3,
        "last": first + 8,
        "anchor": first + 5.5,
    }


@given(st.integers(1, 4), st.lists(st.integers(2, 4), max_size=3), st.integers(0, 200))
def test_every_scale_covers_the_window_and_ends_on_its_last_row(half, ratios, spare):
    lengths = np.cumprod([2 * half, *ratios]).tolist()
    lookback = lengths[-1] + spare
    geometry = patch_geometry(lookback, lengths)
    start = geometry["first"].min()
    assert -lengths[-1] // 2 < start <= 0
    for length, scale in geometry.groupby("patch_length"):
        assert (scale["first"].iloc[0], scale["last"].iloc[-1]) == (start, lookback - 1)
        assert (np.diff(scale["first"]) == length // 2).all()


@pytest.mark.parametrize("lengths", [[], [0], [5, 10], [6, 20], [6, 6], [24, 6], [6, -6]])
def test_lengths_that_do_not_nest_are_refused(lengths):
    with pytest.raises(UserError, match="do not nest"):
        patch_geometry(96, lengths)


def test_a_look_back_shorter_than_a_patch_is_refused_with_the_valid_range():
    with pytest.raises(UserError, match=r"at least 96.*from 2 to 95"):
        patch_geometry(95, [6, 24, 96])
