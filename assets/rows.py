"""A dataset's rows in memory, loaded when they are first needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from cyclecast.assets.profile import Profile
from cyclecast.assets.storage import cleaned, features
from cyclecast.assets.storage.cleaned import EVER
from cyclecast.assets.storage.overview import STAMPS
from cyclecast.assets.storage.store import Store, utc_now
from cyclecast.models.data.design import Design
from cyclecast.models.data.panel import Panel
from cyclecast.models.errors import UserError
from cyclecast.models.targets.kinds import TARGETS, encode, target_of
from cyclecast.models.targets.target import Target

if TYPE_CHECKING:
    from cyclecast.models.windows.inputs import Inputs


class Rows:
    def __init__(self, store: Store, device: str = "cpu") -> None:
        self.store, self.device = store, device
        self._inputs: list[Inputs] = []
        self._given = False

    @cached_property
    def profile(self) -> Profile:
        name = self.store.dataset
        if profile := cleaned.load_profile(self.store.database, name):
            return profile
        raise UserError(f"{name} has no clean rows yet. Run `cyclecast run {name}`.")

    @property
    def target(self) -> type[Target]:
        return TARGETS[self.profile.kind]

    @cached_property
    def today(self) -> pd.Timestamp:
        """The time of the latest row."""
        last = self.store.value("SELECT max(last_ts) FROM series WHERE dataset = $dataset")
        return pd.Timestamp(last or utc_now())

    @property
    def date(self) -> str:
        """Of the latest row, on the local clock."""
        return f"{self.profile.timeline.local_moment(self.today):%Y-%m-%d}"

    @property
    def cleaned(self) -> str:
        """Changes whenever rows are loaded or cleaned anew, and needs none of them in memory."""
        return self.store.value(f"SELECT stamp FROM ({STAMPS}) WHERE dataset = $dataset") or ""

    @property
    def stamp(self) -> str:
        """The same, and from night to night of a replay."""
        return f"{self.cleaned} {self.today}"

    @cached_property
    def panel(self) -> Panel:
        """Without the readings that `suspects` lists."""
        return self._screened(self.clean())

    @cached_property
    def fingerprint(self) -> str:
        return self.panel.fingerprint()

    def clean(self, start: datetime = EVER, bars: bool = True) -> Panel:
        """As the `clean` table has them."""
        return cleaned.load_panel(self.store.database, self.store.dataset, start, bars)

    def history_start(self, last: datetime, rows: int) -> datetime:
        """From when each series has so many rows up to `last`, if those are all that matter."""
        if not self.target.forgets:
            return EVER
        store = self.store
        return cleaned.history_start(store.database, store.dataset, self.profile, last, rows)

    def inputs(self, design: Design) -> Inputs:
        """The rows as tensors, with the stored features. Models of one design share them."""
        from cyclecast.models.windows.inputs import pick_device

        for inputs in self._inputs:
            if inputs.design == design:
                return inputs
        panel, stored = self.panel, self._decomposed
        if panel.suspects is not None and not design.screen:
            panel = self.clean(panel.times[0]).until(self.today)
        settings, names = (design.hp_lambda, design.volatility_window), target_of(design).reads
        if names and (stored.hp_lambda, stored.window, stored.screen) == (*settings, design.screen):
            panel = replace(
                panel, features=features.load_features(self.store, panel, names, settings)
            )
        inputs = encode(design, panel, pick_device(self.device))
        self._inputs = [inputs, *self._inputs[:1]]
        return inputs

    def reread(self) -> None:
        """The stored rows may have changed. Those that were given to `use` stay."""
        if not self._given:
            self._hold(None)

    def use(self, panel: Panel) -> None:
        """Work on only these of the stored rows from now on."""
        self._given = True
        self._hold(panel)

    @contextmanager
    def recent(self, last: datetime, rows: int, bars: set[str]) -> Iterator[None]:
        """Meanwhile the panel has only the times after `last`, and `rows` of each stock before.

        All rows are used if they are in memory already, or if only earlier ones have some `bars`.
        """
        start = EVER if "panel" in self.__dict__ else self.history_start(last, rows)
        if start == EVER or not bars <= (recent := self.clean(start)).bars.keys():
            yield
            return
        self._hold(self._screened(recent))
        try:
            yield
        finally:
            self._hold(None)

    @cached_property
    def _decomposed(self) -> features.Decomposed:
        """Blank while `features` is behind the clean rows. A model then works out its own."""
        stored = self.store.state(features.Decomposed)
        return stored if stored.cleaned == self.cleaned else features.Decomposed()

    def _hold(self, panel: Panel | None) -> None:
        for name in ("profile", "today", "panel", "fingerprint", "_decomposed"):
            self.__dict__.pop(name, None)
        self._inputs.clear()
        if panel:
            self.panel, self.today = panel, panel.times[-1]

    def _screened(self, panel: Panel) -> Panel:
        if not self._decomposed.screen:
            return panel
        return panel.without(features.load_suspects(self.store, panel))
