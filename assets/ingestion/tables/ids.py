"""What names a series: the columns that, with the time, make each row unique."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.cells.labels import read_labels, usual_spellings
from cyclecast.assets.ingestion.cells.numbers import read_numbers
from cyclecast.assets.ingestion.names import ROLES, names_an_id, names_an_owner, plain
from cyclecast.assets.ingestion.tables.repeats import shared_rows
from cyclecast.assets.ingestion.tables.table import Table
from cyclecast.models.errors import UserError

SAMPLE_ROWS = 200_000
NO_ID = ("", "none")
WHOLE = re.compile(r"\d*(\.0)?")
FIGURE = re.compile(r"[-+−($€£¥ ]*[\d., ']*(\d([eE][-+]?\d+)?[ %)]?| \S{1,6})|")


@dataclass(frozen=True)
class _Candidate:
    position: int
    rows: np.ndarray  # which of its texts each sampled row has
    count: int  # of its texts
    is_text: bool
    has_blanks: bool
    is_named: bool  # its header says that it is an id
    is_owner: bool  # and of something that has series, like a store or a sensor


def find_ids(table: Table, moment: np.ndarray) -> list[int]:
    """The positions of the ids. `moment` numbers each row's time, and is -1 where it has none."""
    given = given_ids(table)
    if given == [] or (given and table.settings.aggregate):
        return given
    earlier = list(map(table.sheet.headers.index, table.earlier.ids)) if table.earlier else None
    if earlier is not None and set(earlier) >= set(given or ()):
        return earlier
    found = search_ids(table, moment, given)  # `store` may need `item` beside it
    return found if set(found) >= set(given or ()) else given or []


def given_ids(table: Table) -> list[int] | None:
    """Those of `columns.code` that this table has. A file of weather may have none of them."""
    wanted, headers = table.settings.columns.get("code"), table.sheet.headers
    if wanted is None:
        return None
    names = [wanted] if wanted in headers else [name.strip() for name in wanted.split(",")]
    plains = list(map(plain, headers))
    found = {
        name: headers.index(name) if name in headers else plains.index(plain(name))
        for name in names
        if name and plain(name) in plains
    }
    if not found and wanted.lower() in NO_ID:
        return []
    if table.alone and len(found) < len(names):
        missing = next(name for name in names if name not in found)
        raise UserError(
            f"columns.code names {missing!r}, but its headers are {', '.join(headers[:12])}."
        )
    return list(found.values()) or None


def search_ids(table: Table, moment: np.ndarray, given: list[int] | None = None) -> list[int]:
    """Starts from those given, or one whose header means a code, and adds what removes repeats."""
    sample = _sample(moment)
    moment = moment[sample]
    if not len(moment):
        return []
    coded = given or (table.found["code"][:1] if _has_code(table, moment) else [])
    chosen = [_candidate(table, at, sample) for at in coded]
    if table.precedent.format1:
        first = chosen or _first_text(table, sample, moment)
        if 4 * _repeats(moment, first) < len(moment):
            return [each.position for each in first]
    repeating = _repeats_matter(moment, chosen)
    headers = table.sheet.headers
    unnamed = any(each.has_blanks for each in chosen)
    free = [at for at in _possible(table) if repeating or unnamed or names_an_owner(headers[at])]
    free = [at for at in free if at not in coded]
    candidates = [each for at in free if _may_be_id(each := _candidate(table, at, sample), moment)]
    if repeating:
        chosen = _extended(table, moment, chosen, candidates)
    if len(chosen) == 1 and chosen[0].has_blanks:
        chosen = _without_blanks(moment, chosen[0], candidates)
    if table.settings.aggregate or not (repeating or chosen):
        # Loggers that report at times of their own share none, and are still different series.
        chosen = _with_owners(moment, chosen, candidates)
    last = ROLES["variable"]
    return sorted(
        (each.position for each in chosen), key=lambda at: (plain(headers[at]) in last, at)
    )


