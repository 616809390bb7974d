"""Files that are read together give what each gives alone."""

import pandas as pd
import pytest
from ingestion.helpers import DAYS, bars, save, walk

from cyclecast.assets.ingestion import pool
from cyclecast.assets.ingestion.files import find_files
from cyclecast.assets.ingestion.reading import Precedent
from cyclecast.assets.ingestion.settings import SourceSettings

SETTINGS = SourceSettings(paths=["data"])


def stock(number):
    return bars(walk(60 - number, number).round(2), f"60000{number}.SH", volume=7, note="x")


def with_change(number):
    """Only some show an action, and only short ones are trusted without."""
    rows = stock(number % 2).assign(code=f"60000{number}.SH")
    return rows.assign(涨跌额=rows["close"].diff().fillna(0).round(2) + (rows.index == number - 4))


def spoiled(change):
    return lambda number: (f"{number}.csv", change(stock(number)) if number == 4 else stock(number))


PLAIN = {
    "codes inside": lambda number: (f"{number}.csv", stock(number)),
    "codes in names": lambda number: (f"sz00000{number}.csv", stock(number).drop(columns="code")),
    "exchanges in names": lambda n: (
        f"{'sh' if n % 2 else 'sz'}00000{n // 2}.csv",
        stock(n).assign(code=f"00000{n // 2}"),
    ),
    "bases in names": lambda n: (f"{n}_{'qfq' if n % 2 else 'hfq'}.csv", stock(n // 2)),
    "dates in names": lambda n: (
        f"{DAYS[n]:%Y%m%d}.csv",
        f"code,close\n600000,{n + 1}\n000001,9\n",
    ),
    "several shapes": lambda n: (
        f"{n}.csv",
        pd.concat([stock(n), stock(n).assign(code=f"00000{n}.SZ")]).sort_values("date")[
            : n % 3 + 1
        ],
    ),
    "GBK": lambda n: (f"{n}.csv", stock(n).assign(名称="招商银行").to_csv().encode("gbk")),
    "the day's change": lambda number: (f"{number}.csv", with_change(number)),
}
ODD = {
    "a word": spoiled(lambda rows: rows.assign(close=["oops", *rows["close"][1:]])),
    "a blank close": spoiled(lambda rows: rows.assign(close=[None, *rows["close"][1:]])),
    "a repeated row": spoiled(lambda rows: pd.concat([rows, rows[:1]])),
    "an empty line": spoiled(lambda rows: rows.to_csv(index=False).replace("x\n", "x\n\n", 1)),
    "a footer": spoiled(lambda rows: rows.to_csv(index=False) + "Source: a broker\n"),
    "half-written": spoiled(lambda rows: rows.to_csv(index=False)[:-9]),
    "another header": spoiled(lambda rows: rows.rename(columns={"volume": "amount"})),
    "another file's rows": spoiled(lambda rows: stock(3)),
    "days first": lambda n: (f"{n}.csv", f"date,code,close\n{9 + n:02}/02/2024,600000,1\n"),
}


@pytest.mark.parametrize("case", [*PLAIN, *ODD])
def test_reading_together_equals_reading_one_at_a_time(project, case):
    for number in range(7):
        save(project, *(PLAIN | ODD)[case](number))
    jobs = [(file, "") for file in find_files(project, "d", SETTINGS)[0]]
    together = list(pool.attempt_all(jobs, SETTINGS, Precedent("prices"), False))
    assert case in ODD or sum(each.in_bulk for each in together) == 6
    for job, ours in zip(jobs, together, strict=True):
        alone = pool.attempt(job, SETTINGS, Precedent("prices"), False)
        assert (ours.sha256, str(ours.error)) == (alone.sha256, str(alone.error))
        for one, other in zip(ours.readings or [], alone.readings or [], strict=True):
            rows = (
                own.rows.dropna(axis=1, how="all").reset_index(drop=True) for own in (one, other)
            )
            pd.testing.assert_frame_equal(*rows)
            facts = ("shape", "columns", "notes", "layout", "span")
            assert [getattr(one, name) for name in facts] == [
                getattr(other, name) for name in facts
            ]
            assert len(one.rejected) == len(other.rejected)


@pytest.mark.parametrize("kind", ["prices", "series"])  # on threads, and in other processes
def test_many_files_come_back_in_order(project, monkeypatch, kind):
    monkeypatch.setattr(pool, "FEWEST_FILES", 10)
    monkeypatch.setattr(pool, "TASK_BYTES", 300)
    for number in range(30):
        save(project, f"{number}.csv", bars([number + 1], start=number))
    settings = SourceSettings(paths=["data"], kind=kind)
    jobs = [(file, "") for file in find_files(project, "d", settings)[0]]
    attempts = pool.attempt_all(jobs, settings, Precedent(kind), False)
    assert [each.readings[0].rows["value"].item() for each in attempts] == list(range(1, 31))
