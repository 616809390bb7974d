import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from cyclecast.models.features.patches import patch_geometry
from cyclecast.models.layers.anchors import (
    AnchorSampler,
    NeighbourAttention,
    anchor_values,
)

DESIGN = {6: (3, 1.25), 12: (4, 1.75), 24: (5, 2.0), 96: (7, 3.5), 384: (9, 9.5)}  # p: (K, D)


def as_matrix(edges):
    """One window's edges [N, W] as an N × N matrix."""
    count, slots = edges.shape
    matrix = torch.zeros(count, count, dtype=torch.bool)
    for anchor, slot in edges.nonzero().tolist():
        partner = anchor + slot - slots // 2
        assert 0 <= partner < count
        matrix[anchor, partner] = True
    return matrix


def literal_edges(values, length, priority):
    count, radius = DESIGN[length]
    reach, times = priority.shape[1] // 2, np.arange(len(values)) * length / 2
    matrix = torch.eye(len(values), dtype=torch.bool)
    for i in range(len(values)):
        candidates = [
            j
            for j in range(len(values))
            if j != i
            and abs(times[i] - times[j]) <= radius * length
            and abs(values[i] - values[j]) <= 0.8
        ]
        ranked = sorted((-priority[i, j - i + reach], j) for j in candidates)
        for _, j in ranked[:count]:
            matrix[i, j] = matrix[j, i] = True
    return matrix


@given(st.sampled_from(list(DESIGN)), st.integers(1, 45), st.integers(0, 99), st.floats(0, 2))
def test_sampling_agrees_with_a_literal_search_of_all_pairs(length, anchors, seed, spread):
    sampler = AnchorSampler(anchors, length, 0.8, seed).eval()
    values = torch.tensor(np.random.default_rng(seed).normal(0, 1, (2, anchors)) * spread)
    for edges, window in zip(sampler(values), values.numpy(), strict=True):
        assert torch.equal(
            as_matrix(edges), literal_edges(window, length, sampler.priority.numpy())
        )


@pytest.mark.parametrize("length", [2, 6, 24])
def test_an_anchor_is_the_window_interpolated_at_the_middle_of_its_patch(length):
    window = np.random.default_rng(0).normal(size=48)
    expected = np.interp(patch_geometry(48, [length])["anchor"], np.arange(48), window)
    assert_close(anchor_values(torch.tensor(window)[None], length)[0], torch.tensor(expected))


def test_training_redraws_the_edges_and_evaluation_keeps_one_draw():
    sampler, flat = AnchorSampler(40, 24, 0.8, seed=1), torch.zeros(1, 40)
    stored = sampler.eval()(flat)
    assert not torch.equal(sampler.train()(flat), sampler(flat))
    assert torch.equal(sampler.eval()(flat), stored)


def test_sampling_has_a_seed_of_its_own():
    def edges(global_seed, sampling_seed):
        before = torch.manual_seed(global_seed).get_state()
        drawn = AnchorSampler(40, 24, 0.8, sampling_seed)(torch.zeros(1, 40))
        assert torch.equal(torch.get_rng_state(), before)
        return drawn

    assert torch.equal(edges(0, 7), edges(1, 7))
    assert not torch.equal(edges(0, 7), edges(0, 8))


@pytest.mark.parametrize(("anchors", "length"), [(1, 96), (4, 96), (30, 6), (30, 96)])
def test_attention_equals_pytorchs_with_the_edges_as_its_mask(anchors, length):
    torch.manual_seed(0)
    ours, dense = NeighbourAttention(8, 2), nn.MultiheadAttention(8, 2)
    dense.in_proj_weight, dense.in_proj_bias = ours.project.weight, ours.project.bias
    dense.out_proj = ours.output
    tokens = torch.randn(3, anchors, 8)
    edges = AnchorSampler(anchors, length, 0.8, 0)(torch.randn(3, anchors))
    for output, x, links in zip(ours(tokens, edges), tokens, edges, strict=True):
        assert_close(output, dense(x, x, x, attn_mask=~as_matrix(links))[0])
