"""A file as people save it gives the same rows as a clean one, or a message that names the cause."""

import csv
import gzip
import io
import random
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow
import pytest
from helpers import Loaded, write_project
from pyarrow import parquet

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading import files, formats
from pricing_pipeline.loading.sources import read_sources
from pricing_pipeline.settings.model import Settings

IDS = ["007", "7", "NA", "null", "1e3", "Café crème", "Müsli, groß", 'Pipe 1/2"', "a;b", "=SUM(A1)", "Œuf €"]
HEADER = "date,product_id,price,units\n"


def clean_table(seed):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2024-01-08", periods=9, freq="4D", unit="us")
    rows = len(dates) * len(IDS)
    return pd.DataFrame(
        {
            "date": dates.repeat(len(IDS)),
            "product_id": IDS * len(dates),
            "price": rng.integers(50, 300_000, rows) / 100,
            "units": rng.integers(0, 3000, rows).astype(float),
            "sessions": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(3000, 2_000_000, rows)),
            "assignment_prob": rng.choice([np.nan, 0.125, 0.2, 1.0], rows),
        }
    )


def as_text(table, pick):
    delimiter, decimal = pick([(",", "."), (",", ","), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", ".")])
    thousands = pick(["", "", "\u00a0", "'", "," if decimal == "." else "."])
    money = pick(["{}", "€{}", "{} €", "${}", "{} EUR", "£ {}"])
    dates = pick(
        [
            "%Y-%m-%d",
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%y",
            "%m/%d/%y %H:%M",
            "%Y%m%d",
            "%d-%b-%y",
            "%B %d, %Y",
            "%Y-%m-%dT%H:%M:%SZ",
        ]
    )
    blank, pad = pick(["", "NA", "NULL", "n/a"]), pick(["", " "])

    def number(value, digits):
        written = f"{value:,.{digits}f}".translate({ord(","): thousands, ord("."): decimal})
        return blank if np.isnan(value) else pad + written

    cells = table.assign(
        date=table.date.dt.strftime(dates),
        price=[money.format(number(value, 2)) for value in table.price],
        units=[number(value, 0) for value in table.units],
        sessions=[number(value, 0) for value in table.sessions],
        assignment_prob=[number(value, 3) for value in table.assignment_prob],
    )
    rename = pick([str, str.upper, lambda name: f" {name.replace('_', ' ').title()} "])
    trailing = pick([[], [""]])
    rows = [[*row, *trailing] for row in cells.to_numpy().tolist()]
    rows.insert(20, pick([[], [""] * len(cells.columns)]))
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=delimiter,
        lineterminator=pick(["\n", "\r\n", "\r"]),
        quoting=pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    titles = pick([[], [["Sales by date, product and price"], ["Exported 01/03/2024"], []]])
    writer.writerows([*titles, [*map(rename, cells.columns), *pick([[], trailing])], *rows])
    content = text.getvalue().encode(pick(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]))
    name = pick(["a.csv", "A.CSV", "a.tsv", "a.txt", "a.csv.gz"])
    return name, gzip.compress(content) if name.endswith(".gz") else content


def as_typed(table, pick):
    name, buffer = pick(["a.parquet", "a.jsonl", "a.xlsx"]), io.BytesIO()
    if name == "a.parquet":
        date = pick([table.date, table.date.dt.date, table.date.dt.tz_localize("Asia/Tokyo")])
        types = {"price": pick(["float32", "float64"]), "product_id": pick(["str", "category"]), "units": "int32"}
        table.assign(date=date).astype(types).to_parquet(buffer, index=False)
    elif name == "a.jsonl":
        table.to_json(buffer, orient="records", lines=True, date_format="iso", force_ascii=pick([True, False]))
    else:
        with pd.ExcelWriter(buffer) as book:
            table.to_excel(book, index=False, startrow=pick([0, 3]), startcol=pick([0, 1]))
            for row in book.sheets["Sheet1"].iter_rows():
                for cell in row:
                    cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    return name, buffer.getvalue()


def read(folder, name, content, **settings):
    write_project(folder, {name: content})
    (source,) = read_sources(folder / "raw", name, Settings(input=settings))
    return pd.concat(pd.concat(block, axis=1) for block in source.rows()).sort_values("line", ignore_index=True)


@pytest.fixture(params=["whole", "in blocks"], autouse=True)
def block_size(request, monkeypatch):
    """Every test holds both for a file that is read at once, and for one that is cut every few lines."""
    if request.param == "in blocks":
        size = 100_000 if "late_values" in request.node.name else 1500 if "any_form" in request.node.name else 45
        monkeypatch.setattr(formats, "BLOCK_SIZE", size)
        monkeypatch.setattr(formats, "PARQUET_CELLS_AT_ONCE", 200)


@pytest.mark.parametrize("seed", range(120))
def test_any_form_gives_the_same_rows(tmp_path, seed):
    table, pick = clean_table(seed), random.Random(seed).choice
    shuffled = table.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    rows = read(tmp_path, *(as_text if seed % 4 else as_typed)(shuffled, pick))
    assert rows.problem.isna().all()
    pd.testing.assert_frame_equal(rows[table.columns], shuffled[table.columns].reset_index(drop=True), check_exact=True)


def test_late_values_are_not_judged_by_early_ones(tmp_path):
    early = "".join(f"2024-01-01,{number},10,1\n" for number in range(40_000))
    rows = read(
        tmp_path,
        "a.csv",
        (HEADER + early + "2024-01-01,007,9.99,1\n2024-01-01,é,1,1,extra\n2024-01-01,é,1,1").encode("cp1252"),
    )
    assert len(rows) == 40_003
    assert rows.loc[40_000, ["product_id", "price"]].tolist() == ["007", 9.99]
    assert "5 fields" in rows.problem[40_001]
    assert rows.product_id[40_002] == "é"


def test_valid_utf8_is_never_taken_for_windows_1252(tmp_path):
    line = '{"date":"2024-01-01","product_id":"%s","price":1,"units":1}\n'
    names = ["Café", "骨洞蛔奠" * 3, "Müsli, groß"]
    assert list(read(tmp_path, "a.jsonl", "".join(line % name for name in names)).product_id) == names


@pytest.mark.parametrize("ids", [("7", "8"), ("9007199254740993", "9007199254740992"), ("7", '"a"'), ('"a"', "7")])
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_json_lines_keep_each_id_and_line(tmp_path, ids, gap):
    line = '{"date":"2024-01-01","product_id":%s,"price":1.234,"units":1}'
    rows = read(tmp_path, "a.jsonl", gap.join(line % each for each in ids))
    assert list(rows.product_id) == [each.strip('"') for each in ids]
    assert (list(rows.line), list(rows.price)) == ([1, 1 + len(gap)], [1.234] * 2)


def test_other_encodings_take_a_setting(tmp_path):
    assert (
        read(tmp_path, "a.csv", f"{HEADER}2024-01-01,Łódź,1,1".encode("cp1250"), encoding="cp1250").product_id[0]
        == "Łódź"
    )


@pytest.mark.parametrize(
    ("body", "message", "setting", "column", "value"),
    [
        (
            "01/02/2024,a,1,1\n03/02/2024,a,1,1",
            r"line 2: date '01/02/2024'.*date_order",
            {"date_order": "dmy"},
            "date",
            pd.Timestamp("2024-02-01"),
        ),
        (
            "13/02/2024,a,1,1\n02/14/2024,a,1,1\n01/02/2024,a,1,1",
            "line 4: .*date_order",
            {"date_order": "dmy"},
            "date",
            pd.Timestamp("2024-02-13"),
        ),
        ("24-01-15,a,1,1\n24-01-16,a,1,1", "date_order", {"date_order": "ymd"}, "date", pd.Timestamp("2024-01-15")),
        ('2024-01-01,a,"1,234",1', r"line 2: price '1,234'.*decimal", {"decimal": "."}, "price", 1234),
        ('2024-01-01,a,"1,234",1', "decimal", {"decimal": ","}, "price", 1.234),
    ],
)
def test_ambiguity_names_the_setting_that_settles_it(tmp_path, body, message, setting, column, value):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "a.csv", HEADER + body)
    assert read(tmp_path, "a.csv", HEADER + body, **setting)[column][0] == value


