"""The routines written here although a library has them, against that library's.

python benchmarks/handwritten.py
"""

import timeit

import bottleneck
import numpy as np
import torch

from cyclecast.models.features import rolling
from cyclecast.models.layers.basic import Dropout


def main():
    torch.set_num_threads(1)
    cells, x = np.random.default_rng(0).normal(size=(2_500, 300)), torch.randn(64, 64, 128)
    ours, theirs = Dropout(0.1), torch.nn.Dropout(0.1)
    races = {
        "rolling maximum": (
            lambda: rolling.highest(cells, 20),
            lambda: bottleneck.move_max(cells, 20, min_count=1, axis=0),
        ),
        "dropout": (lambda: ours(x), lambda: theirs(x)),
    }
    for name, pair in races.items():
        own, library = (min(timeit.repeat(each, number=1, repeat=15)) for each in pair)
        print(f"{name:16} {library / own:.1f} times as fast as the library")


if __name__ == "__main__":
    main()
