"""How much skill a two-sided filter, or scoring the cycle, conjures out of random walks.

python benchmarks/look_ahead.py
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from statsmodels.tsa.filters.hp_filter import hpfilter

from cyclecast.models.features.trend import one_sided_hp

ROWS, WALKS, LOOKBACK = 2_000, 200, 20


def direction_accuracy(cycle: np.ndarray, target: np.ndarray, horizon: int) -> float:
    """Least squares from the cycle's last rows to the target's change; fitted on the first 70%."""
    windows = sliding_window_view(cycle[:-horizon], LOOKBACK, axis=0)
    change = (target[horizon:] - target[:-horizon])[LOOKBACK - 1 :]
    split = int(0.7 * len(windows))
    train = slice(split - horizon)
    weights = np.linalg.lstsq(windows[train].reshape(-1, LOOKBACK), change[train].ravel())[0]
    return float(np.mean(np.sign(windows[split:] @ weights) == np.sign(change[split:])))


def main() -> None:
    walks = np.random.default_rng(0).normal(0, 0.02, (ROWS, WALKS)).cumsum(axis=0)
    print("| Filter | Scored on | λ | 1 day | 5 days |\n|---|---|---|---|---|")
    for hp_lambda in (1_600, 129_600):
        two_sided = np.column_stack([hpfilter(walk, hp_lambda)[0] for walk in walks.T])
        one_sided = walks - one_sided_hp(walks, hp_lambda)[0]
        cases = [
            ("Two-sided", "returns", two_sided, walks),
            ("One-sided", "the cycle", one_sided, one_sided),
            ("One-sided", "returns", one_sided, walks),
        ]
        for name, scored, cycle, target in cases:
            cells = " | ".join(f"{direction_accuracy(cycle, target, h):.1%}" for h in (1, 5))
            print(f"| {name} | {scored} | {hp_lambda:,} | {cells} |")


if __name__ == "__main__":
    main()
