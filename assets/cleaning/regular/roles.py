"""What each column of regular series is for: a target, a covariate, or nothing, and why.

It is decided here and not in the reader, because only all the files together show it.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.names import (
    ROLES,
    mentions,
    names_a_code,
    names_an_owner,
    plain,
    words_of,
)
from cyclecast.assets.ingestion.reading import ATTRIBUTE, CONSTANT, FLAG, TEXT
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.profile import Layout
from cyclecast.models.errors import UserError

TARGET, KNOWN, PAST, STATIC = "target", "known covariate", "past covariate", "static covariate"
FEWEST_ROWS = 10  # of an id, to show that a column is constant and not merely slow
ID_AND_COLUMN = re.compile(r"([^/(\[]+)/(.+)")


def split_names(names: pd.Series, layouts: list[Layout], settings: SourceSettings) -> pd.DataFrame:
    """The `owner` and `column` of each name. A series without an id has no owner."""
    with_ids = [each for each in layouts if each.ids or settings.series_from_file]
    suffixes = {header for layout in with_ids for header in layout.values}
    suffixes.update(settings.timed_covariates)
    headers = {header for layout in layouts for header in layout.values}
    bare = next((layout.bare for layout in layouts if layout.bare), None)
    by_variable = any(
        len(each.ids) > 1 and plain(each.ids[-1]) in ROLES["variable"] for each in layouts
    )

    def split(name: str) -> tuple[str | None, str]:
        for cut in re.finditer("/", name):
            if name[cut.end() :] in suffixes:
                return name[: cut.start()], name[cut.end() :]
        if name in headers or name in settings.timed_covariates:
            return None, name
        if bare:  # `S1/humidity`, where a column says which quantity a row holds
            return name.rpartition("/")[::2] if by_variable and "/" in name else (name, bare)
        parts = ID_AND_COLUMN.fullmatch(name)  # its file was read before layouts were kept
        return (parts[1], parts[2]) if parts else (None, name)

    return pd.DataFrame(map(split, names), names.index, ["owner", "column"], dtype="str")


def listed(series: pd.DataFrame, settings: SourceSettings, setting: str) -> np.ndarray:
    """Which series a setting lists, by their whole name or by their column's."""
    found = np.zeros(len(series), bool)
    names, columns = series["series_id"], series["column"]
    for name in getattr(settings, setting) or ():
        own = (names == name) | (columns == name) | names.str.endswith(f"/{name}")
        if not own.any():
            choices = ", ".join((columns.unique() if columns.nunique() > 1 else names)[:30])
            raise UserError(f"{setting} lists {name!r}, which is no series. There are: {choices}.")
        found |= own.to_numpy()
    return found


def assign_roles(
    series: pd.DataFrame,
    layouts: list[Layout],
    settings: SourceSettings,
    earlier: dict[str, str],
    format1: bool,
) -> pd.Series:
    """`series` has each one's figures, which are blank for those that are only a constant."""
    read_as = {header: role for layout in layouts for header, role in layout.roles.items()}
    has_rows = series["row_count"].notna()
    columns = _column_figures(series)
    # Beside an id or a name, columns are fields of one thing. Otherwise they are its peers.
    has_ids = any(layout.ids for layout in layouts) or TEXT in read_as.values()
    usual = {
        name: _usual_role(str(name), own, read_as.get(str(name)), has_ids, earlier.get(str(name)))
        for name, own in zip(columns.index, columns.itertuples(), strict=True)
    }
    roles = series["column"].map(usual).astype(object)
    if format1:
        roles[has_rows] = TARGET
    if settings.static_covariates is not None:
        roles[roles == STATIC] = "not among static_covariates"
    chosen = {
        role: listed(series, settings, setting)
        for role, setting in (
            (TARGET, "targets"),
            (STATIC, "static_covariates"),
            (PAST, "past_covariates"),
            (KNOWN, "known_covariates"),
        )
    }
    if settings.targets:
        roles[roles == TARGET] = "not among targets"
    for role, own in chosen.items():
        roles[own & has_rows if role == TARGET else own] = role
    spare = has_rows & ~np.any(list(chosen.values()), axis=0)
    if not (settings.targets or (roles == TARGET).any()):
        varies = spare & (series["high"] > series["low"]).groupby(series["column"]).transform("any")
        roles[varies if varies.any() else spare] = TARGET
    if not (roles == TARGET).any():
        raise UserError("Every series is listed as a covariate, so there is nothing to forecast.")
    return roles


def _column_figures(series: pd.DataFrame) -> pd.DataFrame:
    owner_rows = series["row_count"].groupby(series["owner"]).transform("max")
    cells = series.assign(
        varies=(series["high"] > series["low"]) | series["changes"],
        shown=series["value"].fillna(pd.Series(pd.factorize(series["label"])[0])),
        seen=series["row_count"].fillna(owner_rows).fillna(FEWEST_ROWS),
    )
    return cells.groupby("column").agg(
        owners=("series_id", "size"),
        has_rows=("row_count", "count"),
        varies=("varies", "any"),
        different=("shown", "nunique"),
        seen=("seen", "median"),
        low=("low", "min"),
        high=("high", "max"),
        whole=("whole", "all"),
    )


def _usual_role(
    name: str, own: Any, read_as: str | None, has_ids: bool, earlier: str | None
) -> str:
    words, whole_name = words_of(name) or ("",), plain(name)
    # A plant that grows keeps its capacity as an attribute, and a quiet week retires no target.
    is_shown = own.seen >= FEWEST_ROWS or earlier == CONSTANT
    is_constant = not own.varies and is_shown and earlier != TARGET
    if earlier == STATIC or (own.different > 1 and (is_constant or read_as == ATTRIBUTE)):
        return STATIC
    if not own.has_rows:
        return TEXT if own.varies else CONSTANT
    if whole_name in ROLES["coordinate"] or words[-1] in ROLES["coordinate"]:
        return "a coordinate"
    if (own.whole and names_a_code(name)) or (not own.varies and names_an_owner(name)):
        return "an id"
    is_binary = own.whole and own.low >= 0 and own.high <= 1
    is_switch = is_binary and mentions(name, "switch")
    if read_as == FLAG or is_switch or (own.whole and words[-1] in ROLES["flag"]):
        return FLAG
    if whole_name in ROLES["calendar"] and (own.whole or "decimal" in whole_name):
        return "part of the calendar"
    if whole_name in ROLES["row_number"] and own.whole and own.high - own.low + 1 >= own.seen:
        return "row number"
    if whole_name in ROLES["derived"]:
        return "the change of another column"
    named = mentions(name, "attribute")
    if is_constant and (named or own.owners > 1 or (has_ids and own.high != 0)):
        return CONSTANT
    return TARGET
