"""Constrained random attention: each patch attends to a few that are near in time and in value.

Anchors are evenly spaced, so those near in time form a band. Everything here is stored by slot in
that band: slot w of anchor i is anchor i + w - reach. No N × N array is ever made.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

TIME_RADIUS = {6: 1.25, 24: 2.0, 96: 3.5}  # D, in patch lengths


def neighbour_count(patch_length: int) -> int:
    """K, the neighbours that an anchor chooses."""
    return min(max(math.ceil(math.log2(patch_length)), 3), 10)


def band_reach(patch_length: int) -> int:
    """The anchors on each side that are within D patch lengths; they lie half a length apart."""
    return int(2 * TIME_RADIUS.get(patch_length, 1.5 + patch_length / 48))


def anchor_values(padded: Tensor, patch_length: int) -> Tensor:
    """[B, N]: the window at each patch's middle, which falls halfway between two rows."""
    half = patch_length // 2
    return (padded[:, half - 1 : -half : half] + padded[:, half::half]) / 2


class AnchorSampler(nn.Module):
    """Chooses the edges of one scale. Its draws leave the global generator alone."""

    partner: Tensor  # [N, W] the anchor in each slot, clamped to the window
    inside: Tensor  # [N, W] bool: the slot needed no clamping
    priority: Tensor  # [N, W] the one draw that evaluation uses
    draws: Tensor  # made in training so far; saved, so that a loaded model trains on alike

    def __init__(self, anchors: int, patch_length: int, tolerance: float, seed: int) -> None:
        super().__init__()
        self.count, self.tolerance = neighbour_count(patch_length), tolerance
        self.reach = min(band_reach(patch_length), anchors - 1)
        self.seed = seed
        partner = torch.arange(anchors)[:, None] + torch.arange(-self.reach, self.reach + 1)
        self.register_buffer("partner", partner.clamp(0, anchors - 1), persistent=False)
        self.register_buffer("inside", partner == self.partner, persistent=False)
        self.register_buffer("draws", torch.tensor(0))
        self.register_buffer("priority", self._draw())

    def forward(self, values: Tensor) -> Tensor:
        """Anchor values [B, N] to edges [B, N, W], symmetric and with self-loops."""
        slots = torch.arange(2 * self.reach + 1, device=values.device)
        own = slots == self.reach
        close = (values[:, self.partner] - values[..., None]).abs() <= self.tolerance
        eligible = close & self.inside & ~own
        priority = self._draw() if self.training else self.priority
        outranks = priority[:, :, None] > priority[:, None, :]
        ahead = torch.einsum("bnv,nvw->bnw", eligible.float(), outranks.float())
        chosen = eligible & (ahead < self.count)
        chosen_by = chosen[:, self.partner, slots.flip(0)] & self.inside
        return chosen | chosen_by | own

    def _draw(self) -> Tensor:
        generator = torch.Generator().manual_seed(self.seed + int(self.draws))
        self.draws += 1
        return torch.rand(self.partner.shape, generator=generator).to(self.partner.device)


class NeighbourAttention(nn.Module):
    """Multi-head attention along the edges alone."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(self, tokens: Tensor, edges: Tensor) -> Tensor:
        """Tokens [B, N, d] and edges [B, N, W] to [B, N, d]."""
        rows, edges = tokens.flatten(0, 1), edges.flatten(0, 1)
        count, slots = edges.shape
        # All B·N tokens lie end to end on the last axis, so a slot is one long contiguous shift.
        # A shift runs into the next window, but no edge does.
        parts = torch.addmm(self.project.bias[:, None], self.project.weight, rows.T)
        query, key, value = parts.view(3, self.heads, -1, count)  # each [h, d/h, B·N]
        key, value = (functional.pad(part, (slots // 2, slots // 2)) for part in (key, value))
        scores = torch.stack([(query * key[..., w : w + count]).sum(1) for w in range(slots)])
        barred = torch.where(edges.T.contiguous(), 0.0, -math.inf)[:, None]
        weights = (barred + scores / math.sqrt(query.shape[1])).softmax(0)  # [W, h, B·N]
        terms = [weight[:, None] * value[..., w : w + count] for w, weight in enumerate(weights)]
        return self.output(sum(terms[1:], terms[0]).flatten(0, 1).T).view_as(tokens)
