"""The kinds of simulated shop that the studies run on."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context

import pandas as pd

from pricing_pipeline.demo import Recipe

KIND = ["anchor", "products", "shocks"]
MEMORIES = (0.7, 0.8, 0.9, 0.95)
SPREADS = {"similar": 0.2, "different": 1.2}
SHOCKS = {"no": 0.0, "yes": 0.15}


def shops(per_kind, anchors=("none", "average", "loss_averse", "lowest"), **changes):
    """(kind, seed, recipe) for each shop. Within a kind, shops take the memories in turn."""
    for number, kind in enumerate(product(anchors, SPREADS, SHOCKS)):
        anchor, products, shocks = kind
        for repeat in range(per_kind):
            recipe = {
                "anchor": anchor,
                "memory": MEMORIES[(number + repeat) % len(MEMORIES)],
                "slope_spread": SPREADS[products],
                "short_run_spread": 0.5 * SPREADS[products],
                "weekly_product_shock": SHOCKS[shocks],
                "daily_sitewide_shock": SHOCKS[shocks],
            }
            yield dict(zip(KIND, kind, strict=True)), 10_000 * number + repeat, Recipe(**recipe | changes)


def measure_all(measure, cases, workers=1):
    """A frame of what `measure(seed, recipe)` returns for each shop, a list of rows, beside the shop's kind."""
    kinds, seeds, recipes = zip(*cases, strict=True)
    if workers == 1:
        results = list(map(measure, seeds, recipes))
    else:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
            results = list(pool.map(measure, seeds, recipes, chunksize=4))
    return pd.DataFrame([kind | row for kind, rows in zip(kinds, results, strict=True) for row in rows])


def arguments(description, shops_per_kind, **more):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--shops", type=int, default=shops_per_kind, help="of each kind")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    for name, option in more.items():
        parser.add_argument(f"--{name}", **option)
    pd.set_option("display.width", 200, "display.max_columns", 30, "display.precision", 3)
    return parser.parse_args()
