"""Samples for models that score each day ahead."""

import numpy as np
import torch
from torch import Tensor

from cyclecast.models.targets.prices.inputs import PriceInputs
from cyclecast.models.windows.samples import Windows

REGRESSION_ROWS = 600_000
HALF_LIFE = 0.4  # of a label's weight, as a share of the time that the samples span


class Labelled(Windows):
    """The same samples, with each day's label for an outcome."""

    inputs: PriceInputs

    def __init__(self, windows: Windows) -> None:
        vars(self).update(vars(windows))

    def outcomes(self, rows: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        return self.inputs.labels(rows, columns)

    def shuffled(self, generator: torch.Generator, fewest: int) -> Tensor:
        """Each sample is kept with the chance of its weight."""
        order = super().shuffled(generator, fewest).cpu()
        kept = torch.rand(len(self), generator=generator) < recency(self.rows.cpu())[order]
        kept[:fewest] = True
        return order[kept].to(self.inputs.device)

    def table(self, limit: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The factors [S, F], labels [S, H] and weights [S] of at most `limit` stock-days."""
        index, columns = np.nonzero(self.inputs.ready[self.origins])
        kept = np.sort(np.random.default_rng(seed).permutation(len(index))[:limit])
        at, table = (self.origins[index[kept]], columns[kept]), self.inputs.table
        weights = recency(torch.from_numpy(at[0])).numpy()
        return table.factors(*at), np.nan_to_num(table.labels(*at)), weights

    def moments(self) -> tuple[Tensor, Tensor]:
        """XᵀWX [F, F] and XᵀWY [F, H], of the factors X, the weights W and the labels Y."""
        kept, key = self.inputs.kept, ("moments", self.origins.tobytes())
        if key not in kept:  # every network's side terms need the same
            factors, labels, weights = map(torch.from_numpy, self.table(REGRESSION_ROWS))
            weighted = (factors * weights[:, None]).T
            kept[key] = torch.cat([weighted @ factors, weighted @ labels], dim=1).numpy()
        both = torch.tensor(kept[key], dtype=torch.float64, device=self.inputs.device)
        return both[:, : len(both)], both[:, len(both) :]


def recency(rows: Tensor) -> Tensor:
    """Weights that fall from 1 with age, because what moves a market changes."""
    age = rows.max() - rows
    return 0.5 ** (age / (HALF_LIFE * age.max() + 1))
