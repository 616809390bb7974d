"""`semixer`: whom its anchors read, which history moves it, and what its gate does."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from cyclecast.models.explanations.anchor_graph import anchor_rows, anchor_times, check_graph
from cyclecast.models.explanations.window import Tables, Window

STRETCHES = 12


def explain(window: Window, threshold: float | None = None) -> Tables:
    forecast = window.forecast()
    gate = {
        "ts": window.future,
        "forecast": forecast,
        "short_scale": window.forecast(partial(_forced_gate, logit=-torch.inf)),
        "long_scale": window.forecast(partial(_forced_gate, logit=torch.inf)),
    }
    return {
        "neighbours": neighbours(window),
        **check_graph(window, threshold),
        "influence": _influence(window, forecast),
        "gate": pd.DataFrame(gate),
    }


@torch.no_grad()
def neighbours(window: Window) -> pd.DataFrame:
    """One row an edge, in both directions. Levels are in the window's standard deviations."""
    model: Any = window.forecaster.model
    trace, parts = model.trace(window.batch.past[0]), []
    for scale, levels, edges in zip(model.scales, trace.anchors, trace.edges, strict=True):
        anchor, slot = edges[0].numpy().nonzero()
        partner, times = anchor + slot - edges.shape[-1] // 2, anchor_times(window, scale.length)
        columns: dict[str, Any] = {"patch_length": scale.length}
        for name, at in (("anchor", anchor), ("neighbour", partner)):
            columns |= {name: at, f"{name}_ts": times[at], f"{name}_level": levels[0].numpy()[at]}
        parts.append(pd.DataFrame(columns)[anchor != partner])
    return pd.concat(parts, ignore_index=True)


def _influence(window: Window, forecast: np.ndarray) -> pd.DataFrame:
    """How far the forecast moves, on average over its steps, without each stretch's anchors."""
    rows, length = [], len(window.rows)
    for stretch in np.array_split(np.arange(length), min(STRETCHES, length)):
        change = window.forecast(partial(_masked, stretch=stretch, length=length)) - forecast
        first, last = window.times[stretch[[0, -1]]]
        rows.append((first, last, np.abs(change).mean(), change.mean()))
    return pd.DataFrame(rows, columns=["first", "last", "influence", "shift"])


def _masked(model: Any, stretch: np.ndarray, length: int) -> Iterator[tuple]:
    """A masked anchor's token keeps only its position, and it loses every edge but its loop."""
    hidden = torch.zeros(1, length).index_fill(1, torch.tensor(stretch), 1.0)
    for scale in model.scales:
        kept, sampler = anchor_rows(model, hidden, scale.length)[0] < 0.5, scale.sampler
        loops = sampler.partner == torch.arange(len(kept))[:, None]
        yield (
            sampler,
            partial(torch.logical_and, other=kept[:, None] & kept[sampler.partner] | loops),
        )
        if scale.ratio is None:  # a nested scale is made of the finer one's masked tokens
            yield scale.embed, partial(torch.mul, other=kept[:, None])


def _forced_gate(model: Any, logit: float) -> Iterator[tuple]:
    for merge in model.merges:
        merge.gated = True
        yield merge.logit, partial(torch.full_like, fill_value=logit)
