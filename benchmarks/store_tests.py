"""Error and coverage of pp.read_test: python -m benchmarks.store_tests [--draws N] [--orange-juice FILE]

With diff-diff installed, its synthetic difference in differences reads the same draws of the orange juice data.
"""

import argparse
import warnings
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pandas as pd

import pricing_pipeline as pp

BEFORE, DURING = 52, 8


@dataclass(frozen=True)
class World:
    stores: int = 40
    categories: int = 2
    changed_stores: int = 8  # none for a test on products
    changed_products: int = 0  # the first of so many categories; none for all
    rate: float = 30.0  # units per series and week
    daily: bool = False
    region: float = 0.0  # a random walk that the first stores share, which are those changed
    parting: float = 0.0  # their own trend, per week
    churn: bool = False  # gaps, and stores that open or close


WORLDS = {
    "a whole range, in 8 of 40 stores": World(),
    "one product, whose neighbours gain": World(changed_products=1),
    "one store of 12": World(stores=12, changed_stores=1),
    "slow sellers, zeros absent": World(rate=1.0),
    "gaps, openings and closures": World(churn=True),
    "a region with its own drift": World(region=0.005),
    "stores that were already parting": World(parting=0.004),
    "products in one shop, by day": World(stores=1, categories=10, changed_stores=0, changed_products=3, daily=True),
}


def simulate(world, seed):
    """Logs, products, the arguments of read_test, and the true lifts in units: own, and of the categories."""
    random, weeks, step = np.random.default_rng(seed), BEFORE + DURING, 7 if world.daily else 1
    shape, week = (world.stores, world.categories, 5, 1), np.arange(weeks * step) // step

    def noise(size, *dimensions):
        return random.normal(0, size, (*dimensions, weeks))

    wave = np.sin(2 * np.pi * np.arange(weeks) / 52 + random.uniform(0, 6))
    course = (
        noise(0.2, *shape[1:3])
        + noise(0.05, world.categories, 1)
        + noise(0.1, *shape[:3])
        + noise(0.03, world.stores, 1, 1)
    )
    course += noise(0.005, world.stores, 1, 1).cumsum(axis=-1) + random.normal(0.1, 0.08, (*shape[:2], 1, 1)) * wave
    course[: world.changed_stores] += noise(world.region).cumsum() + world.parting * np.arange(weeks)
    sizes = random.lognormal(0, 0.4, (world.stores, 1, 1, 1)) * random.lognormal(0, 0.6, shape[1:])
    usual = world.rate / step * sizes * np.exp(course)[..., week]
    own, whole = np.zeros((2, *usual.shape), bool)
    stores, categories = slice(world.changed_stores or None), slice(world.changed_products or None)
    whole[stores, categories, :, week >= BEFORE] = True
    own[stores, categories, : 1 if world.changed_products else None, week >= BEFORE] = True
    lost = usual * own * random.uniform(0.05, 0.25, shape[1:])
    rest = usual * whole * ~own
    mean = usual - lost + 0.6 * lost.sum(axis=2, keepdims=True) * rest / rest.sum(axis=2, keepdims=True).clip(1e-9)
    units, is_logged = random.poisson(mean), np.ones(usual.shape, bool)
    if world.churn:
        is_logged = (random.random(usual.shape) > 0.05) & (random.random((world.stores, 1, 1, weeks)) > 0.05)
        is_logged[::7, ..., :30] = is_logged[3::9, ..., BEFORE + 3 :] = is_logged[5::11, ..., 40:] = False
    store, category, place, period = np.nonzero(is_logged & ((units > 0) | (world.rate > 2)))
    dates = pd.date_range("2025-01-06", periods=len(week), freq=f"{7 // step}D")
    logs = pd.DataFrame({"date": dates[period], "store_id": store, "product_id": 5 * category + place})
    cells = store, category, place, period
    logs = logs.assign(price=np.where(own[cells], 11.0, 10.0), units=units[cells])
    number = np.arange(5 * world.categories)
    products = pd.DataFrame({"product_id": number, "category": number // 5, "unit_cost": 6.0})
    named = {
        "stores": list(range(world.changed_stores)),
        "product_ids": [5 * each for each in range(world.changed_products)],
    }
    truth = (mean[each & is_logged].sum() / usual[each & is_logged].sum() - 1 for each in (own, whole))
    return logs, products, {"start": dates[BEFORE * step], **named}, *truth


def on_simulated_shops(world, seeds):
    rows = []
    for seed in seeds:
        logs, products, test, own, net = simulate(world, seed)
        found = pp.read_test(logs, products, **test).iloc[0]
        is_ok, is_covered = found.status == "ok", found.ci_low <= own <= found.ci_high
        row = {"error": abs(found.lift - own), "covered": is_covered, "unreliable": not is_ok}
        rows.append(
            row
            | {
                "ok and wrong": is_ok and not is_covered,
                "net covered": found.category_ci_low <= net <= found.category_ci_high,
            }
        )
    return pd.DataFrame(rows).mean()


def on_real_sales(logs, seeds, lift):
    """Ten stores at random, whose units are multiplied by 1 + lift."""
    sold = logs.pivot_table("units", "store_id", "date", "sum")
    rows = []
    for seed in seeds:
        random = np.random.default_rng(seed)
        first = random.integers(sold.shape[1] - BEFORE - DURING + 1)
        window = sold.iloc[:, first : first + BEFORE + DURING]
        window = window[(window.iloc[:, :BEFORE].count(axis=1) >= 40) & (window.iloc[:, BEFORE:].count(axis=1) >= 6)]
        stores, start = random.choice(window.index, 10, replace=False), window.columns[BEFORE]
        part = logs[logs.date.isin(window.columns)]
        part = part.assign(units=part.units * (1 + lift * (part.store_id.isin(stores) & (part.date >= start))))
        found = pp.read_test(part, None, start, stores=stores).iloc[0]
        row = {"error": (found.lift - lift) ** 2, "covered": found.ci_low <= lift <= found.ci_high}
        row["unreliable"] = found.status != "ok"
        if find_spec("diff_diff"):
            row["diff-diff's error"] = ((1 + lift) * np.expm1(synthetic_did(np.log(window), stores))) ** 2
        rows.append(row)
    means = pd.DataFrame(rows).mean()
    return means.where(~means.index.str.endswith("error"), np.sqrt(means))


def synthetic_did(log_units, stores):
    """It needs a balanced panel, so gaps are bridged."""
    from diff_diff import SyntheticDiD

    filled = (log_units - log_units.mean()).interpolate(axis=1, limit_direction="both") + log_units.mean()
    rows = filled.set_axis(range(BEFORE + DURING), axis=1).rename_axis(columns="week").stack().reset_index(name="y")
    rows["changed"] = rows.store_id.isin(stores).astype(int)
    with warnings.catch_warnings(action="ignore"):
        model, during = SyntheticDiD(variance_method="jackknife"), list(range(BEFORE, BEFORE + DURING))
        return model.fit(rows, outcome="y", treatment="changed", unit="store_id", time="week", post_periods=during).att


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--orange-juice")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.draws)
    if arguments.orange_juice:
        names = {"week_start": "date", "store": "store_id", "brand": "product_id", "cartons": "units"}
        juice = pd.read_csv(arguments.orange_juice).rename(columns=names | {"shelf_price": "price"})
        table = {f"a lift of {lift:+.0%}": on_real_sales(juice, seeds, lift) for lift in (0, 0.1, -0.1)}
    else:
        table = {name: on_simulated_shops(world, seeds) for name, world in WORLDS.items()}
    print((100 * pd.DataFrame(table).T).round(2).to_string())
