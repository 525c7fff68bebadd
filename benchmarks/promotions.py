"""How well the ledger of promotions finds what they earned, on shops where that is known.

    python -m benchmarks.promotions [--shops 20] [--seed 0]

Shoppers choose within a category by a nested logit, and stock up on what is promoted. The ledger's model is neither.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd

import pricing_pipeline as pp


@dataclass(frozen=True)
class World:
    categories: int = 8
    per_category: int = 6
    stores: int = 1
    weeks: int = 52
    weekly: bool = False
    rate: float = 11.0  # units per product and day
    every: int = 7  # weeks between a category's promotions, on average
    at_random: bool = False  # so that promotions overlap
    days: int = 7
    sitewide: bool = False
    dip: tuple[float, ...] = (0.3, 0.15)  # the share of a promotion's extra units that each later week gives back
    season: float = 0.0
    drift: float = 0.0  # a weekly random walk, of categories and of products
    shocks: float = 0.0  # weekly: of the shop, of categories and of products
    gaps: float = 0.0


WORLDS = {
    "switching and a dip": World(),
    "weekly logs": World(weekly=True, weeks=104),
    "seasons": World(season=0.3, weeks=104),
    "drift and shocks": World(drift=0.015, shocks=0.05),
    "overlapping promotions": World(at_random=True, every=2),
    "three-day promotions": World(days=3, every=5),
    "three-week promotions": World(days=21, every=12, weeks=104),
    "a long dip": World(dip=(0.2, 0.15, 0.1, 0.05), every=9),
    "slow sellers, zeros absent": World(rate=1.5),
    "five stores, with gaps": World(stores=5, gaps=0.05, weekly=True, shocks=0.03),
    "one category": World(categories=1, per_category=12, weeks=104),
    "sitewide sales": World(sitewide=True, every=5, season=0.1),
}


def simulate(world: World, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Logs, products, and each promotion's true extra margin: against none at all, and against all the others."""
    rng, days = np.random.default_rng(seed), 7 * world.weeks
    shape, day = (world.categories, world.per_category, 1), np.arange(days)
    listed = np.round(rng.lognormal(3, 0.5, (world.categories, 1, 1)) * rng.lognormal(0, 0.2, shape), 2)
    cost, slope = np.round(listed * rng.uniform(0.5, 0.62, shape), 2), rng.uniform(-3.8, -2.2, (world.categories, 1, 1))
    usual = world.rate * rng.lognormal(-0.1, 0.45, shape) * np.where(day % 7 >= 5, 1.25, 0.9)
    usual = usual * np.exp(world.season * np.sin(2 * np.pi * (day / 364 + rng.uniform(0, 0.5, slope.shape))))
    for each in ((1, 1), slope.shape[:2], shape[:2]):
        steps, shocks = rng.normal(size=(2, *each, world.weeks))
        usual = usual * np.exp(world.drift * steps.cumsum(axis=-1) + world.shocks * shocks)[..., day // 7]

    events = []
    for category in [slice(None)] if world.sitewide else range(world.categories):
        regular = np.arange(rng.integers(2, 2 + world.every), world.weeks - 7, world.every)
        weeks = 2 + np.flatnonzero(rng.random(world.weeks - 9) < 1 / world.every) if world.at_random else regular
        for week in weeks:
            product = slice(None) if world.sitewide else rng.integers(world.per_category)
            start = 7 * week + 4 * (world.days < 7)
            events.append(
                ((category, product, slice(start, start + world.days)), rng.uniform(0.7, 0.88), rng.uniform(0, 0.4))
            )

    def expected(chosen: list) -> tuple[np.ndarray, np.ndarray]:
        multiplier, push = np.ones(usual.shape), np.zeros(usual.shape)
        for cells, cut, marketing in chosen:
            multiplier[cells], push[cells] = cut, marketing
        appeal = multiplier**slope * np.exp(push)
        index = (usual * appeal).sum(axis=1, keepdims=True) / usual.sum(axis=1, keepdims=True)
        units = usual * appeal * index**-0.7
        stocked = np.pad(
            (units / usual - 1).clip(0) * (multiplier < 1), ((0, 0), (0, 0), (7 * len(world.dip) + 1, 0))
        ).cumsum(axis=-1)
        ends = 7 * len(world.dip) + day
        owed = sum(
            share * (stocked[..., ends - 7 * at] - stocked[..., ends - 7 * at - 7]) / 7
            for at, share in enumerate(world.dip)
        )
        return units * np.exp(-owed * (multiplier == 1)), np.round(listed * multiplier, 2)

    def margin(chosen: list) -> np.ndarray:
        units, price = expected(chosen)
        return world.stores * units * (price - cost)

    none, every, first = margin([]), margin(events), pd.Timestamp("2024-01-01")
    truth = pd.DataFrame(
        {
            "start": first + pd.Timedelta(days=int(cells[2].start)),
            "category": None if world.sitewide else f"c{cells[0]}",
            "alone": (margin([event]) - none).sum(),
            "own_week": (every - none)[cells].sum(),
        }
        for event in events
        for cells in event[:1]
    )
    truth["true"] = truth["alone"] + ((every - none).sum() - truth["alone"].sum()) / len(truth)
    units, price = (each.reshape(-1, days) for each in expected(events))
    step = 7 if world.weekly else 1
    sold = rng.poisson(units, (world.stores, *units.shape)).reshape(world.stores, len(units), -1, step).sum(axis=-1)
    store, product, period = np.indices(sold.shape).reshape(3, -1)
    logs = pd.DataFrame(
        {
            "date": first + pd.to_timedelta(period * step, "D"),
            "product_id": product,
            "store_id": store,
            "price": price[product, period * step],
            "units": sold.ravel(),
        }
    )
    logs = logs[(rng.random(len(logs)) >= world.gaps) & ((logs["units"] > 0) | (world.rate > 2))]
    categories = [f"c{number // world.per_category}" for number in range(len(units))]
    products = pd.DataFrame({"product_id": range(len(units)), "unit_cost": cost.ravel(), "category": categories})
    return logs, products, truth


def score(world: World, seed: int) -> dict[str, float]:
    logs, products, truth = simulate(world, seed)
    ledger = pp.review_promotions(logs, products)
    keys = ["start"] if world.sitewide else ["start", "category"]
    both = truth.merge(ledger, "left", keys)
    return {
        "error": ledger["extra_margin"].sum() - truth["true"].sum(),
        "naive": truth["own_week"].sum() - truth["true"].sum(),
        "found": both["extra_margin"].notna().mean(),
        "covered": both["true"].between(both["ci_low"], both["ci_high"]).sum() / max(both["ci_low"].count(), 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shops", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    print(
        "| the shop | error of the total, over that of the own week | promotions found | covered |\n|---|---|---|---|"
    )
    for name, world in WORLDS.items():
        shops = pd.DataFrame(score(world, asked.seed + number) for number in range(asked.shops))
        share = shops["error"].abs().mean() / shops["naive"].abs().mean()
        print(f"| {name} | {share:.2f} | {shops['found'].mean():.0%} | {shops['covered'].mean():.0%} |", flush=True)


if __name__ == "__main__":
    main()
