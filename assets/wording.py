"""Times and lists, as messages spell them."""

from collections.abc import Iterable
from typing import Any


def when(time: Any) -> str:
    return str(time).removesuffix(" 00:00:00").removesuffix(":00")


def some(texts: Iterable[str], most: int = 5, separator: str = ", ") -> str:
    listed = list(texts)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return separator.join(listed[:most]) + more
