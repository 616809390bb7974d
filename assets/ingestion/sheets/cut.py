"""Whether a text that ends without a line break stops in the middle of its last cell.

Many whole files end that way too, so only what the cells above rule out counts as cut.
"""

import re

import pyarrow as pa

ROWS_ABOVE = 60
NUMBER = re.compile(r"[-+]?(\d+)(?:([.,])(\d+))?")
UNFINISHED = re.compile(r"[-+]|[-+]?\d+[.,]|[-+]?[\d.,]+[eE][-+]?")


def is_cut(column: pa.ChunkedArray) -> bool:
    *above, last = ((cell or "").strip() for cell in column[-ROWS_ABOVE:].to_pylist())
    above = [cell for cell in above if cell]
    if not (above and last) or last in above:
        return False
    numbers = [match for cell in above if (match := NUMBER.fullmatch(cell))]
    if 2 * len(numbers) <= len(above):  # dates and codes are all as long as each other
        has_digits = all(re.search(r"\d", cell) for cell in [*above, last])
        fixed = len(set(map(len, above))) == 1 and len(above) > 2 and len(above[0]) > 5
        return has_digits and fixed and len(last) < len(above[0])
    if UNFINISHED.fullmatch(last):
        return last != "-" or any(cell.startswith("-") for cell in above)
    own = NUMBER.fullmatch(last)
    return own is not None and (_lost_decimals(own, numbers) or _lost_digits(own, numbers))


def _lost_decimals(own: re.Match, above: list[re.Match]) -> bool:
    """A program that writes `59.30` or `60.0` does not write `59.3` or `59`."""
    decimals = [match[3] or "" for match in above]
    kept, fewest = len(own[3] or ""), min(map(len, decimals))
    if kept >= fewest:
        return False
    padded = any(cell.endswith("0") and len(cell) > max(kept, 1) for cell in decimals)
    unpadded_zero = not kept and "0" in decimals
    # Shortest spellings lack three decimals once in a thousand, which a cut is likelier than.
    return (
        unpadded_zero
        or (padded and len(set(map(len, decimals))) == 1)
        or (fewest - kept >= 3 and len(above) >= 20)
    )


def _lost_digits(own: re.Match, above: list[re.Match]) -> bool:
    """A whole number far below the others, which would be among them with a digit more."""
    sizes = [float(f"{match[1]}.{match[3] or 0}") for match in above[-20:]]
    value, low, high = int(own[1]), min(sizes), max(sizes)
    if own[3] or value == 0 or value >= low:
        return False
    if all(match[3] for match in above):
        return 2 * value < low
    return len(above) > 2 and low / value > max(3, high / low)
