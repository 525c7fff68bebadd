"""The commands that people wait for, beside release 0.2.0 on copies of the same projects."""

import os
import shutil

import pandas as pd

from benchmarks.speed import environments, inputs, measure


def against_the_last_release(bench):
    yield "work", "0.2.0", "now", "times as fast"
    shops = {"small": _small_shop, "long": _ten_years, "json": _json_lines, "segments": _segments, "large": _large_shop}
    for name in os.environ.get("SHOPS", " ".join(shops)).split():
        columns = []
        for programs in (environments.last_release(bench.work), bench.programs):
            folder = bench.scratch / f"{name}{len(columns)}"
            columns.append(list(shops[name](bench.seed, folder, _command_in(programs, folder))))
            shutil.rmtree(folder)
        for (work, old), (_, new) in zip(*columns, strict=True):
            yield work, old, new, f"{old.seconds / new.seconds:.1f}"


def _command_in(programs, folder):
    return lambda word, *more: measure.command(programs / "pricing", word, folder, *more)


def _add_a_day(folder):
    logs = pd.read_csv(folder / "raw/logs.csv", dtype="str")
    day = str(pd.Timestamp(logs.date.max()).date() + pd.Timedelta(days=1))
    last = logs[logs.date == logs.date.max()].assign(date=day)
    last.filter(regex="^(?!assignment)").to_csv(folder / "raw/new.csv", index=False)
    return pd.Timestamp(day) + pd.Timedelta(days=1)


def _small_shop(seed, folder, pricing):
    inputs.project(folder, seed, products=60, history_days=644, experiment_days=84)
    yield "60 products for two years: the first run", pricing("run")
    following = _add_a_day(folder)
    yield "a new day", pricing("run")
    yield "a week's backfill", pricing("run", "--from", "2025-03-03", "--to", "2025-03-09")
    yield "`assign`", pricing("assign", "--date", following.date())
    yield "`bandits`", pricing("bandits")


def _ten_years(seed, folder, pricing):
    inputs.project(folder, seed, products=3, history_days=3556, experiment_days=84, first_day="2016-01-04")
    yield "3 products for 10 years", pricing("run")


def _json_lines(seed, folder, pricing):
    inputs.project(folder, seed, products=2500, **inputs.YEAR)
    yield "2,500 products for a year, from CSV", pricing("run")
    logs = pd.read_csv(folder / "raw/logs.csv", low_memory=False)
    shutil.rmtree(folder)
    inputs.project(folder, seed, products=2500, **inputs.YEAR).joinpath("raw/logs.csv").unlink()
    logs.to_json(folder / "raw/logs.jsonl", orient="records", lines=True)
    yield "the same from JSON lines", pricing("run")


def _segments(seed, folder, pricing):
    inputs.project(folder, seed, 50, '[model]\nsegment_by = "department"\n', products=20, history_days=56)
    yield "50 segments of 20 products: the first run", pricing("run")
    logs = pd.read_csv(folder / "raw/logs.csv", dtype="str")
    logs.loc[0, "units"] = str(int(logs.units[0]) + 1)
    logs.to_csv(folder / "raw/logs.csv", index=False)
    yield "a correction in one", pricing("run")


def _large_shop(seed, folder, pricing):
    inputs.project(folder, seed, products=10_000, **inputs.YEAR)
    yield "10,000 products for a year: the first run", pricing("run")
    _add_a_day(folder)
    yield "a new day", pricing("run")
