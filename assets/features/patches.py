"""The `patches` table of window indices, and the geometry of the patches within a window."""

import numpy as np
import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.storage.database import replace
from cyclecast.models.data.design import Design
from cyclecast.models.features.patches import patch_geometry
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.targets.kinds import plan


def store_patches(dataset: Dataset) -> tuple[Design, pd.DataFrame]:
    design, split = plan(dataset.panel, dataset.settings)
    inputs = dataset.inputs(design)
    parts = {"train": split.train, "valid": split.valid, "test": split.test}
    rows = np.concatenate([np.asarray(part) for part in parts.values()])
    windows = pd.DataFrame(
        {
            "split": np.repeat(list(parts), [len(part) for part in parts.values()]),
            "origin": inputs.times[rows],
            "origin_row": rows,
            "first_target": inputs.times[rows + 1],
            "last_target": inputs.times[rows + design.horizon],
            "windows": inputs.ready[rows].sum(axis=1),
        }
    ).query("windows > 0")
    semixer = Forecaster.build("semixer", design, settings=dataset.settings.model.get("semixer"))
    geometry = patch_geometry(design.lookback, semixer.model.settings.patch_lengths)
    with dataset.database.write() as connection:
        replace(connection, "patches", windows, dataset.name)
        replace(connection, "patch_geometry", geometry, dataset.name)
    return design, windows
