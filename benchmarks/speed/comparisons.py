"""Our calls beside their peers', on the same input."""

import math

from benchmarks.speed import environments, inputs
from benchmarks.speed.measure import call


def peers(bench):
    yield "work", "ours", "peer", "theirs", "times as fast", "target"
    python = environments.regression_peers(bench.work)

    for products, name, target in ((400, "statsmodels", 100), (3000, "glum", 10)):
        shop = bench.experiment(products)
        theirs = bench.statsmodels if name == "statsmodels" else call("peers.glum", shop, python=python)
        yield _row(f"binomial fit, {products:,} products", call("ours.binomial", shop), name, theirs, target)
        chosen = call("ours.binomial", shop, "chosen")
        yield _row("the same, also choosing the form", chosen, name, theirs, "", is_same_model=False)

    panels = {"5 million rows": inputs.store_weeks(bench.scratch / "weeks.parquet", bench.seed)}
    if bench.orange_juice.exists():
        panels = {"orange juice": inputs.orange_juice(bench.scratch / "juice.parquet", bench.orange_juice)} | panels
    else:
        yield "Poisson fit, orange juice", "needs --orange-juice", "", "", "", ""
    for name, path in panels.items():
        theirs = call("peers.pyfixest", path, python=python)
        yield _row(f"Poisson fit, {name}", call("ours.poisson", path), "pyfixest", theirs, 2)

    work = "IPS and SNIPS, 1 million rows"
    if bench.old_python:
        log = inputs.bandit_log(bench.scratch / "log.npz", bench.seed, 1_000_000)
        theirs = call("peers.obp", log, python=environments.open_bandit_pipeline(bench.work, bench.old_python))
        yield _row(work, call("any_log.importance", log), "obp", theirs, 20)
    else:
        yield work, "needs --old-python", "", "", "", ""

    shop = bench.frames(products=40)
    for work, name, target in (("four Q-learning settings", "q_learning", 10), ("valuing a calendar", "valuation", "")):
        ours, loop = call(f"ours.{name}", shop), call(f"ours.{name}_loop", shop)
        yield _row(f"{work}, 40 products", ours, "a loop", loop, target, is_same_model=False)


def _row(work, ours, peer, theirs, target, is_same_model=True):
    if is_same_model and not math.isclose(ours.answer, theirs.answer, rel_tol=1e-3):
        raise SystemExit(f"{work}: we found {ours.answer}, and {peer} {theirs.answer}")
    return work, ours, peer, theirs, f"{theirs.seconds / ours.seconds:.1f}", target
