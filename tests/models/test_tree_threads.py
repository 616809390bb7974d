import os
import subprocess
import sys

import pytest
import torch

from cyclecast.models.layers.trees import tree_threads

COUNT_WORKERS = """
import os, pickle, sys
from unittest import mock
import numpy as np
from cyclecast.models.layers.trees import tree_threads
import lightgbm

def started():
    return len(os.listdir("/proc/self/task")) - before

rows, before = np.random.default_rng(0).random((3000, 8)), len(os.listdir("/proc/self/task"))
with mock.patch("sys.platform", "darwin"):
    params = {"num_threads": tree_threads(), "verbose": -1}
booster = lightgbm.train(params, lightgbm.Dataset(rows, rows[:, 0], params=params), 20)
booster.predict(rows)
pickle.loads(pickle.dumps(booster))
text = booster.model_to_string()
lightgbm.Booster(model_str=text).predict(rows)
print(started())
lightgbm.basic._LIB.LGBM_SetMaxThreads(-1)
lightgbm.Booster(model_str=text)
print(started())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_on_macos_no_use_of_lightgbm_starts_a_worker_thread():
    """Once the limit is lifted, merely loading a model starts some."""
    environment = os.environ | {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}
    output = subprocess.check_output([sys.executable, "-c", COUNT_WORKERS], env=environment)
    limited, lifted = map(int, output.split())
    assert limited == 0 < lifted


def test_elsewhere_trees_get_as_many_threads_as_networks(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)
    assert tree_threads() == 5
