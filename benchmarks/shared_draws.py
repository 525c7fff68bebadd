"""Whether intervals hold where series share a draw, and share shocks too: python -m benchmarks.shared_draws"""

import argparse

import numpy as np
import pandas as pd

import pricing_pipeline as pp

LADDER, SLOPE = np.linspace(0.85, 1.15, 7), -2.0
UNITS = ("series", "product", "category", "store", "zone")


def chain(unit, seed, products=24, stores=8, weeks=12, shock=0.08):
    """Weekly logs, with shocks by week to each product, category, store and zone."""
    random = np.random.default_rng(seed)
    week, product, store = np.indices((weeks, products, stores)).reshape(3, -1)
    codes = dict(zip(UNITS, (product * stores + store, product, product // 4, store, store // 2), strict=True))
    multiplier = random.choice(LADDER, (weeks, products * stores))[week, codes[unit]]
    shocks = sum(random.normal(0, shock, (weeks, products))[week, codes[name]] for name in UNITS[1:])
    logs = pd.DataFrame({"date": pd.date_range("2025-01-06", periods=weeks, freq="7D")[week]}).assign(
        product_id=product,
        store_id=store,
        price=20 * multiplier,
        units=random.poisson(60 * multiplier**SLOPE * np.exp(shocks)),
        assignment_prob=1 / len(LADDER),
        assignment_id=[f"{number}-shared-{code}" for number, code in zip(week, codes[unit], strict=True)],
    )
    ids = np.arange(products)
    return logs, pd.DataFrame({"product_id": ids, "list_price": 20.0, "unit_cost": 11.0, "category": ids // 4})


def coverage(unit, seeds):
    """Of the slope when every price moves together, which is what a plan rests on."""
    slopes = np.array([pp.fit_demand(*chain(unit, seed)).slope_across_evidence(with_category=True) for seed in seeds])
    error, half_width = slopes[:, 0] - SLOPE, slopes[:, 1]
    return {"covered": np.mean(np.abs(error) <= half_width), "error": error.std(), "half-width": half_width.mean()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shops", type=int, default=200)
    seeds = range(parser.parse_args().shops)
    print(pd.DataFrame({unit: coverage(unit, seeds) for unit in UNITS}).T.round(3).to_string())
