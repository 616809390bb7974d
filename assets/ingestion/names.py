"""What headers mean and which vendor wrote them, looked up in `names.toml`."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.resources import files
from typing import Any
from zoneinfo import available_timezones

from cyclecast.models.errors import UserError

_TABLE = tomllib.loads((files(__package__) / "names.toml").read_text(encoding="utf-8"))
BASES = {word: basis for basis, words in _TABLE["basis"].items() for word in words}
WORDS: dict[str, list[str]] = _TABLE["words"]
ZONE_HOURS: dict[str, int] = _TABLE["zones"]
UNITS: dict[str, Any] = _TABLE["units"]


@lru_cache(maxsize=50_000)
def plain(header: str) -> str:
    """A header without its case, punctuation and units: `Adj. Close ($)` is `adjclose`."""
    text = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(
        r"\(.*?\)|\[.*?\]|每(10|十)?股|[ _]per[ _]?(10|share)([ _]shares)?$|[\W_]", "", text
    )


def _plain_lists(lists: dict[str, list[str]]) -> dict[str, list[str]]:
    return {key: [plain(name) for name in names] for key, names in lists.items()}


FORMAT_1_MEANINGS, _LATER = _plain_lists(_TABLE["meanings"]), _plain_lists(_TABLE["later_meanings"])
MEANINGS = {
    meaning: [*FORMAT_1_MEANINGS.get(meaning, []), *_LATER.get(meaning, [])]
    for meaning in FORMAT_1_MEANINGS | _LATER
}
ROLES = _plain_lists(_TABLE["roles"])
KNOWN = {name for names in MEANINGS.values() for name in names}
TICKER = re.compile(r"\^?[A-Z]{1,5}([-.][A-Z]{1,3})?|\d{4,6}(\.[A-Z]{1,2})?")


@dataclass(frozen=True)
class Vendor:
    name: str = ""
    has: Sequence[str] = ()
    one_of: Sequence[str] = ()
    lacks: Sequence[str] = ()
    basis: str | None = None
    applied: Sequence[str] = ()
    subtracts: bool = False  # its adjusted prices have dividends subtracted, not divided out
    header: Sequence[str] = ()
    ignored: Sequence[str] = ()
    columns: dict[str, str] = field(default_factory=dict)
    shares: dict[str, list[str]] = field(default_factory=dict)
    signed: bool = False  # a negative close is the middle of the quotes, on a day without trades
    not_data: str = ""  # what the file is instead


VENDORS = [Vendor(**vendor) for vendor in _TABLE["vendors"]]


def find_vendor(texts: Iterable[str], meanings: Set[str]) -> Vendor:
    seen = {plain(text) for text in texts}
    for vendor in VENDORS:
        has_one = not vendor.one_of or not seen.isdisjoint(map(plain, vendor.one_of))
        if (
            has_one
            and seen.issuperset(map(plain, vendor.has))
            and meanings.isdisjoint(vendor.lacks)
        ):
            return vendor
    return Vendor()


def _are_tickers(headers: Sequence[str]) -> bool:
    """Among the closes of many companies, LOW, OPEN and CASH are companies too."""
    tickers = sum(bool(TICKER.fullmatch(text)) and plain(text) not in KNOWN for text in headers)
    return 2 * tickers > len(headers) and set(MEANINGS["close"]).isdisjoint(map(plain, headers))


def find_columns(
    headers: Sequence[str], mapping: dict[str, str], format1: bool = False
) -> dict[str, list[int]]:
    """For each meaning that is present, the positions of the columns with its best name."""
    positions: dict[str, list[int]] = {}
    companies = WORDS["tickers"] if _are_tickers(headers) else []
    for position, header in enumerate(headers):
        if header not in companies or header in mapping.values():
            positions.setdefault(plain(header), []).append(position)
    found = {}
    for meaning, header in mapping.items():
        exact = [position for position, text in enumerate(headers) if text == header]
        if chosen := exact or positions.get(plain(header)):
            found[meaning] = chosen
    for meaning, names in (FORMAT_1_MEANINGS if format1 else MEANINGS).items():
        taken = {position for chosen in found.values() for position in chosen}
        free = (positions[name] for name in names if name in positions)
        best = next((chosen for chosen in free if taken.isdisjoint(chosen)), None)
        if best and meaning not in found:
            found[meaning] = best
    if "price" in found and not found.keys().isdisjoint(["open", "high", "low"]):
        found.setdefault("close", found.pop("price"))
    return found


def field_in_name(stem: str) -> str | None:
    """The meaning that a name ends in, as `hs300_adj_factor` does, or that is all of it."""
    words = re.findall(r"[^\W\d_]+", stem)
    endings = (plain("".join(words[at:])) for at in range(len(words)))
    return next((key for end in endings for key, names in MEANINGS.items() if end in names), None)


@lru_cache(maxsize=50_000)
def words_of(header: str) -> tuple[str, ...]:
    """`storeID` and `Store Id (new)` both begin with `store` and `id`."""
    text = re.sub(r"\(.*?\)|\[.*?\]", "", unicodedata.normalize("NFKC", header))
    return tuple(
        word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W_]+", text)
    )


def mentions(header: str, role: str) -> bool:
    """Whether a header, or one of its words, is among those of a role."""
    return not set(ROLES[role]).isdisjoint([*words_of(header), plain(header)])


def names_an_owner(header: str) -> bool:
    """Whether a header names what has series of its own: `store`, `item_nbr`, `load_area`."""
    words = [word for word in words_of(header) if word not in (*ROLES["id"], *ROLES["number"])]
    owners = (*ROLES["owner"], *ROLES["variable"])
    name = re.sub("(id|编号|编码|名称|代码)$", "", plain(header))
    return name in owners or (0 < len(words) <= 2 and words[-1] in owners)


def names_a_code(header: str) -> bool:
    """Whether a column's whole numbers stand for something: `PLANT_ID`, `InvoiceNo`, `zip`."""
    *before, last = words_of(header) or ("",)
    numbered = bool(before) and last == "no"
    return (
        numbered or last in ROLES["id"] or plain(header).endswith(("编号", "编码", "代码", "户号"))
    )


