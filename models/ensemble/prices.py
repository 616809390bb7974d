"""What `auto` is made of on prices. Cheap members come first: the budget drops the last."""

from typing import Any

from cyclecast.models.ensemble.members import Member
from cyclecast.models.model import Task

MANY_STOCKS = 100


def preset(task: Task) -> dict[str, Any]:
    """A year or two of validation cannot tell these members apart, so their weights are fixed."""
    seeds, settings = (3, {}) if task.channels >= MANY_STOCKS else (1, {"width": 64, "epochs": 2})
    members = [
        Member(model="ridge", weight=0.05),
        Member(model="lightgbm", weight=0.45),
        *(
            Member(model="mlp", seed=seed, weight=0.5 / seeds, settings=settings)
            for seed in range(seeds)
        ),
    ]
    return {"members": members, "trust": 0.0}
