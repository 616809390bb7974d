"""What `auto` is made of on series. Cheap members come first: the budget drops the last."""

from typing import Any

from cyclecast.models.ensemble.members import Member
from cyclecast.models.model import Task

# A map of every row to every step has many weights to learn, so it reads fewer rows.
SHORT, MEDIUM, LONG = 96, 336, 720
SHAPELESS = {"profile": False, "mirror": True, "loss": "huber"}
BRIEF = {"steps": 400, "checks": 1}


def preset(task: Task) -> dict[str, Any]:
    """They differ in what they assume: a fixed shape or none, a level that stays or returns."""
    # Once a weekly profile is removed, the latest days say more than the latest weeks.
    cycle = task.rows(task.shortest_cycle)
    short = max(SHORT, cycle)
    members = [
        Member(model="naive", weight=0),
        Member(model="smoothing", settings={"cycle": cycle}),
        Member(model="smoothing", weight=2, settings={"profile": False}),
        Member(model="smoothing", weight=2, settings={"cycle": cycle, "reverts": True}),
        Member(model="ridge", lookback=MEDIUM, settings={"max_windows": 30_000}),
        Member(model="mlp", lookback=short, weight=2),
        Member(model="mlp", lookback=MEDIUM, seed=1, weight=2, settings=SHAPELESS),
        Member(model="gated_smoothing", lookback=MEDIUM, weight=5),
    ]
    if task.lookback >= 2 * short:
        members.append(Member(model="semixer_mpmc", lookback=384, weight=2, settings=BRIEF))
    return {"members": members, "trust": 0.5}
