"""Files as people save them give the same rows as a clean one, or a message with the cause."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from ingestion.helpers import DAYS, read

from cyclecast.assets.ingestion import limits
from cyclecast.assets.ingestion.read import read_file
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.models.errors import UserError

CLEAN = "date,close,volume\n2024-01-12,1234.5,100\n2024-01-15,1240.25,200\n"
EXPECTED = [
    ["600036.SH", pd.Timestamp("2024-01-12"), 1234.5],
    ["600036.SH", pd.Timestamp("2024-01-15"), 1240.25],
]


def triples(reading):
    return reading.rows.sort_values(["series_id", "ts"])[
        ["series_id", "ts", "value"]
    ].values.tolist()


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return buffer.getvalue()


def workbook():
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        pd.DataFrame({"About": ["Exported for review"]}).to_excel(writer, sheet_name="Notes")
        rows = pd.read_csv(io.StringIO(CLEAN), parse_dates=["date"]).assign(code=600036)
        rows.to_excel(writer, sheet_name="Sheet1", startrow=2, startcol=5, index=False)
    return buffer.getvalue()


SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(export=CLEAN),
    "Parquet": pd.read_csv(io.StringIO(CLEAN), index_col=0, parse_dates=True)
    .rename_axis(None)
    .to_parquet(),
    "workbook": workbook(),
    "title and footer": f"Daily prices\nExported,2024-02-01\n\n{CLEAN}\n,,\nSource: broker",
    "repeated header": CLEAN.replace("100\n", "100\ndate,close,volume\n"),
    "trailing separator": CLEAN.replace("00\n", "00,\n"),
    "German": "Datum;Close;Volume\n12.01.2024;1.234,5;100\n15.01.2024;1.240,25;200\n",
    "American": 'Date,Close/Last\n"Jan 15, 2024","$1,240.25"\n"Jan 12, 2024","$1,234.50"\n',
    "month first": "Date,Close\n1/12/24,1234.5\n1/15/24,1240.25\n",
    "two-digit year first": "Date,Close\n24/01/12,1234.5\n24/01/15,1240.25\n",
    "Excel serials": "date,close\n45303,1234.5\n45306,1240.25\n",
    "offsets": "Date,Close\n2024-01-12 00:00:00+08:00,1234.5\n2024-01-15T00:00+0800,1240.25\n",
    "Chinese dates": "日期,收盘价（元）\n2024年1月12日,1234.5\n2024年1月15日,1240.25\n".encode(
        "gbk"
    ),
    "Wind database": "S_INFO_WINDCODE,TRADE_DT,S_DQ_CLOSE,S_DQ_TRADESTATUS\n"
    "600036.SH,20240112,1234.5,交易\n600036.SH,20240115,1240.25,XD\n",
    "Tonghuashun": "时间\t开盘\t收盘\t涨幅\t总手\t\n2024-01-12,五\t1230\t1234.5\t+0.4%\t1,200\t\n"
    "2024-01-15,一\t1235\t1240.25\t+0.5%\t1,300\t\n".encode("gbk"),
    "RiceQuant": "order_book_id,date,close,total_turnover\n"
    "600036.XSHG,2024-01-12,1234.5,9\n600036.XSHG,2024-01-15,1240.25,9\n",
    "Qlib": "instrument,datetime,$close,$factor\nSH600036,2024-01-12,1234.5,1\n"
    "SH600036,2024-01-15,1240.25,1\n",
    "TongDaXin": "600036 招商银行 日线 不复权\r\n  日期\t  开盘\t  收盘\r\n"
    "2024/01/12,1230,1234.5\r\n"
    "2024/01/15,1235,1240.25\r\n数据来源:通达信\r\n".encode("gbk"),
    "row ids": "id,date,close\n1,2024-01-12,1234.5\n2,2024-01-15,1240.25\n",
    "codes over names": ",600036.SH\n日期,招商银行\n2024-01-12,1234.5\n2024-01-15,1240.25\n",
    "fields over codes": "日期,收盘价,成交量\nDate,600036.SH,600036.SH\n"
    "2024-01-12,1234.5,1\n2024-01-15,1240.25,2\n",
    "exported": "dataset,series_id,ts,value,raw_value,factor\n"
    "d,600036.SH,2024-01-12,1234.5,2469,1\nd,600036.SH,2024-01-15,1240.25,1240.25,2\n",
    "dates across": "code,2024-01-11,2024-01-12,2024-01-15\n600036.SH,,1234.5,1240.25\n",
    "no header": "2024.01.12,00:00,1230,1235,1229,1234.5,7\n"
    "2024.01.15,00:00,1235,1241,1233,1240.25,9\n",
    "prefixed": "Date,600036.SH High,600036.SH Low,600036.SH Close\n"
    "2024-01-12,1235,1229,1234.5\n2024-01-15,1241,1233,1240.25\n",
    "wide": ",sh.600036\n2024-01-12,1234.5\n2024-01-15,1240.25\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_prices(form):
    reading = read(SAVED[form])
    assert (reading.table, triples(reading), reading.rejected) == ("prices", EXPECTED, [])


REFUSED = {
    "is empty": "\n\n",
    "no rows": "date,close\n",
    "no header row": CLEAN.partition("\n")[2],
    "half-written": CLEAN + "2024-01-16,12",
    "middle of line 22, at '12'": "date,close\n" + "2024-01-12,1234.5\n" * 20 + "2024-01-15,12",
    "different values for x": zipped(
        **{f"m{kw}": pd.DataFrame({"x": kw}, DAYS).to_csv() for kw in (1, 2)}
    ),
    "columns.ex_date=": "code,record_date,dividend\n600036,2024-01-12,5\n",
    "damaged or half-written": gzip.compress(CLEAN.encode())[:-12],
    "damaged, half-written or not text": CLEAN + "\0" * 50,
    "line 3 opens a quote": CLEAN.replace(",200", ',"200') + "2024-01-16,1,1\n",
    "day_first": "date,close\n01/02/2024,1\n01/03/2024,2\n",
    "mix day-first": "date,close\n13/02/2024,1\n02/14/2024,2\n",
    "decimal=": "date;load\n2024-01-01;1,234\n2024-01-02;2,345\n",
    "columns.close=": "date,open,high,low,schluss\n2024-01-12,1,2,1,2\n",
    "could both be the close": "date,close,Close\n2024-01-12,1,2\n",
    "columns.code=": "date,close\n2024-01-12,1\n2024-01-12,2\n",
    "subtracting dividends": "date,close\n2024-01-10,-1\n2024-01-11,-2\n2024-01-12,-1\n",
    "actions_per_shares": "代码,除权除息日,派息\n600036,2024-01-12,5\n",
    "columns are more than": "date" + ",a" * limits.COLUMNS + "\n",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(cause):
    with pytest.raises(UserError, match=cause):
        read(REFUSED[cause])


def test_settings_settle_what_is_ambiguous():
    text = "Tag;PX\n01/02/2024;1,234\n"
    reading = read(text, day_first=True, decimal=",", columns={"date": "Tag", "close": "PX"})
    assert triples(reading) == [["600036.SH", pd.Timestamp("2024-02-01"), 1.234]]


@pytest.mark.parametrize("packed", [gzip.compress(CLEAN.encode() * 99), zipped(a=CLEAN * 99)])
def test_an_archive_that_unpacks_past_the_limit_is_refused(packed, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    with pytest.raises(UserError, match="more than the limit of 1,000"):
        read(packed)


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "FILE_ROWS", 2)
    with pytest.raises(UserError, match="rows are more than"):
        read(CLEAN)


def test_bad_rows_are_set_aside_with_their_lines():
    good = "".join(f"2024-02-{day},1,1\n" for day in range(10, 20))
    reading = read(
        f"Title\n{CLEAN}\n2024-01-16,1\n2024-13-45,5,1\n2024-01-18,abc,1\n2024-01-19,,1\n{good}"
    )
    assert dict(pd.concat(reading.rejected)[["line", "reason"]].values) == {
        6: "wrong number of cells",
        7: "unreadable date",
        8: "unreadable number",
        9: "no closing price",
    }


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("data/000001.csv", "000001.SZ"),
        ("data/sh000001.csv", "000001.SH"),
        ("sh/000001.csv", "000001.SH"),
        ("index/000300.csv", "000300.SH"),
        ("sz000002/kline.csv", "000002.SZ"),
        ("symbol=KO/part-0.csv", "KO"),
        ("data/D.csv", "D"),
        ("data/2020.HK.csv", "2020.HK"),
        ("data/SZ#000002.txt", "000002.SZ"),
        ("data/920001_20240115.csv", "920001.BJ"),
        ("data/0700.HK.csv", "0700.HK"),
        ("data/BRK-B_daily_2024.csv", "BRK-B"),
        ("data/aapl.us.txt", "AAPL"),
        ("MSFT/2024-01.csv", "MSFT"),
    ],
)
def test_the_code_comes_from_the_file_name_when_no_column_has_it(file, code):
    assert set(read(CLEAN, file).rows["series_id"]) == {code}


def test_an_index_and_a_stock_with_the_same_digits_stay_apart():
    text = "日期,代码,名称,收盘\n2024-01-12,000001,上证指数,2900\n"
    text += "2024-01-12,000001,平安银行,9\n2024-01-12,2,万科A,10\n"
    assert list(read(text, "data/all.csv").rows["series_id"]) == [
        "000001.SH",
        "000001.SZ",
        "000002.SZ",
    ]


def test_tickers_that_look_like_headers_or_blanks_are_kept():
    text = "ticker,date,close\nLOW,2024-01-12,1\nNA,2024-01-12,2\nNAN,2024-01-12,2\n"
    assert list(read(text).rows["series_id"]) == ["LOW", "NA", "NAN"]


def test_a_file_of_one_day_takes_its_date_from_its_name():
    reading = read("code,open,close\n600036,1,2\n000001,3,4\n", "data/quotes_20240112.csv")
    assert set(reading.rows["ts"]) == {pd.Timestamp("2024-01-12")}


@pytest.mark.parametrize("as_parquet", [False, True])
def test_yfinance_tickers_side_by_side_become_separate_stocks(as_parquet):
    text = "Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,\n2024-01-12,1,,3,\n"
    text += "2024-01-15,5,6,7,8\n"
    frame = pd.read_csv(io.StringIO(text), header=[0, 1], index_col=0)
    readings = read_file(
        "data/all", frame.to_parquet() if as_parquet else text.encode(), SourceSettings()
    )
    assert [reading.rows["value"].tolist() for reading in readings] == [[1, 5], [6]]
    assert set(readings[1].rows["basis"]) == {"forward"}


def test_binance_archives_need_no_header():
    text = "1704067200000,1,2,1,1.5,9,1704070799999,9,9,9,9,0\n"
    text += "1704070800000000,1,2,1,1.6,9,1,9,9,9,9,0\n"
    rows = read(text, "data/ETHUSDT-1h-2024-01.csv").rows
    assert rows["ts"].astype(str).tolist() == ["2024-01-01 00:00:00", "2024-01-01 01:00:00"]


@pytest.mark.parametrize(
    "text",
    [
        "date,time,load\n2024-01-01,23:00,1\n2024-01-01,24:00,2\n",
        "date,hour,load\n2024-01-01,23,1\n2024-01-01,24,2\n",
        "date,hour,load\n2024-01-01,11 PM,1\n2024-01-02,12am,2\n",
        ",when,load\n0,1/1/2024 11:00 PM,1\n1,2 Jan 2024 12:00 AM,2\n",
        "No,year,month,day,hour,load\n1,2024,1,1,23,1\n2,2024,1,2,0,2\n",
        "year,month,day,hour,minute,load\n2024,1,1,23,0,1\n2024,1,1,23,60,2\n",
        "time,load\n2024-01-01 18:00 EST,1\n2024-01-02 02:00 CEST,2\n",
        "time,time zone,load\n2024-01-01 18:00,EST,1\n2024-01-01 20:00,EDT,2\n",
        "MTU,load\n01.01.2024 23:00 - 02.01.2024 00:00,1\n2024-01-02 00:00 - 2024-01-02 01:00,2\n",
        "time,load\n202401012300,1\n202401020000,2\n",
        "time,load\n2024-01-01T23:00:00.000Z,1\n2024-01-02T01:00:00.000+01:00,2\n",
    ],
)
def test_clock_times_are_read_in_any_spelling(text):
    times = [pd.Timestamp("2024-01-01 23:00"), pd.Timestamp("2024-01-02")]
    assert triples(read(text)) == [["load", times[0], 1], ["load", times[1], 2]]


def test_a_row_for_each_day_becomes_one_series():
    header = ",".join(f"{hour}:00" for hour in range(1, 25))
    rows = read(f"日期,{header}\n2024-01-01,{','.join(map(str, range(24)))}\n").rows
    assert rows["ts"].tolist() == list(pd.date_range("2024-01-01 01:00", periods=24, freq="h"))
    assert rows["series_id"].nunique() == 1


def test_a_long_table_of_series_is_told_apart_by_its_text_column():
    text = "when,site,kw,temp\n2024-01-01,01a,1,2\n2024-01-01,b,3,4\n"
    assert sorted(read(text).rows["series_id"]) == ["01a/kw", "01a/temp", "b/kw", "b/temp"]


@pytest.mark.parametrize(
    ("headers", "frequency", "kind"),
    [
        (["600036.SH", "000001.SZ"], "D", "prices"),
        (["600036", "000001"], "B", "prices"),
        (["600036", "1"], "B", "prices"),
        (["AAPL", "KO"], "B", "prices"),
        (["HUFL", "OT"], "h", "series"),
        (["100001", "100002"], "D", "series"),
        (["load", "price"], "B", "series"),
    ],
)
def test_the_kind_of_a_wide_file_follows_its_headers_and_dates(headers, frequency, kind):
    times = pd.date_range("2024-01-01", periods=10, freq=frequency)
    assert read(pd.DataFrame(np.ones((10, 2)), times, headers).to_csv()).table == kind


def test_numbers_are_read_with_their_signs_and_suffixes():
    written = {"39.42M": 39.42e6, "3.2万": 32000, "(7)": -7, "−1.5e2": -150, "4-": -4, "yes": 1}
    text = "".join(f"2024-01-1{day},{cell}\n" for day, cell in enumerate(written))
    assert read(f"date,x\n{text}").rows["value"].tolist() == pytest.approx(list(written.values()))


def test_a_short_series_in_a_long_table_is_not_mixed_into_another():
    rows = pd.DataFrame({"date": [*DAYS, *DAYS[:5]], "unit": "kW", "site": ["a"] * 60 + ["b"] * 5})
    reading = read(rows.assign(kw=range(65)).to_csv(index=False))
    assert reading.rows["series_id"].value_counts().to_dict() == {"a": 60, "b": 5}


def test_the_saved_index_of_a_very_wide_frame_dates_it():
    rows = pd.DataFrame(1.5, DAYS[:2], [f"{600000 + number}.SH" for number in range(90)])
    assert len(read(rows.to_parquet()).rows) == 180


def test_companies_named_like_columns_stay_in_a_wide_file():
    tickers = ["AAPL", "KO", "LOW", "MSFT", "OPEN", "XOM"]
    reading = read(pd.DataFrame(1.5, DAYS, tickers).to_csv())
    assert (reading.table, sorted(set(reading.rows["series_id"]))) == ("prices", tickers)


def test_members_of_an_archive_that_overlap_give_each_row_once():
    data = zipped(sh600036=CLEAN, sh600036_new=CLEAN.replace("1240.25", "1250"))
    older, newer = read_file("data/all.zip", data, SourceSettings())
    assert (len(older.rows), newer.rows["value"].tolist()) == (0, [1234.5, 1250])
    assert older.rejected[0]["line"].tolist() == [2, 3]


def test_figures_in_a_table_of_actions_are_scaled_or_named_as_unused():
    reading = read("code,ex_date,cash_per_10,gift\n600036,2024-01-12,5,0.3\n")
    assert reading.rows["dividend"].tolist() == [0.5] and "'gift'" in reading.notes[0]
