"""What a plan fitted from twelve randomised weeks loses against the true optimum, beside the textbook's."""

import numpy as np

import pricing_pipeline as pp
from benchmarks import textbook
from benchmarks.shops import KIND, arguments, measure_all, shops
from benchmarks.truth import future_margin, true_shop
from pricing_pipeline.core.policies.optimal import solve
from pricing_pipeline.core.policies.rules import Menu, Rules
from pricing_pipeline.demo import LADDER, generate_shop

DAYS = 180


def all_shops(per_kind):
    yield from shops(per_kind)
    for kind, seed, recipe in shops(per_kind, anchors=["average"], long_run=-2.5, short_run=-6.0):
        yield kind | {"anchor": "high-low"}, seed + 1_000_000, recipe


def measure(seed, recipe):
    shop = generate_shop(seed, recipe)
    truth = true_shop(shop, recipe)
    optimum = solve(truth, Menu.of(truth, LADDER, Rules()), DAYS)
    plan = pp.optimal_plan(pp.fit_demand(shop.logs, shop.products), DAYS).multiplier.to_numpy().reshape(DAYS, -1)
    paths = (
        optimum.policy.multipliers,
        plan,
        np.tile(textbook.grid_search(textbook.fit(shop.logs, shop.products)), (DAYS, 1)),
    )
    best, ours, theirs = (future_margin(shop, recipe, path) + optimum.left_behind(truth, path).sum() for path in paths)
    return [
        {
            "plan_loss": 100 * (1 - ours / best),
            "textbook_loss": 100 * (1 - theirs / best),
            "high_low": np.ptp(plan, axis=0).any(),
        }
    ]


def summarise(results):
    """Losses are in percent of the optimum, counting the reference price that each leaves behind."""
    by_kind = results.groupby(KIND, sort=False).mean()
    by_kind.loc[("all", "", ""), :] = results.drop(columns=KIND).mean()
    return by_kind


if __name__ == "__main__":
    options = arguments(__doc__, 40)
    print(summarise(measure_all(measure, all_shops(options.shops), options.workers)))
