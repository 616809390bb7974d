"""Fits a model on a DataFrame, without Dagster, MLflow or anything stored."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from cyclecast.assets.config import DatasetSettings
from cyclecast.assets.frames import read_with_profile
from cyclecast.assets.profile import Profile
from cyclecast.assets.progress import progress_bar
from cyclecast.assets.wording import some
from cyclecast.models.data import screening
from cyclecast.models.data.caveats import name_suspects, with_warnings
from cyclecast.models.data.panel import Panel
from cyclecast.models.errors import UserError
from cyclecast.models.forecaster import Forecaster
from cyclecast.models.registry import model_name, require_known_models
from cyclecast.models.targets.kinds import encode, plan, target_of
from cyclecast.models.windows.inputs import pick_device


@dataclass(frozen=True, repr=False)
class Fitted:
    forecaster: Forecaster  # brought up to date, like a version that goes live
    scores: pd.DataFrame  # of it and the baselines on the test split, before that update
    settings: DatasetSettings
    panel: Panel
    profile: Profile  # what was understood of the frame

    def predict(self, frame: pd.DataFrame | None = None) -> pd.DataFrame:
        """The forecast past the last row: of the frame it was fitted on, or of another like it."""
        panel, zone = self.panel, self.panel.timeline.timezone
        if frame is not None:
            changes = {"kind": panel.kind, "end": None}
            panel, _ = _as_panel(frame, self.settings.model_copy(update=changes), self.profile)
            if bool(panel.timeline.timezone) != bool(zone):
                raise UserError("Either both frames' times must have a zone, or neither's.")
            if panel.timeline.step != self.panel.timeline.step:
                raise UserError(
                    f"The model was fitted on rows {self.panel.timeline.step} apart, and these "
                    f"are {panel.timeline.step} apart."
                )
        inputs = self.forecaster.inputs_from(panel)
        if frame is not None:
            _warn_of_suspects(panel, inputs.panel)
        rows = self.forecaster.predict(inputs).drop(columns="actual")
        rows = with_warnings(rows, inputs.panel, inputs.latest)
        if skipped := self.forecaster.skipped(inputs):
            named = some(f"{name} ({why})" for name, why in skipped.items())
            warnings.warn(f"No forecast of {named}.", stacklevel=2)
        for column in ("origin", "ts") if zone else ():
            rows[column] = rows[column].dt.tz_localize("UTC").dt.tz_convert(zone)
        return rows

    def __repr__(self) -> str:
        card = self.forecaster.card
        through = self.panel.timeline.spelled(str(card.trained_through))
        return f"<{card.model} of {len(self.panel.series)} series, through {through}>"


def fit_frame(frame: pd.DataFrame, model: str, settings: DatasetSettings) -> Fitted:
    panel, profile = _as_panel(frame, settings)
    require_known_models(settings.model, [model])
    design, split = plan(panel, settings)
    inputs = encode(design, panel, pick_device(settings.device))
    _warn_of_suspects(panel, inputs.panel)
    built = {
        each: Forecaster.build(each, design, settings.seed, settings.model.get(model_name(each)))
        for each in (*target_of(design).baselines, model)
    }
    for forecaster in built.values():
        with progress_bar(f"Training {forecaster.name}") as on_step:
            notes = forecaster.fit(inputs, split, on_step).notes
        for note in notes:
            warnings.warn(note, stacklevel=3)
    chosen = built[model]
    chosen.calibrate(inputs, split.valid)
    test = built["ridge"].usable(inputs, split.test)
    sample = chosen.affordable(inputs, test)
    scores = [
        {"model": each.name}
        | (each.calibrate(inputs, test) if each is chosen else each.score(inputs, test, sample))
        for each in built.values()
    ]
    with progress_bar(f"Updating {model_name(model)}") as on_step:
        current, _ = chosen.refit(inputs, range(split.test.stop), on_step=on_step)
    return Fitted(current, pd.DataFrame(scores), settings, panel, profile)


def _warn_of_suspects(given: Panel, screened: Panel) -> None:
    if screened.suspects is not None and screened.suspects.any():
        times = given.timeline.local(given.times)
        listed = screening.suspects(screened.suspects, given.values, times, given.series)
        warnings.warn(name_suspects(listed), stacklevel=4)


def _as_panel(
    frame: pd.DataFrame, settings: DatasetSettings, like: Profile | None = None
) -> tuple[Panel, Profile]:
    """Through the reader of files, so that a frame is understood and cleaned exactly like one."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "price", "data.parquet")  # a lone stock is named after the folder
        path.parent.mkdir()
        try:
            _flat(frame).to_parquet(path, index=False)
            panel, profile = read_with_profile(path, settings, like)
        except (UserError, ValueError) as error:
            raise UserError(str(error).replace(str(path), "the frame")) from None
    aside = [f"{count:,} row(s) were set aside: {why}." for why, count in profile.set_aside.items()]
    for warning in profile.warnings + aside:
        warnings.warn(warning, stacklevel=4)
    return panel, profile


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """Plain columns of one type each, with a meaningful index among them."""
    frame = frame.to_frame(frame.name or "value") if isinstance(frame, pd.Series) else frame
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"Give a pandas DataFrame, not a {type(frame).__name__}.")
    if frame.columns.nlevels > 1:
        raise UserError("The columns have several levels. Stack them: `frame.stack(level=1)`.")
    index = frame.index
    labelled = any(index.names) or not pd.api.types.is_integer_dtype(index)
    if labelled and not any(index.names):
        frame = frame.rename_axis(["ts", "series_id"][: index.nlevels])
    repeated = set(frame.index.names) <= set(frame.columns)
    frame = frame.reset_index(drop=repeated or not labelled).rename(columns=str)
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
        elif dtype == np.dtype(object):
            frame[name] = frame[name].astype("str")
    return frame
