import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cyclecast.models.data.screening import (
    REASONS,
    USUAL,
    Reason,
    believed_after,
    screen_prices,
    screen_readings,
    suspects,
    usual_of,
)
from cyclecast.models.data.screening.verdicts import pace_of
from cyclecast.models.data.timeline import Timeline

HOURS, DAYS, MONTHS = (Timeline(frequency=name) for name in ("h", "D", "MS"))
SEEDS = st.integers(0, 10_000)


def load(rows=1_000, day=24, seed=0):
    noise = np.random.default_rng(seed).normal(0, 3, rows)
    return (100 - 25 * np.cos(2 * np.pi * np.arange(rows) / day) + noise).round(2)


def solar(rows=1_000, seed=0):
    sun = np.maximum(-np.cos(2 * np.pi * (np.arange(rows) + 0.1) / 24), 0) ** 2
    return (500 * sun * np.random.default_rng(seed).uniform(0.2, 1, rows)).round(2)


def masked(column, timeline=HOURS, usual=None):
    return np.flatnonzero(screen_readings(np.c_[column].astype(float), timeline, usual)).tolist()


def faulty(seed, rows=260):
    """Series of several sorts, with gaps and faults at random."""
    rng = np.random.default_rng(seed)
    sorts = [load(rows, 7, seed), solar(rows, seed), rng.poisson(8, rows), rng.normal(size=rows)]
    values = np.column_stack([*sorts, rng.lognormal(0, 2, rows) * (rng.random(rows) < 0.2)])
    for _ in range(14):
        start, column = rng.integers(rows), rng.integers(5)
        part = values[start : start + rng.choice([1, 1, 3, 9, 30]), column]
        part[:] = [100 * part, part / 100, 0, part[0], 65535, np.nan][rng.integers(6)]
    return np.where(rng.random(values.shape) < 0.03 * (seed % 2), np.nan, values)


