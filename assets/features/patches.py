"""The design and the split, the windows that they give, and the patches within a window."""

import numpy as np
import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.graph import builds
from cyclecast.assets.hashing import digest
from cyclecast.assets.storage.store import State
from cyclecast.models.data.design import Design
from cyclecast.models.data.split import Split
from cyclecast.models.errors import UserError
from cyclecast.models.features.patches import patch_geometry
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.targets.kinds import plan


class NoPlan(UserError):
    """The rows cannot be split into windows with these settings."""


class Plan(State):
    key = "patches"
    design: Design
    parts: dict[str, tuple[int, int]]  # the split's ranges
    train_rows: int


def stored_plan(dataset: Dataset) -> tuple[Design, Split]:
    stored = dataset.store.state(Plan)
    parts = {name: range(*ends) for name, ends in stored.parts.items()}
    return stored.design, Split(**parts, train_rows=stored.train_rows)


@builds("patches")
def store_patches(dataset: Dataset) -> str:
    try:
        design, split = plan(dataset.rows.panel, dataset.settings)
    except UserError as error:
        raise NoPlan(str(error)) from None
    inputs = dataset.rows.inputs(design)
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
    ends = {name: (part.start, part.stop) for name, part in parts.items()}
    settled = Plan(design=design, parts=ends, train_rows=split.train_rows)
    with dataset.store.write() as transaction:
        transaction.replace("patches", windows)
        transaction.replace("patch_geometry", geometry)
        transaction.save(settled)
    return digest(settled.model_dump_json())
