"""Whole runs of the installed command, up to the size of a large catalogue."""

import shutil
import statistics

import duckdb

from benchmarks.speed import inputs

DEPARTMENTS, PRODUCTS_EACH, CAP_GIB = 28, 5000, 4


def runs(bench):
    yield "work", "time and peak", "times the statsmodels fit", "target"

    def row(work, measured, target=""):
        return work, measured, f"{measured.seconds / bench.statsmodels.seconds:.2f}", target

    yield row("the statsmodels fit", bench.statsmodels)
    yield row("`pricing --help`", _middle(bench.pricing("--help") for _ in range(5)), "under 0.5 s")
    demos = (bench.pricing("demo", bench.scratch / f"demo{number}") for number in range(3))
    yield row("`pricing demo`", _middle(demos), "at most 3")
    for products, target in ((1000, ""), (10_000, "at most 10, in 3 GiB")):
        folder = inputs.project(bench.scratch / "run", bench.seed, products=products, **inputs.YEAR)
        yield row(f"`pricing run`, {products:,} products, 364 days", bench.pricing("run", folder), target)
        fitted = _count(folder, "runs")
        yield row("again, with nothing new", bench.pricing("run", folder), "no refit")
        assert _count(folder, "runs") == fitted
        shutil.rmtree(folder)


def segments(bench):
    """The cap is the kernel's limit on the process's data, so an allocation past it fails."""
    yield "departments", "rows", "CSV file", "memory cap", "time and peak", "project on disk, without the CSV"
    for departments in (2, DEPARTMENTS):
        settings = '[model]\nsegment_by = "department"\n'
        folder = inputs.project(
            bench.scratch / "segments", bench.seed, departments, settings, products=PRODUCTS_EACH, **inputs.YEAR
        )
        measured, raw = bench.pricing("run", folder, cap_bytes=CAP_GIB * 2**30), _gib(folder / "raw")
        assert _count(folder, "plan_products") == departments * PRODUCTS_EACH
        rows = _count(folder, "logs")
        yield departments, f"{rows:,}", f"{raw:.1f} GiB", f"{CAP_GIB} GiB", measured, f"{_gib(folder) - raw:.1f} GiB"
        shutil.rmtree(folder)


def _middle(measurements):
    return statistics.median_low((each.seconds, number, each) for number, each in enumerate(measurements))[2]


def _count(folder, table):
    with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as warehouse:
        return warehouse.table(table).shape[0]


def _gib(folder):
    return sum(path.stat().st_size for path in folder.rglob("*")) / 2**30
