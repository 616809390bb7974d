"""Rewrites a dataset's clean tables from its raw rows."""

import json
from collections import Counter

import pandas as pd

from cyclecast.assets.cleaning.append import append_days
from cyclecast.assets.cleaning.market import clean_market
from cyclecast.assets.cleaning.profile import Profile
from cyclecast.assets.cleaning.regular import clean_regular
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.project import Project
from cyclecast.assets.storage.appending import Appending
from cyclecast.assets.storage.cleaning import Cleaning
from cyclecast.assets.storage.raw import FileRecord, file_records, last_load
from cyclecast.models.errors import UserError

MOST_NOTES = 5


def clean(project: Project, name: str, settings: SourceSettings) -> Profile:
    """One transaction, skipped when neither the raw rows nor the settings have changed."""
    with project.database.write() as connection:
        store, profile = Cleaning(connection, name), None
        inputs = f"{last_load(connection, name)}:{settings.digest()}"
        if stored := store.stored_profile():
            before, (load, digest) = Profile.model_validate_json(stored[1]), stored[0].split(":")
            if stored[0] == inputs:
                return before
            if digest == settings.digest():
                profile = append_days(Appending(connection, name), settings, before, int(load))
        records = list(file_records(connection, name).values())
        main = [record for record in records if record.holds in ("prices", "series")]
        if profile is None:
            profile = _rewrite(store, settings, main)
            profile.rewritten = inputs
        notes = dict.fromkeys(
            note for record in records for note in (record.notes or "").splitlines()
        )
        profile.warnings += list(notes)[:MOST_NOTES]
        profile.layout, profile.columns = _layout(records), json.loads(main[-1].columns or "{}")
        profile.set_aside = store.count_set_aside()
        store.save_profile(inputs, profile.model_dump_json())
    return profile


def _rewrite(store: Cleaning, settings: SourceSettings, files: list[FileRecord]) -> Profile:
    end = pd.Timestamp(settings.end or "9000-01-01") + pd.Timedelta(days=1)
    store.begin(pd.Timestamp(settings.start or "1000-01-01"), end)
    if store.series.empty:
        raise UserError(f"{store.dataset!r} has no rows to clean. Check its paths, start and end.")
    kind = max(files, key=lambda record: record.load_id).holds
    return (clean_market if kind == "prices" else clean_regular)(store, settings)


def _layout(records: list[FileRecord]) -> str:
    counts = Counter(record.layout for record in records if record.layout)
    return "; ".join(
        f"{layout} ({count:,} file{'s' * (count > 1)})" for layout, count in counts.most_common()
    )
