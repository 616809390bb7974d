"""Units after numbers. Dashboards change the prefix from cell to cell: `866 W`, `1.04 kW`."""

import numpy as np
import pandas as pd

from cyclecast.assets.ingestion.names import UNITS

WITH_UNIT = r"^(?P<number>[-+−]?[\d.,' ]*\d)(?P<space> ?)(?P<unit>[A-Za-z°μΩ][^\d ]*\S*)$"
# Each spelling, as its base unit and how many of that it is.
SIZES: dict[str, tuple[str, float]] = {
    prefix + base: (base, size)
    for base in UNITS["prefixed"]
    for prefix, size in {"": 1.0, **UNITS["prefixes"]}.items()
} | {
    unit: (next(iter(family)), size)
    for family in UNITS["families"]
    for unit, size in family.items()
}
SIZES |= {unit: (unit, 1.0) for unit in UNITS["plain"]}
ALSO_MULTIPLES = ("m", "K", "B")


def split_units(cells: pd.Series, wanted: str) -> tuple[pd.Series, np.ndarray, str]:
    """The cells without their unit, what brings each to the column's unit, and that unit.

    It is `wanted` if that measures the same thing, or else the smallest that is not a fraction.
    A cell with a unit of something else keeps it, and so is no number.
    """
    nothing = cells, np.ones(len(cells)), ""
    if not cells.str.match(WITH_UNIT).any():
        return nothing
    parts = cells.str.extract(WITH_UNIT)
    counts = parts["unit"].value_counts()
    sizes = {unit: size for unit in counts.index if (size := _size(unit))}
    if not sizes or (wanted not in sizes and _are_multiples(parts, sizes)):
        return nothing
    base = next(iter(sizes.values()))[0]  # of the most common
    own = {unit: size for unit, (of, size) in sizes.items() if of == base}
    earlier = _size(wanted)
    if not (earlier and earlier[0] == base):
        wanted = min(own, key=lambda unit: (own[unit] < 1, abs(np.log(own[unit]))))
        earlier = base, own[wanted]
    scale = parts["unit"].map(own).to_numpy(float, na_value=np.nan) / earlier[1]
    return cells.where(np.isnan(scale), parts["number"]), np.nan_to_num(scale, nan=1.0), wanted


def _size(unit: str) -> tuple[str, float] | None:
    """Any ratio is a unit, as `m/s` is."""
    return SIZES.get(unit) or ((unit, 1.0) if "/" in unit or "°" in unit else None)


def _are_multiples(parts: pd.DataFrame, sizes: dict[str, tuple[str, float]]) -> bool:
    """`3.00 m` is a length and `300 K` a temperature, unless other cells say `950k` or `950`."""
    if not sizes.keys() <= set(ALSO_MULTIPLES):
        return False
    written = set(parts["unit"].dropna())
    all_kelvin = written == {"K"} and (parts["space"] == " ").mean() > 0.9
    return not (written == {"m"} or all_kelvin)
