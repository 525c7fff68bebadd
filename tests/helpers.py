"""Small projects, and ways to run and read them."""

import json
import socket
import sys
import threading
import time
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
from click.testing import CliRunner

from pricing_pipeline.cli import main
from pricing_pipeline.core.market.ladder import STANDARD_LADDER
from pricing_pipeline.demo import Recipe, generate_shop
from pricing_pipeline.graph.segment import load_results, model_segment
from pricing_pipeline.graph.segment_folder import current_segments
from pricing_pipeline.graph.session import Request, open_session
from pricing_pipeline.graph.step import SegmentStep, with_ancestors
from pricing_pipeline.project import Project
from pricing_pipeline.steps import STEPS
from pricing_pipeline.steps.raw_logs import read_changed_files
from pricing_pipeline.storage.gate import check_rejected_rows, check_row_counts, check_sources

ROOT = Path(__file__).resolve().parents[1]
PRICING = [sys.executable, "-m", "pricing_pipeline"]
ORDERS = '[input]\nroll_up = "orders"\n'
# Each date costs Dagster some events, so pipeline tests use a short shop with heavy traffic.
SMALL = Recipe(products=12, history_days=7, experiment_days=35, sessions=2000, memory=0.7, slope_spread=0.1)


def small_shop(**changes):
    return generate_shop(1, Recipe(**vars(SMALL) | changes))


def plain_shop(seed=0, products=24, list_weeks=4, drawn_weeks=12, prices=(8, 40), daily=20.0, slope=-1.6):
    """A row per product and day, with all that was drawn. Sales are Poisson, with one slope and no memory."""
    random = np.random.default_rng(seed)
    weekly = np.vstack([np.ones((list_weeks, products)), random.choice(STANDARD_LADDER, (drawn_weeks, products))])
    day, product = np.indices((7 * len(weekly), products)).reshape(2, -1)
    list_price, multiplier = random.uniform(*prices, products).round(2)[product], weekly[day // 7, product]
    rows = pd.DataFrame(
        {
            "date": pd.date_range("2026-01-05", periods=7 * len(weekly))[day],
            "product_id": [f"P{number + 1:02d}" for number in product],
            "list_price": list_price,
            "unit_cost": (0.58 * list_price).round(2),
            "multiplier": multiplier,
            "assignment_prob": np.where(day // 7 < list_weeks, np.nan, 1 / 7),
            "usual": daily * random.uniform(0.7, 1.3, products)[product],
            "slope": slope,
        }
    )
    return sold_at(rows, (multiplier * list_price).round(2), seed=seed)


def sold_at(rows, price, lift=1.0, seed=0):
    mean = lift * rows.usual * (price / rows.list_price) ** rows.slope
    return rows.assign(price=price, units=np.random.default_rng([seed, 1]).poisson(mean))


def products_of(rows):
    return rows.drop_duplicates("product_id")[["product_id", "list_price", "unit_cost"]]


def order_lines(rows, most=1):
    """A line for each `most` units, or what is left. A day that sold nothing has none."""
    lines = rows.loc[rows.index.repeat(-(-rows.units // most))]
    units = np.minimum(lines.units - most * lines.groupby(level=0).cumcount(), most)
    return lines.assign(units=units, order_id=1001 + np.arange(len(lines))).reset_index(drop=True)


def write_decisions(folder, rows):
    """The files that `pricing assign` would have left for the draws of a plain shop."""
    (folder / "assignments").mkdir(parents=True)
    for day, hold in rows[rows.assignment_prob.notna() & (rows.date.dt.day_of_week == 0)].groupby("date"):
        hold[["date", "product_id", "multiplier", "assignment_prob"]].assign(
            until=day + pd.Timedelta(days=6),
            price=(hold.multiplier * hold.list_price).round(2),
            assignment_id=f"{day.date()}-" + hold.product_id,
            assignment_probs=json.dumps(dict.fromkeys(STANDARD_LADDER, 1 / 7)),
            strategy="split",
            seed=0,
        ).to_csv(folder / f"assignments/{day.date()}.csv", index=False)
    return folder


def departments(names):
    """A small shop for each, with its key before its ids, and its name in the products' `department`."""
    logs, products = [], []
    for seed, (key, name) in enumerate(names.items(), 1):
        shop = generate_shop(seed, SMALL)
        logs.append(shop.logs.assign(**shop.logs.filter(like="_id").radd(f"{key}-")))
        products.append(shop.products.assign(product_id=f"{key}-" + shop.products.product_id, department=name))
    return SimpleNamespace(logs=pd.concat(logs, ignore_index=True), products=pd.concat(products, ignore_index=True))


def write_project(folder, files, settings=None):
    for name, content in files.items():
        path = folder / "raw" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    if settings is not None or not (folder / "pricing.toml").exists():
        # Q-learning takes seconds whatever the shop, so only the tests that are about it pay for it.
        settings = (settings or "") + (
            "" if "[simulator]" in (settings or "") else "\n[simulator]\nq_learning = false\n"
        )
        (folder / "pricing.toml").write_text(settings, encoding="utf-8")
    return folder


def write_shop(folder, shop, settings=None):
    return write_project(folder, {"logs.csv": shop.logs, "products.csv": shop.products}, settings)


def pricing(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def run_ok(folder, *arguments):
    result = pricing("run", folder, *arguments)
    assert result.exit_code == 0, result.output
    return result.output


def query(folder, sql):
    with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as connection:
        return connection.sql(sql).df()


def scalar(folder, sql):
    return query(folder, sql).iloc[0, 0]


def session_of(folder):
    return open_session(Project(folder), STEPS)


def build(folder, asset):
    """The asset and all above it, without Dagster."""
    with session_of(folder) as session:
        steps = with_ancestors(STEPS, [asset])
        for step in steps:
            with session.building(step):
                if isinstance(step, SegmentStep):
                    for segment in current_segments(session.store):
                        names = [each.name for each in steps if isinstance(each, SegmentStep)]
                        if not segment.folder(session.project, step.name).exists():
                            model_segment(session.project, segment, STEPS, names)
                    load_results(session, step)
                else:
                    step.run(session)


class Loaded:
    """A project's files taken as far as the gate, without Dagster."""

    def __init__(self, folder, first=date(1970, 1, 1), last=date(2100, 1, 1)):
        with session_of(folder) as session:
            store, settings = session.store, session.settings
            STEPS["assignments"].run(session)
            self.files_read = read_changed_files(session)
            STEPS["products"].run(session)
            self.waiting = [str(day) for (day,) in store.rows("FROM staging.waiting_dates ORDER BY date")]
            session.request = Request(backfill=(first, last))
            STEPS["logs"].run(session)
            self.findings = [
                *check_row_counts(store, settings.input),
                *check_sources(store, settings),
                *check_rejected_rows(store, settings.checks.max_rejected_share),
            ]
            self.logs = store.frame("FROM logs ORDER BY date, product_id, store_id")
            self.products = store.frame("FROM products")
            self.rejected = store.frame("FROM rejected_rows ORDER BY file, line")
        assert not any("are loaded or rejected" in finding.message for finding in self.findings)

    def severities(self, check):
        return {finding.severity for finding in self.findings if finding.check_name == check}


@contextmanager
def webhook():
    """The address of a server on loopback, and the list of what it has been sent."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/secret-token", received
        server.shutdown()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return outcome
