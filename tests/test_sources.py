"""Logs from a database or a bucket, each on loopback."""

import sqlite3
import sys
from contextlib import closing
from datetime import date

import pandas as pd
import pytest
from cluster import postgres, running
from helpers import (
    Loaded,
    free_port,
    plain_shop,
    pricing,
    products_of,
    query,
    run_ok,
    session_of,
    wait_for,
    write_project,
)

from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.graph.session import Request
from pricing_pipeline.steps.raw_logs import read_changed_files
from pricing_pipeline.storage.provenance import sources_of

SHOP = plain_shop(products=4, list_weeks=1, drawn_weeks=3)
ROWS = SHOP[["date", "product_id", "price", "units", "assignment_prob"]]
SOURCE = """
[[sources]]
name = "sales"
url_env = "SHOP_DATABASE"
query = "SELECT * FROM sales WHERE date BETWEEN :start AND :end"
first_date = 2026-01-05
"""
PASSWORD = "hunter2-s3cret"


@pytest.fixture
def database(tmp_path, monkeypatch):
    """Runs a statement in a shop's SQLite database, whose dates have a time of day."""
    monkeypatch.setenv("SHOP_DATABASE", f"sqlite:///{tmp_path}/shop.db")
    write_project(tmp_path, {}, SOURCE)
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
        ROWS.assign(date=ROWS.date.dt.strftime("%Y-%m-%d 10:30")).to_sql("sales", connection, index=False)
        products_of(SHOP).to_sql("items", connection, index=False)
        yield connection.execute


def units_by_date(folder):
    return Loaded(folder).logs.groupby("date").units.sum()


def test_a_run_looks_back_for_late_rows_and_a_backfill_fetches_corrections(tmp_path, database):
    expected = ROWS.groupby("date").units.sum().astype(float)
    pd.testing.assert_series_equal(units_by_date(tmp_path), expected)
    database("UPDATE sales SET units = units + 1 WHERE date LIKE '2026-01-10%' OR date LIKE '2026-01-30%'")
    database("INSERT INTO sales VALUES ('2026-02-02', 'P01', 10, 7, NULL), ('2026-01-31', 'P09', 10, 5, NULL)")
    changes = units_by_date(tmp_path).sub(expected, fill_value=0).rename(lambda day: f"{day:%m-%d}")
    assert changes[changes != 0].to_dict() == {"01-30": 4, "01-31": 5, "02-02": 7}
    with session_of(tmp_path) as session:
        session.request = Request(backfill=(date(2026, 1, 8), date(2026, 1, 10)))
        read_changed_files(session)
    assert units_by_date(tmp_path).sum() == expected.sum() + 20


def test_a_fetch_that_finds_nothing_new_stores_nothing(tmp_path, database):
    stored = []
    for _ in range(2):
        assert len(Loaded(tmp_path).logs) == len(ROWS)
        with session_of(tmp_path) as session:
            stored.append((sources_of(session.store), session.store.count("staging.logs")))
    assert stored[0] == stored[1]


def test_a_source_that_is_down_or_empty_loses_no_row(tmp_path, database):
    Loaded(tmp_path)
    database("DELETE FROM sales WHERE date LIKE '2026-01-30%'")
    assert len(Loaded(tmp_path).logs) == len(ROWS)
    database("DELETE FROM sales")
    assert len(Loaded(write_project(tmp_path, {}, SOURCE.replace("*", " * "))).logs) == len(ROWS)
    database("DROP TABLE sales")
    with pytest.raises(PricingError, match="sales could not be read: OperationalError: no such table"):
        Loaded(tmp_path)
    assert len(Loaded(write_project(tmp_path, {}, "")).logs) == len(ROWS)


def test_its_rows_meet_a_files_contract(tmp_path, database):
    database("UPDATE sales SET price = 'dear' WHERE date LIKE '2026-02-01%' AND product_id = 'P02'")
    products = '[[sources]]\nname = "products"\nurl_env = "SHOP_DATABASE"\nquery = "SELECT * FROM items"\n'
    for _ in range(2):
        loaded = Loaded(write_project(tmp_path, {}, SOURCE + products))
        assert (list(loaded.rejected.reason), len(loaded.products)) == (["price 'dear' is not a number."], 4)
    database("UPDATE sales SET price = 9 WHERE price = 'dear'")
    database("UPDATE items SET unit_cost = 1")
    loaded = Loaded(tmp_path)
    assert (len(loaded.rejected), len(loaded.logs), set(loaded.products.unit_cost)) == (0, len(ROWS), {1})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (SOURCE.replace(":end", "now()"), ":start and :end"),
        (SOURCE.replace("first_date", "#"), "needs first_date"),
        (SOURCE.replace("SHOP_DATABASE", "UNSET"), "environment variable UNSET"),
        (SOURCE.replace("SHOP_DATABASE", f"postgresql://me:{PASSWORD}@127.0.0.1/x"), "url_env"),
        (SOURCE.replace('url_env = "SHOP_DATABASE"', f'url = "postgresql:/me:{PASSWORD}@"'), "could not be read"),
    ],
)
def test_a_mistaken_source_is_named_without_its_password(tmp_path, settings, message):
    with pytest.raises(PricingError, match=message) as refusal:
        Loaded(write_project(tmp_path, {}, settings))
    assert PASSWORD not in str(refusal.value)


