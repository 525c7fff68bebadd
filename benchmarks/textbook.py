"""The textbook's analysis in plain code: the baseline that the pipeline is measured against."""

import math
import random

import numpy as np
import pandas as pd
import statsmodels.api as sm

from pricing_pipeline.demo import LADDER, Recipe, references_of

MEMORY = 0.9


def fit(logs, products):
    """One GLM on the experiment, with a dummy per product and memory taken to be 0.9. Returns a row per product."""
    rows, last_reference = with_terms(logs, products)
    params = dense_glm(rows)
    return products.assign(
        intercept=params[products.product_id].to_numpy(),
        sessions=rows.groupby("product_id").sessions.mean().to_numpy(),
        reference=last_reference,
        **params[["long_run", "short_run", "weekend"]],
    )


def with_terms(logs, products):
    """The experiment's rows with their regressors, and the reference prices that the logs end at."""
    list_price = products.list_price.to_numpy()
    prices = logs.price.to_numpy().reshape(-1, len(products))
    references = references_of(np.vstack([prices, list_price]), list_price, Recipe(memory=MEMORY))
    rows = logs.assign(
        long_run=np.log(prices / list_price).ravel(),
        short_run=np.log(prices / references[:-1]).ravel(),
        weekend=(logs.date.dt.day_of_week >= 5).astype(float),
    )
    return rows[logs.assignment_prob < 1], references[-1]


def dense_glm(rows):
    design = rows[["long_run", "short_run", "weekend"]].join(pd.get_dummies(rows.product_id, dtype=float))
    return sm.GLM(np.c_[rows.units, rows.sessions - rows.units], design, sm.families.Binomial()).fit().params


def chance(product, day, price, reference):
    score = product.intercept + product.long_run * math.log(price / product.list_price)
    score += product.short_run * math.log(price / reference) + product.weekend * (day % 7 >= 5)
    return 1 / (1 + math.exp(-score))


def grid_search(model, days=180):
    """The best constant multiplier of each product."""

    def margin(product, multiplier):
        total, reference, price = 0.0, product.reference, multiplier * product.list_price
        for day in range(days):
            total += chance(product, day, price, reference) * (price - product.unit_cost)
            reference = MEMORY * reference + (1 - MEMORY) * price
        return total

    return np.array(
        [max(LADDER.tolist(), key=lambda multiplier: margin(product, multiplier)) for product in model.itertuples()]
    )


def value(model, multiplier_on, days=180, runs=8):
    """The mean margin of sampled runs, by a loop over products and days."""
    generator, total = np.random.default_rng(0), 0.0
    for _ in range(runs):
        for product in model.itertuples():
            reference = product.reference
            for day in range(days):
                price = multiplier_on(day) * product.list_price
                units = generator.binomial(generator.poisson(product.sessions), chance(product, day, price, reference))
                total += units * (price - product.unit_cost)
                reference = MEMORY * reference + (1 - MEMORY) * price
    return total / runs


def q_learning(model, discount, episodes, days, seed=0):
    """(products, bands, rungs) values, by a loop over products."""
    generator, coin, ladder, tables = np.random.default_rng(seed), random.Random(seed), LADDER.tolist(), []
    for product in model.itertuples():
        table = [[0.0] * len(ladder) for _ in range(5)]
        for _ in range(episodes):
            reference = product.list_price * coin.uniform(0.88, 1.12)
            for day in range(days):
                row = table[_band(reference / product.list_price)]
                rung = coin.randrange(len(ladder)) if coin.random() < 0.2 else row.index(max(row))
                price = ladder[rung] * product.list_price
                units = generator.binomial(generator.poisson(product.sessions), chance(product, day, price, reference))
                reference = MEMORY * reference + (1 - MEMORY) * price
                target = units * (price - product.unit_cost) + discount * max(
                    table[_band(reference / product.list_price)]
                )
                row[rung] += 0.15 * (target - row[rung])
        tables.append(table)
    return np.array(tables)


def _band(ratio):
    return sum(ratio >= edge for edge in (0.90, 0.96, 1.02, 1.08))
