"""A stock's peers are those that moved with it lately. They stand in for its industry."""

import numpy as np

MOST_PEERS = 500  # a larger market is thinned evenly, so that the cost stays linear in its size


def peer_weights(ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From daily `ranks` [W, N]: each stock's weights [N, P] on a pool of stocks [P].

    Another stock weighs as the fourth power of its correlation, or nothing if that is negative.
    """
    count = ranks.shape[1]
    pool = np.arange(0, count, count // MOST_PEERS + 1)
    unit = ranks / (np.linalg.norm(ranks, axis=0) + 1e-6)
    weights = np.square(np.square(np.maximum(unit.T @ unit[:, pool], 0)))
    weights[pool, np.arange(len(pool))] = 0
    return weights / (weights.sum(axis=1, keepdims=True) + 1e-9), pool