def names_an_id(header: str) -> bool:
    name = plain(header)
    is_code = name in MEANINGS["code"] or (names_a_code(header) and name not in ROLES["place"])
    return is_code or name in ROLES["party"] or names_an_owner(header)


def is_listed(name: str, listed: Sequence[str]) -> bool:
    """Whether a setting lists a series, by its whole name or by its column's."""
    return any(name == each or name.endswith(f"/{each}") for each in listed)


def zone_in(header: str) -> str | None:
    """The time zone that a header names beyond doubt."""
    if named := re.search(r"[A-Z][a-z]+/[A-Z][A-Za-z_]+", header):
        return named.group() if named.group() in available_timezones() else None
    if fixed := re.search(r"(?i)(?:utc|gmt) ?([-+])0?(\d\d?)(?::?00)?(?![\d:])", header):
        sign = "+" if fixed[1] == "-" else "-"  # these names count westwards
        return f"Etc/GMT{sign}{fixed[2]}" if int(fixed[2]) <= 12 else None
    for spelling, zone in _TABLE["zones_in_headers"].items():
        if re.search(rf"(?i)(?<![a-z]){spelling}(?![-+a-z])", header):
            return zone
    return None


def stated_basis(text: str) -> str | None:
    """The basis that a title, header or file name states, as in `600036_qfq` or `日线 前复权`."""
    words = re.findall(r"[a-z]+|.复权", text.lower())
    stated = {BASES[word] for word in words if word in BASES}
    return stated.pop() if len(stated) == 1 else None


def shares_per_figure(header: str, setting: int | None) -> int:
    """Chinese sources quote actions for one share or for ten, and do not always say which."""
    if setting:
        return setting
    if re.search(r"(?i)(10|十)股|per[ _]?10(?!\d)|/ ?10(?!\d)", header):
        return 10
    if header.isascii() or "每股" in header or "/股" in header:
        return 1
    raise UserError(
        f"column {header!r} does not say whether it is for 1 share or for 10. "
        "Set actions_per_shares=1 or actions_per_shares=10."
    )
