"""Times, numbers and lists, as messages spell them."""

import difflib
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any


def when(time: Any) -> str:
    return str(time).removesuffix(" 00:00:00").removesuffix(":00")


def cell(value: Any) -> str:
    """Of a table, in the terminal or on a page."""
    if isinstance(value, datetime):
        return when(value)
    if isinstance(value, float):
        return f"{value:.5g}" if abs(value) < 1e5 else f"{value:.0f}"
    return str(value)


def some(texts: Iterable[str], most: int = 5, separator: str = ", ") -> str:
    listed = list(texts)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return separator.join(listed[:most]) + more


def did_you_mean(given: str, names: Iterable[str]) -> str:
    """A question that names the likeliest, such as 600036.SH for 600036 or sh600036. Or nothing."""
    plain, spelt = given[:256].strip().casefold(), {name.casefold(): name for name in names}
    part = code[0] if (code := re.search(r"\d{6}", plain)) else plain
    close = [plain] if plain in spelt else [name for name in spelt if part and part in name]
    close = close or difflib.get_close_matches(plain, spelt, cutoff=0.75)
    return f"Did you mean {' or '.join(spelt[name] for name in close[:3])}?" if close else ""
