"""Whole runs of the installed command, up to the size of a large catalogue."""

import shutil
import statistics
from dataclasses import replace

import duckdb

from benchmarks.real_shops import KINDS
from benchmarks.speed import inputs
from pricing_pipeline.project import Project

DEPARTMENTS, PRODUCTS_EACH, CAP_GIB = 28, 5000, 1.5


def runs(bench):
    yield "work", "time and peak", "times the statsmodels fit", "target"

    def row(work, measured, target=""):
        return work, measured, f"{measured.seconds / bench.statsmodels.seconds:.2f}", target

    yield row("the statsmodels fit", bench.statsmodels)
    yield row("`pricing --help`", _middle(bench.pricing("--help") for _ in range(5)), "under 0.5 s")
    demos = (bench.pricing("demo", bench.scratch / f"demo{number}") for number in range(3))
    yield row("`pricing demo`", _middle(demos), "at most 3")
    for products, target in ((1000, ""), (10_000, "at most 10, in 3 GiB")):
        folder = bench.project(f"run{products}", products=products)
        yield row(f"`pricing run`, {products:,} products, 364 days", bench.pricing("run", folder), target)
        fitted = _count(folder / "warehouse.duckdb", "runs")
        yield row("again, with nothing new", bench.pricing("run", folder), "no refit")
        assert _count(folder / "warehouse.duckdb", "runs") == fitted
        shutil.rmtree(folder)


def categories(bench):
    yield "products in a category", "drawn weeks", "time and peak"
    for name, size, weeks in (
        ("switching after the visit", 200, 16),
        ("switching after the visit", 6, 16),
        ("a mixture", 200, 52),
    ):
        sizes = {"products": -(-10_000 // size) * size, "category_size": size}
        kind = replace(KINDS[name], **sizes, list_weeks=52 - weeks, drawn_weeks=weeks)
        folder = inputs.real_project(bench.scratch / "categories", bench.seed, kind)
        yield size, weeks, bench.pricing("run", folder)
        shutil.rmtree(folder)


def segments(bench):
    yield "work", "rows", "CSV file", "time and peak", "on disk, without the CSV"
    for departments in (2, DEPARTMENTS):
        folder = _departments(bench, departments)
        yield _sized(f"`pricing run`, {departments} departments", folder, bench.pricing("run", folder))
        assert _count(folder / "warehouse.duckdb", "plan_products") == departments * PRODUCTS_EACH
        shutil.rmtree(folder / ".pricing")
        (folder / "warehouse.duckdb").unlink()


def loading(bench):
    """The cap is the kernel's limit on the process's data, so an allocation past it fails."""
    yield "work", "rows", "CSV file", "time and peak", "on disk, without the CSV"
    folder = _departments(bench, DEPARTMENTS)
    # Arrow's own allocator reserves 1 GiB that it does not use, which this kind of cap would count.
    options = {"cap_bytes": int(CAP_GIB * 2**30), "ARROW_DEFAULT_MEMORY_POOL": "system"}
    assets = ["--select", "raw_logs,logs", "--partition-range", f"{inputs.FIRST}...{inputs.LAST}"]
    yield _sized(
        f"loading, capped at {CAP_GIB} GiB", folder, bench.dagster(folder, "asset", "materialize", *assets, **options)
    )
    shutil.rmtree(folder / ".pricing")


def _departments(bench, count):
    return bench.project(f"departments{count}", count, '[model]\nsegment_by = "department"\n', products=PRODUCTS_EACH)


def _sized(work, folder, measured):
    rows, raw = _count(Project(folder).store, "logs"), _gib(folder / "raw")
    return work, f"{rows:,}", f"{raw:.1f} GiB", measured, f"{_gib(folder) - raw:.1f} GiB"


def _middle(measurements):
    return statistics.median_low((each.seconds, number, each) for number, each in enumerate(measurements))[2]


def _count(database, table):
    with duckdb.connect(database, read_only=True) as warehouse:
        return warehouse.table(table).shape[0]


def _gib(folder):
    return sum(path.stat().st_size for path in folder.rglob("*")) / 2**30
