"""Rewrites a dataset's clean tables from its raw rows."""

import json
from collections import Counter

import pandas as pd

from cyclecast.assets.cleaning.append import append_days
from cyclecast.assets.cleaning.findings import Findings
from cyclecast.assets.cleaning.market import clean_market
from cyclecast.assets.cleaning.own_figures import clean_figures
from cyclecast.assets.cleaning.regular.clean import clean_regular
from cyclecast.assets.ingestion.reading import KINDS, parse_layouts
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.profile import Profile
from cyclecast.assets.project import Project
from cyclecast.assets.storage.appending import Appending
from cyclecast.assets.storage.market import MarketCleaning
from cyclecast.assets.storage.raw import FileRecord, file_records, last_load
from cyclecast.models.errors import UserError

MOST_NOTES = 5
RULES = "-2"  # a new number has every dataset cleaned again


def clean(
    project: Project, name: str, settings: SourceSettings, like: Profile | None = None
) -> Profile:
    """One transaction, skipped when neither the raw rows nor the settings have changed."""
    with project.database.write() as connection:
        store, profile = MarketCleaning(connection, name), None
        inputs = f"{last_load(connection, name)}:{settings.digest()}{RULES}"
        stored = store.stored_profile()
        if stored and stored[0] == inputs:
            return Profile.model_validate_json(stored[1])
        findings = Findings.model_validate_json(store.findings() or "{}")
        records = list(file_records(connection, name).values())
        main = [record for record in records if record.holds in KINDS]
        before = Profile.model_validate_json(stored[1]) if stored else like
        if stored and before and stored[0].endswith(inputs.partition(":")[2]):
            load = int(stored[0].partition(":")[0])
            profile = append_days(Appending(connection, name, load), settings, before, findings)
        if profile is None:
            profile = _rewrite(store, settings, main, findings, before)
            profile.rewritten = inputs
        notes = dict.fromkeys(
            note for record in records for note in (record.notes or "").splitlines()
        )
        profile.warnings += list(notes)[:MOST_NOTES]
        profile.layout, profile.columns = _layout(records), json.loads(main[-1].columns or "{}")
        if profile.kind == "prices":
            layouts = parse_layouts(record.layouts for record in records)
            profile.roles = {name: role for each in layouts for name, role in each.roles.items()}
            clean_figures(connection, name, settings, profile)
        profile.set_aside = store.count_set_aside()
        store.save_profile(inputs, profile.model_dump_json())
    return profile


def _rewrite(
    store: MarketCleaning,
    settings: SourceSettings,
    files: list[FileRecord],
    findings: Findings,
    before: Profile | None,
) -> Profile:
    end = pd.Timestamp(settings.end or "9000-01-01") + pd.Timedelta(days=1)
    store.begin(pd.Timestamp(settings.start or "1000-01-01"), end)
    if store.series.empty:
        raise UserError(f"{store.dataset!r} has no rows to clean. Check its paths, start and end.")
    kind = max(files, key=lambda record: record.load_id).holds
    if kind == "prices":
        return clean_market(store, settings, findings)
    return clean_regular(store, settings, before)


def _layout(records: list[FileRecord]) -> str:
    counts = Counter(record.layout for record in records if record.layout)
    return "; ".join(
        f"{layout} ({count:,} file{'s' if count > 1 else ''})"
        for layout, count in counts.most_common()
    )