def name_rows(
    table: Table, ids: list[int], moment: np.ndarray | None = None
) -> tuple[list[str], np.ndarray]:
    """The distinct names in order, with several ids joined by `/`, and which each row has."""
    columns = [read_labels(table.sheet.columns[position]) for position in ids]
    names, rows = _joined(columns, len(table))
    tidied = [(labels, usual_spellings(labels, own)) for labels, own in columns]
    respelled = any(one[1] is not other[1] for one, other in zip(columns, tidied, strict=True))
    if respelled and moment is not None and not table.precedent.format1:
        # Two ids that differ only in case are told apart by having rows at the same times.
        fewer = _joined(tidied, len(table))
        if shared_rows(fewer[1], moment).sum() == shared_rows(rows, moment).sum():
            names, rows = fewer
    names = ["" if name == "/".join("-" * len(ids)) else name for name in names]
    table.taken.update(ids)
    table.layout.ids = [table.sheet.headers[at] for at in ids]
    table.used.pop("code", None)
    if ids:
        table.used["code"] = ",".join(table.layout.ids)
    ordered, place = np.unique(np.array(names, object), return_inverse=True)
    return ordered.tolist(), place.astype(np.int32)[rows]


def _joined(
    columns: list[tuple[list[str], np.ndarray]], length: int
) -> tuple[list[str], np.ndarray]:
    if len(columns) == 1 and np.bincount(columns[0][1], minlength=len(columns[0][0])).all():
        return columns[0]
    names, rows = [""], np.zeros(length, np.int32)
    for labels, own in columns:
        if len(columns) > 1:  # so that the name can be taken apart again
            labels = [label.replace("/", "|") or "-" for label in labels]
        rows, pairs = pd.factorize(rows.astype(np.int64) * len(labels) + own)
        names = [
            "/".join(filter(None, [names[pair // len(labels)], labels[pair % len(labels)]]))
            for pair in pairs
        ]
    return names, rows


def counts_rows(table: Table, position: int) -> bool:
    """Whether a column is a saved row number: whole numbers, none of them twice."""
    values = read_numbers(table.sheet, [position], table.settings.decimal)[position].values
    values = np.sort(values[~np.isnan(values)])
    return len(values) > 0 and bool((np.diff(values) > 0).all() and (values % 1 == 0).all())


def _has_code(table: Table, moment: np.ndarray) -> bool:
    """A database's `id` numbers the rows, where another file's names the series."""
    if "code" not in table.found:
        return False
    position = table.found["code"][0]
    if plain(table.sheet.headers[position]) != "id" or len(table) < 2:
        return True
    times = len(np.unique(moment))
    return not counts_rows(table, position) or (times == 1 and not table.settings.aggregate)


def _sample(moment: np.ndarray) -> np.ndarray:
    """All the rows of some of the times."""
    every = max(len(moment) // SAMPLE_ROWS, 1)
    every = max(min(every, (int(moment.max(initial=0)) + 1) // 8), 1)
    return np.flatnonzero((moment >= 0) & (moment % every == 0))


def _possible(table: Table) -> list[int]:
    settings, headers = table.settings, table.sheet.headers
    spoken_for = {*settings.targets, *settings.known_covariates, *settings.past_covariates}
    never = {*ROLES["calendar"], *map(plain, table.vendor.ignored)}
    return [
        at
        for at in table.free()[:40]
        if headers[at] and headers[at] not in spoken_for and plain(headers[at]) not in never
    ]


def _candidate(table: Table, position: int, sample: np.ndarray) -> _Candidate:
    column, header = table.sheet.columns[position], table.sheet.headers[position]
    labels, rows = read_labels(column if len(sample) == len(column) else column.take(sample))
    seen = [labels[at] for at in np.unique(rows)]
    some = seen[:: len(seen) // 200 + 1]
    is_text = 2 * sum(bool(FIGURE.fullmatch(label)) for label in some if label) < len(some)
    whole = all(map(WHOLE.fullmatch, some))
    count = len(seen) if is_text or whole else 0  # a measurement names nothing
    return _Candidate(
        position, rows, count, is_text, "" in seen, names_an_id(header), names_an_owner(header)
    )


def _may_be_id(candidate: _Candidate, moment: np.ndarray) -> bool:
    """It varies, and its texts come again, unless there are too few times for that."""
    times = len(np.unique(moment))
    recurs = candidate.count * min(times, 3) <= 1.5 * len(moment)
    return candidate.count > 1 and recurs


def _groups(columns: list[_Candidate], length: int) -> np.ndarray:
    group = np.zeros(length, np.int64)
    for each in columns:
        group = pd.factorize(group * (int(each.rows.max()) + 1) + each.rows)[0]
    return group


def _repeated(moment: np.ndarray, columns: list[_Candidate]) -> np.ndarray:
    key = _groups(columns, len(moment)) * (int(moment.max()) + 1) + moment
    return pd.Series(key).duplicated().to_numpy()


def _repeats(moment: np.ndarray, columns: list[_Candidate]) -> int:
    return int(_repeated(moment, columns).sum())


def _repeats_matter(moment: np.ndarray, columns: list[_Candidate]) -> bool:
    """More than slips and the clocks' change explain, in the table or in one of its series."""
    repeated, group = _repeated(moment, columns), _groups(columns, len(moment))
    own = np.bincount(group, repeated)
    return bool(repeated.mean() > 0.01 or ((own > 0.3 * np.bincount(group)) & (own > 4)).any())


def _first_text(table: Table, sample: np.ndarray, moment: np.ndarray) -> list[_Candidate]:
    """The rule of release 0.1.0."""
    repeats = _repeats(moment, [])
    for position in _possible(table) if repeats > 0.01 * len(moment) else ():
        each = _candidate(table, position, sample)
        if each.is_text and _may_be_id(each, moment) and 2 * _repeats(moment, [each]) < repeats:
            return [each]
    return []


def _extended(
    table: Table, moment: np.ndarray, start: list[_Candidate], candidates: list[_Candidate]
) -> list[_Candidate]:
    """Text and named ids are tried first. Other whole numbers must leave no repeat at all."""
    likely = [each for each in candidates if each.is_text or each.is_named]
    chosen = list(start)
    while likely and _repeats_matter(moment, chosen):
        ranked = [
            (_repeats(moment, [*chosen, each]), not each.is_named, each.count, at)
            for at, each in enumerate(likely)
            if each.is_owner or _density(moment, [*chosen, each]) > 0.2
        ]
        if not ranked or min(ranked)[0] >= 0.9 * _repeats(moment, chosen):
            break
        chosen.append(likely.pop(min(ranked)[-1]))
    # The last column of numbers is the value, whatever it would tell apart.
    figures = [at for at in table.free() if not any(c.position == at for c in chosen)]
    numbered = [c for c in candidates if not (c.is_text or c.is_named) and c.position < figures[-1]]
    wider = list(chosen)
    for each in sorted(numbered, key=lambda each: each.count)[:3]:
        if _repeats_matter(moment, wider) and _density(moment, [*wider, each]) > 0.9:
            wider.append(each)
    if not _repeats_matter(moment, wider):
        chosen = wider
    if _repeats(moment, chosen) > 0.6 * _repeats(moment, start):
        return start
    for each in chosen[::-1]:  # `zone` adds nothing to `load_area`
        others = [other for other in chosen if other is not each]
        if _repeats(moment, others) == _repeats(moment, chosen):
            chosen = others
    return chosen


def _without_blanks(
    moment: np.ndarray, chosen: _Candidate, candidates: list[_Candidate]
) -> list[_Candidate]:
    """A region has no country code but a name, and a small country no provinces."""
    full = [each for each in candidates if each.is_text and not each.has_blanks]
    enough = [each for each in full if not _repeats_matter(moment, [each])]
    return enough[:1] or [chosen, *[each for each in full if each.is_owner][:1]]


def _density(moment: np.ndarray, columns: list[_Candidate]) -> float:
    """The share of the times within its span at which a series has a row. A customer has few."""
    rank = pd.Series(np.unique(moment, return_inverse=True)[1])
    spans = rank.groupby(_groups(columns, len(moment))).agg(["min", "max", "nunique"])
    return float(spans["nunique"].sum() / (spans["max"] - spans["min"] + 1).sum())


def _with_owners(
    moment: np.ndarray, chosen: list[_Candidate], candidates: list[_Candidate]
) -> list[_Candidate]:
    for each in candidates:
        before, after = (_groups(ids, len(moment)) for ids in (chosen, [*chosen, each]))
        # One meter that replaces another carries on its series.
        alternates = (np.diff(after[np.lexsort((moment, before))]) != 0).sum() > 3 * after.max()
        if each.is_owner and after.max() > before.max() and alternates:
            chosen = [*chosen, each]
    return chosen