def test_an_open_number_follows_its_table(tmp_path):
    assert read(tmp_path, "a.csv", HEADER + "2024-01-01,a,1.234,1").price[0] == 1.234
    assert read(tmp_path, "a.csv", HEADER.replace(",", ";") + "2024-01-01;a;9,99;1.234").units[0] == 1234
    with pytest.raises(InputError, match="decimal"):
        read(tmp_path, "a.csv", HEADER.replace(",", ";") + "2024-01-01;a;1.234;1")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "date,product_id,prise,units\n",
            r"a.csv, line 1: no column for price.*prise.*\n.*did you mean 'prise'",
        ),
        ("a.csv", "date,product_id,price,Price,units\n", "both 'price' and 'Price'"),
        ("a.csv", HEADER + '2024-01-01,"a,1,1\n2024-01-02,a,1,1\n2024-01-03,a,1,1\n', "line 2: a quote"),
        ("a.csv", HEADER[:-1] + ',note\n2024-01-01,a,1,1,"x\n2024-01-02,a,1,1,y"\n', "line 2: a quote"),
        ("a.csv", HEADER + "2024-01-01,a,€5,1\n2024-01-02,a,$5,1", "line 3: .*another currency"),
        ("a.csv", "", "a.csv is empty"),
        ("a.csv", bytes(range(256)), "encoding"),
        ("a.csv.gz", gzip.compress(HEADER.encode(), mtime=0)[:-9], "not a whole gzip file"),
        ("a.parquet", "PAR1", "not a whole Parquet file"),
        ("a.xlsx", "text", "cannot be opened as a workbook"),
        ("a.jsonl", "[1, 2]", "line 1: not a JSON object"),
        ("a.csv", ",".join(map(str, range(3000))), "the limit is 2,000"),
    ],
)
def test_unreadable_files_say_where_and_why(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_files_past_the_size_limit_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    content = (HEADER * 100).encode()
    with pytest.raises(InputError, match="over the limit"):
        Loaded(write_project(tmp_path, {name: gzip.compress(content) if name.endswith("gz") else content}))


@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_a_file_in_two_encodings_is_refused(tmp_path, encodings):
    parts = [("2024-01-01,Café,1,1\n" * 5).encode(encoding) for encoding in encodings]
    with pytest.raises(InputError, match="text throughout"):
        read(tmp_path, "a.csv", HEADER.encode() + b"".join(parts))


def test_the_last_line_settles_how_the_first_is_read(tmp_path):
    early = "01/02/2024;7.0;1.234;1\n01/03/2024;7.0;1.234;1\n" * 10
    rows = read(tmp_path, "a.csv", HEADER.replace(",", ";") + early + "01/13/2024;a;2,5;1\n01/14/2024;a;1;1")
    assert rows.loc[0, ["date", "product_id", "price"]].tolist() == [pd.Timestamp("2024-01-02"), "7.0", 1234]
    line = '{"date":"2024-01-01","product_id":"a","price":1,"units":1%s}\n'
    rows = read(tmp_path, "a.jsonl", line % "" * 5 + line % ',"sessions":9')
    assert rows.sessions.fillna(0).tolist() == [0, 0, 0, 0, 0, 9]


@pytest.mark.parametrize("seed", range(10))
def test_a_quoted_value_may_span_blocks(tmp_path, seed):
    pick = random.Random(seed).choice
    notes = [pick(["", '1/2"', '"a\nb"', '"a\n\n\nb ""c""\n"', "x,y", "\n"]) for _ in range(40)]
    records = [f"2024-01-01,{number},1,1,{note}\n" for number, note in enumerate(notes)]
    rows = read(tmp_path, "a.csv", HEADER[:-1] + ",note\n" + "".join(records))
    assert list(rows.line) == list(np.cumsum([2, *(record.count("\n") for record in records[:-1])]))
    assert list(rows.problem.notna()) == [note == "x,y" for note in notes]


def test_each_bad_line_is_listed_with_its_own_number(tmp_path):
    lines = [
        "A title",
        "date,product_id,price,units,assignment_prob,note",
        '2024-01-01,a,1,1,,"two',
        'lines"',
        "",
        "2024-02-30,a,1,1,,",
        "2024-01-02,,1,1,,",
        "2024-01-03,a,0,1,,",
        "2024-01-04,a,1,-1,,",
        "2024-01-05,a,1,many,,",
        "2024-01-06,a,1,1,0,",
        "2024-01-07,a,1,1,1.5,",
        "2024-01-08,a,1",
        "1900-01-01,a,1,1,,",
        "2024-01-09,a,inf,1,,",
        "date,product_id,price,units,assignment_prob,note",
        "Total,,,12,,",
        "2024-01-10,a,1,1,12.5%,",
    ]
    rows = read(tmp_path, "a.csv", "\n".join(lines)).set_index("line")
    assert list(rows.index[rows.problem.isna()]) == [3, 18]
    assert rows.assignment_prob[18] == 0.125
    assert list(rows.index[rows.is_header]) == [16, 17]
    expected = [
        "not a date",
        "product_id is blank",
        "above 0",
        "negative",
        "'many' is not a number",
        "above 0",
        "at most 1",
        "3 fields",
        "before 1971",
        "not a number",
    ]
    for line, words in enumerate(expected, 6):
        assert words in rows.problem[line]


def workbook(**sheets):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as book:
        for title, frame in sheets.items():
            frame.to_excel(book, sheet_name=title, index=False)
    return buffer.getvalue()


def numbered(first, days):
    day = np.arange(days)
    return pd.DataFrame({"day": first + day, "day_of_week": day % 7, "product_id": "007", "price": 2.5, "units": day})


@pytest.mark.parametrize("first", [0, 1])
def test_a_workbook_of_numbered_logs_products_and_notes(tmp_path, first):
    book = workbook(
        notes=pd.DataFrame({"column": ["day", "price"], "meaning": ["Numbered", "Charged"]}),
        Products=pd.DataFrame({"product_id": ["007"], "list_price": [2.5]}),
        history=numbered(first, 14),
        experiment=numbered(first, 7),
    )
    with pytest.raises(InputError, match=r"shop.xlsx\[history\] numbers its days.*start_date"):
        Loaded(write_project(tmp_path, {"shop.xlsx": book}))
    with pytest.raises(InputError, match="disagrees with the start date"):
        Loaded(write_project(tmp_path, {}, "[input]\nstart_date = 2024-01-04"))
    loaded = Loaded(
        write_project(tmp_path, {}, "[input]\nstart_date = 2024-01-01\nstart_dates = { experiment = 2024-01-15 }")
    )
    assert list(loaded.logs.date) == list(pd.date_range("2024-01-01", periods=21))
    assert list(loaded.products.product_id) == ["007"]
    assert any("shop.xlsx[notes] was skipped" in finding.message for finding in loaded.findings)


def test_a_sheet_that_is_nearly_a_log_is_not_taken_for_notes(tmp_path):
    book = workbook(march=pd.DataFrame({"date": ["2024-03-01"], "sku": ["a"], "price": [1], "qty": [1]}))
    with pytest.raises(InputError, match="no column for product_id, units"):
        Loaded(write_project(tmp_path, {"shop.xlsx": book}))


def test_a_date_merged_over_rows_belongs_to_each(tmp_path):
    table, buffer = clean_table(0).query("product_id != '=SUM(A1)'"), io.BytesIO()
    table.set_index(["date", "product_id"]).to_excel(buffer)
    assert list(read(tmp_path, "a.xlsx", buffer.getvalue()).date) == list(table.date)


def test_a_dated_subtotal_is_no_product_but_a_product_may_be_called_total(tmp_path):
    lines = ["2024-01-01,a,1,2", "2024-01-01,b,1,3", "2024-01-01,Total,1,5", "2024-01-02,a,1,2", "2024-01-02,Total,1,7"]
    assert list(read(tmp_path, "a.csv", HEADER + "\n".join(lines)).is_header) == [False, False, True, False, False]


KEY = uuid.UUID(int=2**100 + 7)


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        (pyarrow.array([Decimal(100)], pyarrow.decimal128(38, 0)), "100"),
        (pyarrow.array([Decimal(100)], pyarrow.decimal128(38, 10)), "100"),
        (pyarrow.array([Decimal(10**27 + 1)], pyarrow.decimal128(38, 9)), str(10**27 + 1)),
        (pyarrow.array([KEY.bytes], pyarrow.uuid()), str(KEY)),
        (pyarrow.array([KEY.bytes], pyarrow.binary(16)), str(KEY)),
    ],
)
def test_ids_that_parquet_stores_as_decimals_or_uuids(tmp_path, ids, text):
    buffer, price = io.BytesIO(), pyarrow.array([Decimal("1.250")])
    parquet.write_table(
        pyarrow.table({"date": ["2024-01-01"], "product_id": ids, "price": price, "units": [1]}), buffer
    )
    logs = Loaded(write_project(tmp_path, {"a.parquet": buffer.getvalue()})).logs
    assert (logs.product_id[0], logs.price[0]) == (text, 1.25)


