"""What a pull has to report."""

from dataclasses import dataclass, field


@dataclass
class Pulled:
    failures: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)  # it answers, but has stopped delivering
    notes: list[str] = field(default_factory=list)
