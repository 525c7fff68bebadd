"""Bandits' regret over a year, and whether a design's predicted standard error comes true."""

from dataclasses import replace

import numpy as np
import pandas as pd

import pricing_pipeline as pp
from benchmarks.shops import arguments, measure_all, shops
from benchmarks.truth import true_shop
from pricing_pipeline.api.arguments import panel_of
from pricing_pipeline.core.experiments.bandit_study import SETTINGS, WEEKS, bandit_regrets
from pricing_pipeline.core.experiments.design import Goal, design_experiment
from pricing_pipeline.core.experiments.options import DrawOptions
from pricing_pipeline.core.experiments.planning import noise_of, planning_shop
from pricing_pipeline.demo import LADDER, Recipe, generate_shop

ENDS_DOUBLED = (2 / 9, *[1 / 9] * 5, 2 / 9)


def regrets(seed, recipe):
    shop = true_shop(generate_shop(seed, recipe), recipe)
    table = bandit_regrets(shop, DrawOptions(seed=seed), SETTINGS[:2], ["split", "beta_thompson", "model_thompson"])
    return table.loc[table.week == WEEKS, ["setting", "strategy", "regret_percent"]].to_dict("records")


def predicted_error(recipe):
    """From the shop's history alone. Without categories, it is that of a product's own slope."""
    shop = generate_shop(0, replace(recipe, experiment_days=0))
    panel = panel_of(shop.logs, shop.products.drop(columns="category"))
    table = design_experiment(
        *planning_shop(panel, None),
        noise_of(panel, pp.fit_demand(shop.logs, shop.products)),
        LADDER,
        pp.Rules(),
        Goal(1e-9),
    )
    return table.set_index(["hold_days", "weeks"]).std_error[recipe.hold_days, recipe.experiment_days // 7]


def fitted_slope(seed, recipe):
    shop = generate_shop(seed, recipe)
    return [dict(pp.fit_demand(shop.logs, shop.products).long_run[["estimate", "std_error"]])]


def design_check(recipes, repeats, workers=1):
    rows = []
    for recipe in (replace(each, probabilities=ENDS_DOUBLED) for each in recipes):
        fits, predicted = (
            measure_all(fitted_slope, [({}, seed, recipe) for seed in range(repeats)], workers),
            predicted_error(recipe),
        )
        spread = np.sqrt(np.mean((fits.estimate - recipe.long_run) ** 2))
        rows.append(
            (
                recipe.hold_days,
                recipe.experiment_days // 7,
                recipe.weekly_product_shock,
                predicted,
                spread,
                fits.std_error.mean(),
            )
        )
    table = pd.DataFrame(rows, columns=["hold_days", "weeks", "shocks", "predicted", "simulated", "reported"])
    return table.assign(ratio=table.predicted / table.simulated)


if __name__ == "__main__":
    options = arguments(__doc__, 6)
    cases = [({"products": "textbook"}, seed, Recipe()) for seed in range(options.shops)]
    cases += [
        (kind, seed, recipe)
        for kind, seed, recipe in shops(options.shops, ["average"], slope_spread=1.2)
        if kind["shocks"] == "no" and kind["products"] == "different"
    ]
    print(
        measure_all(regrets, cases, options.workers).pivot_table("regret_percent", ["products", "setting"], "strategy")
    )
    designs = [
        Recipe(hold_days=hold, experiment_days=7 * weeks, weekly_product_shock=shock)
        for hold, weeks in ((7, 12), (14, 16), (28, 24))
        for shock in (0, 0.15)
    ]
    print(design_check(designs, 40 * options.shops, options.workers))