@pytest.mark.slow
def test_postgresql_by_command(tmp_path, monkeypatch):
    sql, folder = pytest.importorskip("sqlalchemy"), tmp_path / "shop"
    folder.mkdir()
    write_project(folder, {}, SOURCE)
    pytest.importorskip("psycopg")
    with postgres(tmp_path) as url:
        url = url.replace("+psycopg2", "").replace("dagster@", f"dagster:{PASSWORD}@")
        monkeypatch.setenv("SHOP_DATABASE", url)
        engine = sql.create_engine(url, poolclass=sql.NullPool)
        ROWS.to_sql("sales", engine, index=False, dtype={"price": sql.Numeric(9, 2), "date": sql.Date})
        output = run_ok(folder)
        with engine.begin() as connection:
            connection.execute(sql.text("UPDATE sales SET units = units + 1 WHERE date = '2026-01-10'"))
        output += run_ok(folder, "--from", "2026-01-10", "--to", "2026-01-10")
    down = pricing("run", folder)
    assert (down.exit_code, "No stored row has changed" in down.output) == (1, True)
    logs = query(folder, "FROM logs ORDER BY date, product_id")
    assert (logs.units.sum(), list(logs.price)) == (ROWS.units.sum() + 4, list(ROWS.price))
    written = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert PASSWORD.encode() not in written + (output + down.output).encode()


@pytest.mark.slow
def test_a_bucket_is_read_as_raw_is(tmp_path, monkeypatch):
    s3fs, port = pytest.importorskip("s3fs"), free_port()
    pytest.importorskip("moto")
    keys = {
        "ACCESS_KEY_ID": "tester",
        "SECRET_ACCESS_KEY": PASSWORD,
        "EC2_METADATA_DISABLED": "true",
        "MAX_ATTEMPTS": "1",
    }
    for name, value in (keys | {"ENDPOINT_URL": f"http://127.0.0.1:{port}"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    write_project(tmp_path, {}, '[[sources]]\nname = "lake"\nurl = "s3://shop/exports"\n')
    with running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], tmp_path / "moto.log"):
        wait_for(lambda: "Running on" in (tmp_path / "moto.log").read_text())
        bucket = s3fs.S3FileSystem(skip_instance_cache=True)
        bucket.mkdir("shop")
        early, late = ROWS[ROWS.date < "2026-01-20"], ROWS[ROWS.date >= "2026-01-20"]
        bucket.pipe("shop/exports/1.csv", early.to_csv(index=False).encode())
        bucket.pipe("shop/exports/later/2.parquet", late.to_parquet())
        bucket.pipe("shop/exports/products.csv", products_of(SHOP).to_csv(index=False).encode())
        bucket.pipe(
            {
                "shop/exports/later/_SUCCESS": b"",
                "shop/exports/later/_temporary/0.csv": b"junk",
                "shop/other.csv": b"junk",
            }
        )
        loaded = Loaded(tmp_path)
        assert (len(loaded.logs), len(loaded.products), Loaded(tmp_path).files_read) == (len(ROWS), 4, [])
        bucket.pipe("shop/exports/1.csv", early.assign(units=early.units + 1).to_csv(index=False).encode())
        bucket.rm("shop/exports/later/2.parquet")
        loaded = Loaded(tmp_path)
        assert (loaded.files_read, loaded.logs.units.sum()) == (["(lake)/1.csv"], ROWS.units.sum() + len(early))
    with pytest.raises(PricingError, match="lake could not be read"):
        Loaded(tmp_path)


def test_a_fetch_has_the_whole_of_its_first_day_in_the_shops_zone(tmp_path, database):
    database("UPDATE sales SET date = datetime(date, '-12 hours') || 'Z'")
    loaded = Loaded(write_project(tmp_path, {}, SOURCE + '[operations]\ntimezone = "Asia/Tokyo"'))
    assert list(loaded.logs.units) == list(ROWS.units)
    assert loaded.logs.date.min() == ROWS.date.min()
