"""How many threads LightGBM may use beside PyTorch."""

import sys

import torch  # before LightGBM, so that its OpenMP runtime is the first to be loaded


def tree_threads() -> int:
    """Call it before LightGBM does any work, and pass the result as `num_threads`.

    On macOS each library loads an OpenMP runtime of its own, and a worker thread of the second
    can crash the process (pytorch/pytorch#191933). With one thread LightGBM starts no worker.
    """
    if sys.platform != "darwin":
        return torch.get_num_threads()
    from lightgbm.basic import _LIB

    _LIB.LGBM_SetMaxThreads(1)  # loading and saving take no `num_threads`, and would use every core
    return 1