def walk(values, pace):
    """The rules, row by row, each figure worked out afresh from the rows before."""
    patience, day, memory, rows = pace.patience, pace.day, pace.memory, []

    def back(far, near=1):
        return rows[max(len(rows) - far, 0) : max(len(rows) - near + 1, 0)]

    def total(name, far=memory, near=1):
        return sum(row[name] for row in back(far, near))

    def habit(name):
        span = memory + patience, patience + 1
        return total(name, *span) > 0.05 * total("read", *span)

    def real(name, among):
        goes_on = 3 * total(name, patience - 1) > total(among, patience - 1)
        recurs = all(total(name, k * pace.cycle, k * pace.cycle) for k in (1, 2))
        return (total(name, 2 * patience, patience) and goes_on) or recurs

    for value in values:
        read, zero = not math.isnan(value), value == 0
        sized = read and not zero
        size = math.log(abs(value)) if sized else 0.0
        trusted = [row for row in back(memory) if row["trusted"]]
        count, readings = len(trusted), total("read")
        height = size - sum(row["size"] for row in trusted) / count if sized and count else 0.0
        deviation = sum(min(abs(row["height"]), 1) for row in trusted) / max(count, 1)
        known = readings >= max(24, pace.cycle if pace.anniversaries else 0)
        seen = [row for row in rows if row["read"]]
        repeats = seen[-1]["repeats"] + 1 if seen and seen[-1]["value"] == value else 0
        pairs, sticks = total("pair") / max(readings, 1), habit("sticking")
        dropped, often_zero = zero or height < -3.4, habit("dropped")

        bar = 3.4 if often_zero or sticks or count < 24 else min(max(15 * deviation, 2.1), 3.4)
        high, experienced = count < 3 or height > bar, total("trusted", len(rows), day) >= 24
        top = -math.inf
        for at, row in enumerate(back(len(rows), day)):
            near = any(other["strange"] for other in rows[max(at - day, 0) : at + day])
            if row["trusted"] and not near and (not row["high"] or row["experienced"]):
                top = max(top, row["size"])
        mature, above = experienced and top > -math.inf, size - top
        if mature:
            far = (high and above > bar - 1.1) or (
                height > 3.9 and deviation < 0.4 and above > 0.01
            )
        else:
            far = count >= 3 and height > 3.9 + 10 * deviation**2
        far = far and sized
        strange = far or bool(
            sized and mature and total("far", day) and above > 0.7 and height > 1.1
        )

        lows = (seen[-1]["lows"] if seen else 0) + 1 if dropped else 0
        sudden = next((row["ordinary"] for row in seen[::-1] if not row["dropped"]), True)
        bound = 0.2 + (readings / 800 if pairs < 0.03 else 0)
        keeps_away = 200 * total("middling") <= readings and deviation < bound
        drop = (keeps_away and (sudden or zero)) or (sudden and lows >= max(6, day // 4))
        drop = drop and dropped and known and not often_zero and not sticks
        stuck = repeats > max(4, day // 12) - 0.5 + 100 * pairs and size <= top - 0.01
        stuck = stuck and sized and known and not (sticks or strange or drop)

        reason = Reason.FINE
        others = [row["size"] for row in back(memory) if row["strange"]]
        if strange and not (real("strange", "sized") and size - np.mean(others) < 3.4):
            reason = Reason.SPIKE
        holiday = any(total("drop", ago, ago) for ago in pace.anniversaries)
        if drop and not real("drop", "read") and not holiday:
            reason = Reason.DROP
        if stuck and not real("stuck", "read"):
            reason = Reason.STUCK
        row = {"value": value, "read": read, "sized": sized, "size": size, "height": height}
        row |= {"repeats": repeats, "pair": repeats == 1, "sticking": repeats >= 3 and sized}
        row |= {"dropped": dropped, "middling": height < -1.6 and not dropped, "lows": lows}
        row |= {"ordinary": height > -0.5 - 2 * deviation, "experienced": experienced}
        row |= {"high": high, "far": far, "strange": strange, "drop": drop, "stuck": stuck}
        rows.append(row | {"trusted": sized and not reason, "reason": reason})
    return [row["reason"] for row in rows]


@pytest.mark.parametrize("frequency", ["6h", "D", "MS"])
def test_the_screen_equals_a_walk_from_row_to_row(frequency):
    timeline, found = Timeline(frequency=frequency), set()
    for seed in range(4):
        values = faulty(seed)
        reasons = screen_readings(values, timeline)
        assert reasons.T.tolist() == [walk(column, pace_of(timeline)) for column in values.T]
        found.update(reasons.ravel())
    assert found == {Reason.FINE, Reason.SPIKE, Reason.DROP, Reason.STUCK}


@given(SEEDS, st.integers(0, 260), st.sampled_from([HOURS, DAYS, MONTHS]))
def test_later_rows_other_series_and_units_change_no_verdict(seed, rows, timeline):
    values = faulty(seed)
    reasons = screen_readings(values, timeline)
    assert (screen_readings(values[:rows], timeline) == reasons[:rows]).all()
    assert (screen_readings(values[:, [seed % 5]], timeline) == reasons[:, [seed % 5]]).all()
    assert (screen_readings(values * [1e-9, -1, 3.6, 1e12, 7], timeline) == reasons).all()


@pytest.mark.parametrize("row", [3, 30, 500, 999])
def test_a_spike_is_masked_and_nothing_else(row):
    values = load()
    values[row] = 65535
    assert masked(values) == [row]


@pytest.mark.parametrize("first", [0, 1, 10, 200])
def test_spikes_never_become_usual(first):
    values, later = load(), list(range(300, 1000, 50))
    values[first], values[later] = 65535, 5_000 * 1.5 ** np.arange(len(later))
    assert [row for row in masked(values) if row != first] == later


@pytest.mark.parametrize("factor", [100, 0.01, 0])
def test_each_faulty_day_is_masked_whole(factor):
    values, days = load(2_000), [*range(1_200, 1_224), *range(1_500, 1_548)]
    values[days] *= factor
    assert masked(values) == days


def test_a_solar_day_in_other_units_is_masked_from_the_morning_on():
    values = solar()
    values[720:744] *= 100
    values[840:864] *= 100
    kept = np.delete(values, masked(values))
    assert kept.max() < 10 * 500
    assert all(row // 24 in (30, 35) for row in masked(values))


def test_a_stuck_meter_is_masked_from_its_fifth_equal_reading_even_across_gaps():
    values = load()
    values[900:940] = values[900]
    values[920] = np.nan
    assert masked(values) == [row for row in range(904, 940) if row != 920]


@pytest.mark.parametrize("factor", [100, 0.01, 0])
@pytest.mark.parametrize(("frequency", "rows"), [("10min", 432), ("h", 72), ("D", 5), ("MS", 2)])
def test_a_change_that_lasts_is_believed_and_so_is_its_end(frequency, rows, factor):
    timeline, start = Timeline(frequency=frequency), 20 * rows
    values = load(start + 6 * rows, 12)
    values[start : start + 3 * rows] *= factor
    assert believed_after(timeline) == rows
    assert masked(values, timeline) == list(range(start, start + rows))


def test_a_believed_glitch_hides_no_spike_during_it_or_after_it():
    values = load(1_500)
    values[800:1_000] *= 100
    values[950], values[1_300] = 1e7, 9_000
    assert masked(values) == [*range(800, 872), 950, 1_300]


def test_series_with_odd_habits_are_left_alone():
    rng, days = np.random.default_rng(0), np.arange(700)
    habits = [
        rng.poisson(200, 700) * (days % 7 != 6),  # closed on Sundays
        rng.gamma(0.5, 6, 700).round(1) * (rng.random(700) < 0.15),  # rain
        rng.poisson(0.05, 700),
        rng.poisson(5, 700),
        rng.choice([0, 16, 21, 55], 700)[(rng.random(700) < 0.1).cumsum()],  # a set point
        np.exp(0.03 * days + rng.normal(0, 0.1, 700)),
        np.where(days < 600, 0, rng.normal(2_000, 100, 700)),  # it wakes
        np.minimum(rng.normal(85, 12, 700), 100),
        rng.normal(size=700),
        np.full(700, 7.5),
        np.full(700, np.nan),
    ]
    for timeline in HOURS, DAYS, MONTHS:
        assert not screen_readings(np.column_stack(habits), timeline).any()
    assert not masked(solar())


def test_a_closing_day_that_comes_back_is_believed():
    values = load(800, 7)
    values[[200, 565]] = 0
    values[650::7] = 0
    assert masked(values, DAYS) == [200, 650, 657]


def test_a_summary_gives_a_short_history_the_verdicts_of_the_whole():
    plant = solar(3_000) * np.where(np.arange(3_000) < 2_800, 1, 0.04)  # dull days, then sun
    values = np.column_stack([load(3_000), load(3_000, seed=1), plant, load(3_000, seed=2)])
    values[2_800, 0], values[2_820:2_860, 1], values[2_990, 2] = 65535, 0, 400
    whole, usual = screen_readings(values, HOURS)[2_800:], usual_of(values[:2_000], HOURS)
    assert usual.shape == (4, len(USUAL))
    usual[3] = np.nan  # a series that is new
    assert (screen_readings(values[2_800:], HOURS, usual) == whole).all()
    assert (screen_readings(values[2_800:], HOURS) != whole).any(axis=0)[:3].all()


def test_suspects_are_listed_with_their_reason():
    values, times = np.c_[load(), load()], pd.date_range("2024", periods=1_000, freq="h")
    values[700, 1] = 65535
    listed = suspects(screen_readings(values, HOURS), values, times, ("a", "b"))
    assert listed.to_numpy().tolist() == [["b", times[700], 65535, REASONS[Reason.SPIKE]]]


def closes(rows=200, stocks=1, seed=0):
    return 20 * np.exp(np.random.default_rng(seed).normal(0, 0.02, (rows, stocks)).cumsum(axis=0))


def jumps(values, name="ACME", **options):
    return np.flatnonzero(screen_prices(values, series=[name], **options)).tolist()


def test_a_day_of_all_stocks_in_other_units_is_masked():
    values = closes(stocks=100)
    values[150] *= 100
    values[120:150, 0] = values[:148, 1] = np.nan  # one resumes that day, and one is new
    assert np.argwhere(screen_prices(values)).tolist() == [[150, stock] for stock in range(100)]


@pytest.mark.parametrize(("factor", "name"), [(10, "ACME"), (0.1, "ACME"), (1.7, "600036.SH")])
def test_a_mistyped_close_is_masked_and_the_next_is_not(factor, name):
    values = closes()
    values[[100, 102, 199]] *= factor
    assert jumps(values, name) == [100, 102, 199]


def test_a_typo_too_small_to_tell_does_not_condemn_the_next_close():
    values = closes()
    values[100], values[101] = 5.9 * values[99], 0.9 * values[99]
    assert not jumps(values)


def test_real_moves_survive():
    crash, listing, resumption, coin = (closes(seed=seed) for seed in range(4))
    crash[100:] *= 0.2
    listing[1:] *= 12
    resumption[100:140], resumption[140:] = np.nan, 9 * resumption[140:]
    coin[100:] *= np.r_[0.47, 0.27, 0.017, 0.001, np.full(96, 1e-5)][:, None]
    assert not jumps(crash) + jumps(coin, "LUNA-USD")
    assert not jumps(listing, "301001.SZ") + jumps(resumption, "000792.SZ")


@pytest.mark.parametrize(("timeline", "rows"), [(DAYS, 5), (HOURS, 72)])
def test_a_new_price_level_is_believed_and_so_is_its_end(timeline, rows):
    values = closes(300)
    values[100 : 100 + 2 * rows + 3] *= 100
    assert jumps(values, timeline=timeline) == list(range(100, 100 + rows))


def walk_closes(values, limited):
    """The rules for daily closes, row by row."""
    trusted, waiting, former, changed, found = [], [], math.nan, 0, []
    for number, row in enumerate(np.flatnonzero(values > 0)):
        price = math.log(values[row])
        if trusted:
            (last_number, last_row, last), recent = trusted[-1], [p for *_, p in trusted[-6:]]
            bound = min(0.4 * (row - last_row), 1.8) if limited else 1.8
            if last_number < 5 or [*waiting, row][0] - last_row > 10:
                bound = 3.9
            if (move := np.abs(np.diff(recent)).max(initial=0)) > 0.3:
                bound = max(bound, 4 * move)
            back = number - changed <= 100 and abs(price - former) <= 0.4
            if abs(price - last) > bound:
                if not back and len(waiting) < 5:
                    waiting.append(row)
                    found.append(row)
                    continue
                former, changed, trusted = (math.nan if back else last), number, []
        trusted, waiting = [*trusted, (number, row, price)], []
    return found


@given(SEEDS, st.integers(0, 200), st.booleans())
def test_prices_are_screened_as_by_a_walk_and_regardless_of_level_or_later_rows(
    seed, rows, limited
):
    rng, values, name = np.random.default_rng(seed), closes(seed=seed), "0.SZ" if limited else "X"
    for start in rng.integers(200, size=12):
        values[start : start + rng.choice([1, 2, 14])] *= rng.choice([100, 0.1, 2, np.nan])
    found = jumps(values, name)
    assert found == walk_closes(values[:, 0], limited)
    assert jumps(values[:rows] * 0.037, name) == [row for row in found if row < rows]
