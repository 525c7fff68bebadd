"""How often a rollout that is looked at daily says adopt or stop: python -m benchmarks.rollouts [--shops N]

The shops have their own equations. A plan's effect multiplies its arm's units, at unchanged prices.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import pricing_pipeline as pp
from pricing_pipeline.core.experiments.rollout import draw_holdout

DAYS, SOON = 90, 28


@dataclass(frozen=True)
class World:
    products: int = 240
    categories: int = 40
    history_days: int = 168
    sales: float = 11.0  # a day, of a typical product
    category_spread: float = 0.3  # of log size
    season: float = 0.0  # the size of each category's yearly wave
    walk: float = 0.0  # of each category's random walk, over 90 days
    shocks: float = 0.05  # by product and week; half of that by category and week
    peaks: float = 0.0  # the share of categories whose demand doubles for a month
    effect: float = 0.0
    effect_spread: float = 0.0  # between categories


_DRIFT = World(season=0.3)
WORLDS = {
    "no effect": World(),
    "no effect, seasons of 30%": _DRIFT,
    "no effect, random walks of 25%": World(walk=0.25),
    "no effect, sudden peaks, very uneven categories": World(peaks=0.15, category_spread=1.0),
    "no effect, seasons, 8 categories": replace(_DRIFT, products=48, categories=8),
    **{
        f"{effect:+.0%}{name}": replace(world, effect=effect)
        for name, world in {
            "": World(),
            ", seasons of 30%": _DRIFT,
            ", give or take 7% by category": World(effect_spread=0.07),
            ", slow sellers": World(sales=3),
        }.items()
        for effect in (-0.1, 0.1)
    },
}


def watch(world, seed):
    """The reading, and the true lift up to each date."""
    random, count = np.random.default_rng(seed), world.products
    category, day = np.arange(count) % world.categories, np.arange(world.history_days + DAYS)[:, None]
    usual = world.sales * np.exp(
        random.normal(-0.15, 0.45, count) + random.normal(0, world.category_spread, world.categories)[category]
    )
    price = np.exp(random.normal(3.2, 0.5, count)).round(2)
    by_week = lambda width: random.normal(0, world.shocks, (len(day) // 7 + 1, width))[day[:, 0] // 7]  # noqa: E731
    peak = world.history_days + random.uniform(0, DAYS, world.categories)
    of_category = (
        world.season * np.sin(2 * np.pi * (day / 365 + random.random(world.categories)))
        + np.cumsum(random.normal(0, world.walk / DAYS**0.5, (len(day), world.categories)), axis=0)
        + by_week(world.categories) / 2
        + np.log(2) * (random.random(world.categories) < world.peaks) * (np.abs(day - peak) < 15)
    )
    mean = usual * np.exp(of_category[:, category] + by_week(count) + random.normal(0, 0.1, day.shape))
    ids = pd.array([f"P{number:04d}" for number in range(count)], "str")
    products = pd.DataFrame({"product_id": ids, "list_price": price, "unit_cost": 0.55 * price})
    products["category"] = category.astype(str)
    dates = pd.date_range("2025-01-06", periods=len(day))
    keys = products[["product_id"]].assign(store_id=pd.Series(None, dtype="str"))
    standing = keys.assign(category=products.category, today_price=price, revenue=usual * price)
    spells = keys.assign(date=dates[world.history_days], until=dates[-1], price=price + 1)
    rollout = draw_holdout(standing, spells, 0.25, seed)

    is_plan, after = rollout.arm.eq("plan").to_numpy(), slice(world.history_days, None)
    effect = is_plan * (world.effect + random.normal(0, world.effect_spread, world.categories)[category])
    without = np.cumsum(mean[after] * price * is_plan, axis=0)
    mean[after] *= 1 + effect
    logs = pd.DataFrame({"date": dates.repeat(count), "product_id": ids.take(np.tile(np.arange(count), len(day)))})
    logs = logs.assign(price=np.tile(price, len(day)), units=random.poisson(mean).ravel())
    return pp.read_rollout(logs, products, rollout), without @ effect / without.sum(axis=1)


def study(world, seeds):
    rows = []
    for seed in seeds:
        reading, truth = watch(world, seed)
        calls = reading.advice[reading.advice != "continue"]
        soon = set(calls[calls.index < SOON])
        rows.append(
            {
                "either, in 90 days": len(calls) > 0,
                "stop in 28": "stop" in soon,
                "adopt in 28": "adopt" in soon,
                "covered at every look": ((reading.ci_low <= truth) & (truth <= reading.ci_high)).all(),
                "half-width on day 28": (reading.ci_high - reading.ci_low)[SOON - 1] / 2,
            }
        )
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shops", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.shops)
    table = pd.DataFrame({name: study(world, seeds) for name, world in WORLDS.items()}).T
    print((100 * table).round(1).to_string())
