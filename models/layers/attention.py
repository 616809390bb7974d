"""Scaled dot-product attention, and the post-norm Transformer layer built on it."""

from torch import Tensor, nn
from torch.nn import functional

from cyclecast.models.errors import UserError
from cyclecast.models.layers.basic import Dropout, feed_forward


class Attention(nn.Module):
    """Multi-head attention with its residual connection and LayerNorm."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        if width % heads:
            valid = ", ".join(str(count) for count in range(1, width + 1) if width % count == 0)
            raise UserError(f"heads must divide width={width} ({valid}), and {heads} does not.")
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.dropout, self.norm = Dropout(dropout), nn.LayerNorm(width)

    def forward(
        self, x: Tensor, source: Tensor, visible: Tensor | None = None, causal: bool = False
    ) -> Tensor:
        """`x` [B, n, d] reads `source` [B, m, d], or only its `visible` [B, m] tokens."""
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(x), self.key(source), self.value(source))
        )
        read = functional.scaled_dot_product_attention(
            query,
            key,
            value,
            attn_mask=None if visible is None else visible[:, None, None],
            dropout_p=self.dropout.rate if self.training else 0.0,
            is_causal=causal,
        )
        return self.norm(x + self.dropout(self.out(read.transpose(1, 2).flatten(2))))


class AttentionLayer(nn.Module):
    """Attention, then a feed-forward block."""

    def __init__(self, width: int, hidden: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.attention = Attention(width, heads, dropout)
        self.feed_forward, self.norm = feed_forward(width, hidden, dropout), nn.LayerNorm(width)

    def forward(self, x: Tensor, source: Tensor, visible: Tensor | None = None) -> Tensor:
        x = self.attention(x, source, visible)
        return self.norm(x + self.feed_forward(x))
