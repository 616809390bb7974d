"""The published SEMixer step by step, on a `semixer_mpmc`'s weights.

The tests compare the model's outputs and gradients with these, and `networks.py` its speed.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


def literal_chain(model: nn.Module, past: Tensor) -> Tensor:
    """[B, C, L] to [B, C, H]."""
    settings = model.settings

    def drop(x: Tensor) -> Tensor:
        return functional.dropout(x, settings.dropout, model.training)

    def mlp(first: nn.Module, second: nn.Module, x: Tensor) -> Tensor:
        return drop(second(drop(first(x).relu())))

    def block(layers: nn.Module, x: Tensor) -> Tensor:
        """Every token of [B, C, n, d], with the n × n links written out."""
        shape = x.shape[-2], x.shape[-2]
        links = (torch.rand(shape) < 0.15).float() if model.training else torch.full(shape, 0.15)
        mixed = x + mlp(layers.tokens_in, layers.tokens_out, (links @ x).mT).mT
        return mixed + mlp(layers.features[0], layers.features[3], mixed) + x

    mean = past.mean(dim=-1, keepdim=True)
    std = (past.var(dim=-1, correction=0, keepdim=True) + 1e-5).sqrt()
    window, chain = (past - mean) / std, []
    for factor, embedding, layers in zip((1, 2, 4, 8), model.embeddings, model.blocks, strict=True):
        length, stride = factor * settings.patch_length, factor * settings.stride
        padded = torch.cat([window, *[window[..., -1:]] * stride], dim=-1)
        patches = padded.unfold(-1, length, stride)
        tokens = drop(embedding.linear(patches) + embedding.position[:, 0])
        joined = torch.cat([*chain[-1:], tokens], dim=-2)
        chain.append(block(layers, joined)[..., -tokens.shape[-2] :, :])
    pooled = model.readout.pool(torch.cat(chain, dim=-2).mT).mT
    return model.readout.project(pooled.flatten(-2)) * std + mean
