"""What names a series, and what is a target."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ingestion.helpers import DAYS, bars, crossed, load, pull, read, save, table, understood

from cyclecast.assets.ingestion.read import read_file
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.models.errors import UserError

DATES = pd.date_range("2024-01-01", periods=20, unit="us")


def with_values(rows, name="y"):
    return rows.assign(**{name: np.arange(len(rows)) * 1.5})


def zones():
    """One zone in 150 has two areas."""
    rows = crossed(area=[f"A{number}" for number in range(150)], date=DATES)
    return rows.assign(zone=rows["area"].replace("A1", "A0").str.replace("A", "Z"))[
        ["date", "zone", "area"]
    ]


IDS = {
    "Store": crossed(Store=[1, 2], date=DATES),
    "store,item": crossed(date=DATES, store=[1, 2], item=[1, 2]),
    "store,family": crossed(date=DATES, store=["north", "south"], family=["bread", "a/b"]),
    "a": crossed(date=DATES, a=[101, 102, 103]),
    "area": zones(),
    "sensor_id,_field": crossed(_field=["rh", "t"], sensor_id=["S1", "S2"], date=DATES),
    "Entity": crossed(Entity=["France", "World"], date=DATES).assign(
        Code=["FRA"] * 20 + [None] * 20
    ),
    "State,Country": pd.concat(
        pd.DataFrame({"State": state, "Country": country, "date": DATES})
        for state, country in ((None, "Italy"), ("Hubei", "China"), ("Anhui", "China"))
    ),
    "device": pd.DataFrame(
        {"date": pd.date_range("2024", periods=40, freq="7min"), "device": ["a", "b"] * 20}
    ),
}


@pytest.mark.parametrize("ids", IDS)
def test_the_ids_are_the_columns_that_make_the_rows_unique(ids):
    rows = with_values(IDS[ids])
    reading = read(rows.to_csv(index=False), "data/export.csv")
    assert (reading.columns["code"], reading.rejected) == (ids, [])
    assert sorted(reading.rows["value"]) == rows["y"].tolist()
    assert reading.rows["series_id"].nunique() == len(rows.drop_duplicates(ids.split(",")))


@settings(max_examples=10)
@given(st.permutations(["date", "store", "item", "sky", "units"]), st.integers(0, 99))
def test_no_order_of_columns_or_rows_turns_a_count_or_a_category_into_an_id(columns, seed):
    random, rows = np.random.default_rng(seed), crossed(date=DATES, store=[1, 2, 3], item=[7, 8])
    rows = rows.assign(sky=random.choice(["sun", "rain"], 120), units=random.integers(0, 40, 120))
    reading = read(rows[columns].sample(frac=1, random_state=seed).to_csv(index=False), "a/b.csv")
    assert sorted(reading.layout.ids) == ["item", "store"] and len(reading.rows) == 120


def test_a_slip_in_an_ids_spelling_starts_no_series_unless_both_have_rows_at_once():
    rows = with_values(crossed(date=DATES, item=["Reë Bîlô-Noçlânö", "milk"]))
    rows.loc[[1, 3, 5], "item"] = ["Milk", "milk.", "ｍｉｌｋ"]
    assert set(read(rows.to_csv(index=False)).rows["series_id"]) == {"Reë Bîlô-Noçlânö", "milk"}
    both = with_values(crossed(date=DATES, key=["aB", "Ab"]))
    assert read(both.to_csv(index=False)).rows["series_id"].nunique() == 2


def test_ids_without_a_value_to_forecast_are_named(tmp_path):
    rows = with_values(crossed(site=["a", "b", "c"], date=DATES)).assign(temp=np.arange(60) / 2)
    rows.loc[20:, "y"] = rows.loc[40:, "temp"] = None
    warnings = understood(tmp_path, rows, known_covariates=["temp"])[1].warnings
    assert [warning.partition(": ")[2] for warning in warnings] == ["b.", "c."]


@pytest.mark.parametrize("code", ["store", "item,store", ["store", "item"]])
def test_ids_that_are_given_get_what_else_they_need(code):
    reading = read(with_values(IDS["store,item"]).to_csv(index=False), columns={"code": code})
    assert sorted(set(reading.rows["series_id"])) == ["1/1", "1/2", "2/1", "2/2"]


def test_a_meter_that_replaces_another_carries_on_its_series():
    rows = pd.DataFrame({"date": DATES, "meter": ["old"] * 10 + ["new"] * 10})
    assert set(read(with_values(rows).to_csv(index=False)).rows["series_id"]) == {"y"}


def test_a_later_file_keeps_the_names_that_it_could_not_show_by_itself(project):
    rows = with_values(crossed(date=DATES, store=[1, 2], item=[1, 2])).assign(returns=1.5)
    save(project, "a.csv", rows[:-4])
    names = load(project, targets=["y"]).examples
    save(project, "b.csv", rows[-2:].assign(returns=None))
    assert load(project, targets=["y"]).examples == names == ["1/1/y", "1/2/y", "2/1/y", "2/2/y"]
    assert table(project, "series")["row_count"].tolist() == [19, 19, 20, 20]


def test_a_series_whose_every_row_is_set_aside_is_named(tmp_path):
    rows = with_values(crossed(site=["a", "b"], date=DATES))
    rows.loc[rows["site"] == "b", "y"] = -9999
    assert (
        "1 series was set aside: b (missing-value code)"
        in understood(tmp_path, rows)[1].warnings[0]
    )


def test_ids_flags_coordinates_and_calendar_columns_are_no_targets(tmp_path):
    others = {
        "PLANT_ID": (4100001, "an id"),
        "InvoiceNo": (range(20), "an id"),
        "is_verified": ([True, False] * 10, "a flag"),
        "Holiday_Flag": ([0, 1] * 10, "a flag"),
        "LATITUDE": (40.5, "a coordinate"),
        "ELEVATION": (42.7, "constant"),
        "DayOfWeek": (DATES.day_of_week, "part of the calendar"),
        "日增长率": (np.arange(20) / 7, "the change of another column"),
    }
    rows = with_values(
        pd.DataFrame({"date": DATES} | {name: own for name, (own, _) in others.items()})
    )
    rows = rows.assign(NO=range(5, 25), idle=0, stuck=7.5, occupied=[0, 1] * 10)
    rows["NO"] //= 2
    values, profile = understood(tmp_path, rows)
    assert list(values) == ["NO", "idle", "occupied", "stuck", "y"]
    assert profile.roles == {name: role for name, (_, role) in others.items()} | dict.fromkeys(
        values, "target"
    )
    assert list(understood(tmp_path, rows, targets=["Holiday_Flag"])[0]) == ["Holiday_Flag"]
    assert list(understood(tmp_path, rows[["date", "Holiday_Flag"]])[0]) == ["Holiday_Flag"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["866 W", "1.02 kW", "0"], [866, 1020, 0]),
        (["1.02 kW", "2 kW"], [1.02, 2]),
        (["3.00 m", "2.5 m"], [3, 2.5]),
        (["3.00 m", "80 cm"], [3, 0.8]),
        (["1.5m", "900k"], [1.5e6, 9e5]),
        (["300 K", "290 K"], [300, 290]),
        (["21.3 °C", "-2 ℃"], [21.3, -2]),
        (["512 B", "2 KiB"], [512, 2048]),
        (['"1,5 km/h"', '"2,25 km/h"'], [1.5, 2.25]),
    ],
)
def test_a_unit_is_no_multiple_and_no_text(cells, numbers):
    text = "".join(f"{day:%F},{cell}\n" for day, cell in zip(DATES, cells, strict=False))
    assert read(f"date,x\n{text}").rows["value"].tolist() == pytest.approx(numbers)


def test_a_later_file_is_converted_to_the_unit_of_the_first(project):
    save(project, "a.csv", "date,power\n2024-01-01,866 W\n2024-01-02,1.02 kW\n")
    pull(project)
    save(project, "b.csv", "date,power\n2024-01-03,1.1 kW\n2024-01-04,1.2 kW\n")
    pull(project)
    assert table(project, "raw")["value"].tolist() == pytest.approx([866, 1020, 1100, 1200])


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("data/005930.KS.csv", "005930.KS"),
        ("data/005930.csv", "005930"),
        ("data/SP_SPX, 1D_until231218.csv", "SP_SPX"),
        ("data/AAPL_200115.csv", "AAPL"),
        ("data/200012.csv", "200012.SZ"),
        ("data/kline600036.csv", "600036.SH"),
    ],
)
def test_digits_in_a_name_do_not_make_a_shenzhen_stock(file, code):
    assert set(read("date,close\n2024-01-12,1\n", file).rows["series_id"]) == {code}


def test_a_column_of_index_codes_names_shanghais_indices():
    text = "Indexcd\tTrddt\tClsindex\n000001\t2023-01-03\t3044.27\n399001\t2023-01-03\t11117.1\n"
    assert read(text, "data/TRD.txt").rows["series_id"].tolist() == ["000001.SH", "399001.SZ"]


def test_a_bond_under_a_companys_symbol_does_not_cost_it_its_shares():
    text = "SYMBOL,SERIES,CLOSE,TIMESTAMP\nALPHA,EQ,3546.9,02-JAN-2023\nALPHA,N2,32.3,02-JAN-2023\n"
    reading = read(text)
    assert reading.rows[["series_id", "value"]].values.tolist() == [["ALPHA", 3546.9]]
    assert reading.rejected[0]["reason"].tolist() == ["not an ordinary share"]


def test_crsp_prices_lose_their_sign_and_are_divided_by_their_factor(tmp_path):
    rows = pd.DataFrame({"PERMNO": 10001, "date": DAYS[2:5], "TICKER": ["A", "A", "B"]})
    values, _ = understood(tmp_path, rows.assign(PRC=[120, -122, 60], CFACPR=[2, 2, 1]))
    assert values["10001"].tolist() == [60, 61, 60]


def test_bars_whose_headers_share_a_prefix_are_one_stock_each():
    fields = ("Open", "High", "Low", "Close")
    rows = pd.DataFrame(
        {f"{name}.{field}": price for name, price in (("KO", 5), ("VIX", 9)) for field in fields},
        DAYS,
    )
    readings = read_file("data/a.csv", rows.to_csv().encode(), SourceSettings())
    assert [own.rows[["series_id", "high"]].values[0].tolist() for own in readings] == [
        ["KO", 5],
        ["VIX", 9],
    ]


RATIOS = {
    "long.csv": bars([0.9, 0.8]).rename(columns={"close": "pbMRQ"}),
    "alpha.csv": bars([0.9, 0.8]).rename(columns={"close": "my_alpha"}),
    "pb.csv": bars([0.9, 0.8]).rename(columns={"close": "value"}),
    "600036.SH_ratios.csv": pd.DataFrame({"date": DAYS[:2], "PB": [0.9, 0.8]}),
    "pe_ttm.csv": pd.DataFrame({"date": DAYS[:2], "600036.SH": [0.9, 0.8]}),
}


@pytest.mark.parametrize("kind", [None, "prices"])
@pytest.mark.parametrize("name", RATIOS)
def test_another_figure_of_a_stock_never_replaces_its_close(project, name, kind):
    save(project, "bars.csv", bars([10, 11]))
    save(project, name, RATIOS[name])
    assert (
        f"Passed over 1 file(s), such as data/{name}"
        in pull(project, strict=True, kind=kind).notes[0]
    )
    assert table(project, "raw")["value"].tolist() == [10, 11]


def test_a_lone_column_is_the_close_only_if_it_can_be_nothing_else(project):
    with pytest.raises(UserError, match=r"\(pbMRQ\) is known as a closing price"):
        read(RATIOS["long.csv"].to_csv(index=False), kind="prices")
    for night in range(2):
        save(
            project, f"{night}.csv", bars([10 + night], start=night).rename(columns={"close": "PX"})
        )
        pull(project, strict=True, kind="prices")
    assert table(project, "raw")["value"].tolist() == [10, 11]


def unended(*cells):
    return "date,x\n" + "\n".join(
        f"{day:%F},{cell}" for day, cell in zip(DAYS, cells, strict=False)
    )


@pytest.mark.parametrize(
    "cells",
    [
        ("59.38", "5"),
        ("59.38", "61.02", "59."),
        ("59.30", "61.02", "59.3"),
        ("60.0", "61.2", "59"),
        ("5938", "6102", "6011", "59"),
        ("-1.5", "2.5", "-"),
    ],
)
def test_a_short_file_cut_in_its_last_cell_is_refused(cells):
    with pytest.raises(UserError, match=f"middle of line {len(cells) + 1}"):
        read(unended(*cells))
    assert len(read(unended(*cells) + "\n").rows) >= len(cells) - 1


@settings(max_examples=60)
@given(
    st.integers(0, 9999), st.integers(2, 50), st.sampled_from(["{:.2f}", "{:g}", "{!r}", "{:.0f}"])
)
def test_a_whole_file_without_a_last_line_break_loads_whole(seed, length, shape):
    random = np.random.default_rng(seed)
    walk = random.choice([1, 10, 60, 100]) * np.exp(random.normal(0, 0.03, length).cumsum())
    cells = [shape.format(value) for value in walk.round(2).tolist()]
    assert read(unended(*cells)).rows["value"].tolist() == list(map(float, cells))