@pytest.mark.parametrize("line", ["Total,5,", "Grand Total:,,", "Total (2 products),5,", ",5,Total"])
def test_a_total_in_products_is_no_product(tmp_path, line):
    products = f"product_id,list_price,category\nColgate Total,2,\nSum,3,\n{line}\n"
    loaded = Loaded(write_project(tmp_path, {"a.csv": HEADER + "2024-01-01,Sum,3,1", "products.csv": products}))
    assert (list(loaded.products.product_id), list(loaded.rejected.kind)) == (["Colgate Total", "Sum"], ["header"])


@pytest.mark.parametrize(
    ("zone", "stamps", "days"),
    [
        ("America/New_York", ["2026-03-02T02:00Z", "2026-03-04T05:00:00+00:00", "2026-03-06T00:00:00.000Z"], [1, 4, 5]),
        ("America/New_York", ["2026-03-02 02:00", "2026-03-20 04:30:00 UTC", "2026-03-25 9:30 PM -0700"], [2, 20, 26]),
        ("Asia/Tokyo", ["13/03/2026 20:29 +05:30", "15/03/2026 20:30 +05:30", "20/03/2026"], [13, 16, 20]),
        ("America/New_York", ["2026-03-02T00:00:00Z", "2026-03-03T00:00:00Z"], [2, 3]),
        ("America/New_York", pd.to_datetime(["2026-03-02T02:00Z", "2026-03-04T12:00Z"]), [1, 4]),
        ("UTC", ["2026-03-02 23:00:00 -0500"], [2]),
    ],
)
def test_a_time_with_an_offset_is_dated_in_the_shops_zone(tmp_path, zone, stamps, days):
    rows = pd.DataFrame({"date": stamps, "product_id": "a", "price": 2, "units": 1})
    files = {"a.csv": rows} if isinstance(stamps, list) else {"a.parquet": rows.to_parquet()}
    Loaded(write_project(tmp_path, files))
    assert list(Loaded(write_project(tmp_path, {}, f'[operations]\ntimezone = "{zone}"')).logs.date.dt.day) == days
