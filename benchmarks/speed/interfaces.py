"""Each feature through Python, the command line and Dagster, on a small shop and a large one."""

import json

import dagster as dg
import pandas as pd

from benchmarks.speed import inputs, measure, ours
from benchmarks.speed.inputs import LAST, NEXT
from pricing_pipeline.defs.launch import dagster_home
from pricing_pipeline.project import Project

SIZES = (60, 2500)
HEADINGS = [f"{products:,} products" for products in SIZES]


def interfaces(bench):
    yield "interface", "work", *HEADINGS
    shops = [bench.frames(products=products, **inputs.YEAR) for products in SIZES]
    for name in ours.FEATURES:
        yield "Python", f"`{name}`", *(measure.call("ours.feature", name, shop) for shop in shops)
    yield "Python", "`read_rollout`", *(measure.call("ours.reading_a_rollout", shop) for shop in shops)
    for interface, timings in (("command", _commands), ("Dagster", _jobs)):
        columns = [timings(bench, bench.project(f"{interface}{products}", products=products)) for products in SIZES]
        for cells in zip(*columns, strict=True):
            yield interface, cells[0][0], *(measured for _, measured in cells)


def steps(bench):
    """From Dagster's own record of a first run."""
    yield "step", *HEADINGS
    columns = []
    for products in SIZES:
        folder = bench.project(f"command{products}", products=products)
        if not Project(folder).report.exists():
            bench.pricing("run", folder)
        with dg.DagsterInstance.from_config(str(dagster_home(Project(folder)))) as instance:
            stats = instance.get_run_step_stats(instance.get_runs()[-1].run_id)
        columns.append({step.step_key: f"{step.end_time - step.start_time:.1f} s" for step in stats})
    for name in columns[0]:
        yield f"`{name}`", *(column[name] for column in columns)


def _commands(bench, folder):
    yield "`init`", bench.pricing("init", folder)
    yield "`run`, the first", bench.pricing("run", folder)
    yield "`what-if`", bench.pricing("what-if", folder, "--change", "5%")
    yield "`assign`", bench.pricing("assign", folder, "--date", NEXT)
    yield "`run`, to backfill a week", bench.pricing("run", folder, "--from", "2025-03-03", "--to", "2025-03-09")
    last_day = pd.read_csv(folder / "raw/logs.csv", dtype="str").query(f"date == '{LAST}'")
    last_day.assign(date=NEXT).filter(regex="^(?!assignment)").to_csv(folder / "raw/new.csv", index=False)
    yield "`run`, with a new day", bench.pricing("run", folder)
    yield "`bandits`", bench.pricing("bandits", folder)
    yield "`rollout`", bench.pricing("rollout", folder, "--date", "2026-01-12", "--alternate")


def _jobs(bench, folder):
    for job, request in {"refresh": {}, "models": {}, "assign": {"draw_for": NEXT}, "bandits": {}}.items():
        config = bench.scratch / "config.yaml"
        resource = {"config": {"folder": str(folder), "request": request}}
        config.write_text(json.dumps({"resources": {"pricing_project": resource}}))
        yield f"`{job}`", bench.dagster(folder, "job", "execute", "-j", job, "--config", config)
