"""The most that cyclecast accepts. Each is checked before the memory for it is taken."""

from cyclecast.models.errors import UserError

FILE_BYTES = 2 * 2**30  # of one file, once unpacked
FILE_ROWS = 100_000_000
FILE_VALUES = 300_000_000  # rows times columns of numbers
COLUMNS = 20_000
FILES = 200_000
GRID_STEPS = 5_000_000
GRID_CELLS = 200_000_000  # steps times series
REMEMBERED_COLUMNS = 500  # of a wide file: enough to know its like again
CLASH_ROWS = 24  # that two tables may dispute before they count as different series


def check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise UserError(f"{count:,} {what} are more than the limit of {limit:,}. Split the data.")
