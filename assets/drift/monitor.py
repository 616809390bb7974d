"""Turns the residuals of many series into few incidents, each dated and explained."""

import base64
import io
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import pandas as pd

from cyclecast.assets.drift import detectors, reference
from cyclecast.assets.wording import when

COOLDOWN = 20  # dates. The tests keep running, so it delays a further break and does not hide it
ABSENT_AFTER = 10  # dates without a residual, after which a series has no vote

STATE = np.dtype(
    [
        ("reference", reference.REFERENCE),
        ("cusum", detectors.CUSUM),
        ("windows", detectors.WINDOWS),
        ("last_seen", "i8"),
        ("glitch_began", "M8[us]"),
    ]
)


@dataclass(frozen=True)
class Incident:
    ts: pd.Timestamp  # the data's date at the alarm
    kind: Literal["drift", "data_fault"]
    onset: pd.Timestamp
    detail: str


@dataclass(eq=False)
class Monitor:
    through: pd.Timestamp = field(default=pd.Timestamp("1700-01-01"))  # the last date consumed
    dates: int = 0  # how many were consumed
    quiet_until: int = 0
    testing: bool = True  # off while it is seeded
    series: pd.Index = field(default_factory=lambda: pd.Index([], dtype=str))
    state: np.ndarray = field(default_factory=lambda: np.zeros(0, STATE))  # [N]
    spelled: Callable[[pd.Timestamp], str] = when  # of a time in an incident's detail

    @classmethod
    def seeded(cls, residuals: pd.DataFrame) -> Self:
        """A monitor that has learnt what is normal from held-out residuals."""
        monitor = cls(testing=False)
        monitor.update(residuals)
        monitor.testing = True
        return monitor

    def update(self, residuals: pd.DataFrame, faults: pd.DataFrame | None = None) -> list[Incident]:
        """Consume the dates after `through`, leaving out the jumps listed in `faults`."""
        rows = residuals[residuals["ts"] > self.through].sort_values(["ts", "series_id"])
        if rows.empty:
            return []
        position = self._positions(rows["series_id"])
        error, size = rows["error"].to_numpy(float), rows["size"].to_numpy(float)
        dates, starts = np.unique(rows["ts"].to_numpy("M8[us]"), return_index=True)
        faults_on = self._faults_by_date(faults, dates)
        incidents = []
        for number, today in enumerate(np.split(np.arange(len(rows)), starts[1:])):
            self.through, self.dates = pd.Timestamp(dates[number]), self.dates + 1
            jumps = faults_on.get(number)
            if jumps is not None:
                today = today[~rows["series_id"].iloc[today].isin(jumps["series_id"]).to_numpy()]
            glitched = self._observe(position[today], error[today], size[today])
            found = (self._data_fault(jumps, glitched), self._drift())
            incidents += [incident for incident in found if incident]
        return incidents

    def to_json(self) -> str:
        # As bytes, the state of 5,000 series is exact and loads in milliseconds.
        buffer = io.BytesIO()
        np.save(buffer, self.state)
        return json.dumps(
            {
                "through": self.through.isoformat(),
                "dates": self.dates,
                "quiet_until": self.quiet_until,
                "series": self.series.tolist(),
                "state": base64.b64encode(buffer.getvalue()).decode(),
            }
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        saved = json.loads(text)
        return cls(
            through=pd.Timestamp(saved["through"]),
            dates=saved["dates"],
            quiet_until=saved["quiet_until"],
            series=pd.Index(saved["series"], dtype=str),
            state=np.load(io.BytesIO(base64.b64decode(saved["state"]))),
        )

    def _positions(self, names: pd.Series) -> np.ndarray:
        codes, distinct = pd.factorize(names.astype(str))
        new = distinct[self.series.get_indexer(distinct) < 0]
        self.series = self.series.append(new)
        self.state = np.concatenate([self.state, np.zeros(len(new), STATE)])
        return self.series.get_indexer(distinct)[codes]

    def _faults_by_date(
        self, faults: pd.DataFrame | None, dates: np.ndarray
    ) -> dict[int, pd.DataFrame]:
        """A jump within a day belongs to the observation that ends at it or next after it."""
        if faults is None or faults.empty:
            return {}
        faults = faults[faults["ts"] > self.through].sort_values(["ts", "series_id"])
        number = dates.searchsorted(faults["ts"].to_numpy("M8[us]"))
        return {int(n): faults[number == n] for n in np.unique(number)}

    def _observe(self, position: np.ndarray, error: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Score today's residuals, then learn from them. Returns the series whose glitch ended."""
        now = self.through.to_datetime64()
        state = self.state[position]
        state["last_seen"] = self.dates
        state["glitch_began"][state["reference"]["absurd_run"] == 0] = now
        withheld, recovered = reference.screen(state["reference"], size)
        self.state[position] = state

        state, error, size = state[~withheld], error[~withheld], size[~withheld]
        normal, cusum = state["reference"], state["cusum"]
        if self.testing:
            detectors.accumulate(cusum, detectors.scores(normal, error, size), now)
        weight = detectors.outlier_weight(normal, size)
        detectors.add_to_window(state["windows"], weight * error, weight * size, now)
        reference.learn(normal, error, size, held=detectors.is_undecided(cusum))
        self.state[position[~withheld]] = state
        return position[recovered]

    def _data_fault(self, jumps: pd.DataFrame | None, glitched: np.ndarray) -> Incident | None:
        clauses, onsets = [], []
        if jumps is not None:
            first = jumps.iloc[0]
            onsets.append(first["ts"])
            clauses.append(
                f"{first['series_id']} moved {first['change']:+.0%} on "
                f"{self.spelled(first['ts'])} ({first['cause']})"
                f"{_others(jumps['series_id'].nunique())}"
            )
        if len(glitched):
            onsets.append(pd.Timestamp(self.state["glitch_began"][glitched[0]]))
            clauses.append(
                f"{self.series[glitched[0]]} had an error over {reference.ABSURD:.0f} times its "
                f"usual size on {self.spelled(onsets[-1])} and then recovered"
                f"{_others(len(glitched))}"
            )
        if not clauses:
            return None
        detail = f"Left out of the drift tests as a data fault: {'; '.join(clauses)}."
        return Incident(self.through, "data_fault", min(onsets), detail)

    def _drift(self) -> Incident | None:
        ratio = None
        if self.dates % detectors.WINDOW == 0:
            ratio = detectors.close_window(self.state["windows"])
        if not self.testing or self.dates < self.quiet_until:
            return None
        present = self.dates - self.state["last_seen"] < ABSENT_AFTER
        voters = np.flatnonzero(present & reference.is_trusted(self.state["reference"]))
        evidence = self.state["cusum"]["evidence"][voters]
        # A bias also makes errors larger, and is the better explanation when both tests ring.
        for test in (detectors.ABOVE, detectors.BELOW, detectors.SCALE):
            if detectors.has_broken(evidence[:, test]):
                return self._sequential_alarm(test, voters, evidence[:, test] >= 1)
        if ratio is not None and self.dates % detectors.CHECK_EVERY == 0:
            flagged = ratio[voters] > detectors.WINDOW_RATIO
            if detectors.is_widespread(flagged):
                return self._window_alarm(ratio[voters], voters, flagged)
        return None

    def _sequential_alarm(self, test: int, voters: np.ndarray, flagged: np.ndarray) -> Incident:
        broken = self.state[voters[flagged]]
        normal = broken["reference"]
        onset = pd.Timestamp(np.sort(broken["cusum"]["began"][:, test])[len(broken) // 2])
        length = int(np.median(broken["cusum"]["length"][:, test]))
        centre, _, scale = reference.summarise(normal, length)
        if test == detectors.SCALE:
            growth = np.median(scale / normal["scale"])
            finding = f"Scale test: errors are {growth:.1f} times their usual size"
        else:
            bias = np.median(np.abs(centre) / normal["sigma"])
            side = "above" if test == detectors.ABOVE else "below"
            finding = f"Bias test: actuals run {bias:.1f} standard deviations {side} the forecasts"
        return self._alarm(finding, onset, length, voters, flagged)

    def _window_alarm(self, ratio: np.ndarray, voters: np.ndarray, flagged: np.ndarray) -> Incident:
        finding = (
            f"SEMixer rule: the standard deviation of the last {detectors.WINDOW} errors is "
            f"{np.median(ratio[flagged]):.1f} times its historical median"
        )
        onset = pd.Timestamp(self.state["windows"]["began"][voters[flagged]].min())
        return self._alarm(finding, onset, detectors.WINDOW, voters, flagged)

    def _alarm(
        self,
        finding: str,
        onset: pd.Timestamp,
        length: int,
        voters: np.ndarray,
        flagged: np.ndarray,
    ) -> Incident:
        """Report the break, and make the new regime the reference of the series it concerns."""
        concerned = voters if detectors.is_widespread(flagged) else voters[flagged]
        state = self.state[concerned]
        reference.restart(state["reference"], length)
        state["cusum"], state["windows"] = 0, 0
        self.state[concerned] = state
        self.quiet_until = self.dates + COOLDOWN
        names = sorted(self.series[voters[flagged]])
        listed = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        where = f"{len(names)} of {len(voters)} series ({listed})" if len(voters) > 1 else listed
        detail = f"{finding} in {where} since {self.spelled(onset)}."
        return Incident(self.through, "drift", onset, detail)


def _others(count: int) -> str:
    return f", with {count - 1} more series" if count > 1 else ""
