"""What a simulated shop would really earn, from its answer key and apart from the package's own equations."""

import numpy as np
from scipy.special import expit

from pricing_pipeline.core.market.calendar import Calendar
from pricing_pipeline.core.market.groups import Groups
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.market.terms import ANCHOR_TERMS
from pricing_pipeline.demo import references_of


def table_of(shop, column):
    """(days, products)"""
    return shop.logs[column].to_numpy().reshape(-1, len(shop.products))


def conversion(shop, recipe, prices, weekend, shocks=0.0, remembered=None):
    """(days, products), for prices from the shop's first day on."""
    key, list_price = shop.answer_key, shop.products.list_price.to_numpy()
    gap = np.log(prices / references_of(prices if remembered is None else remembered, list_price, recipe))
    return expit(
        key.intercept.to_numpy()
        + key.long_run.to_numpy() * np.log(prices / list_price)
        + key.short_run.to_numpy() * gap
        + key.loss_extra.to_numpy() * np.maximum(gap, 0)
        + recipe.weekend * weekend
        + shocks
    )


def held_value(shop, recipe, multipliers, one_step=False):
    """Mean margin per randomised row, had these multipliers been charged on them, under the same shocks."""
    prices, later = table_of(shop, "price").copy(), slice(recipe.history_days, None)
    prices[later] = multipliers * shop.products.list_price.to_numpy()
    rate = conversion(
        shop,
        recipe,
        prices,
        np.arange(len(prices))[:, None] % 7 >= 5,
        shop.shocks,
        table_of(shop, "price") if one_step else None,
    )
    return np.mean((table_of(shop, "sessions") * rate * (prices - shop.products.unit_cost.to_numpy()))[later])


def true_shop(shop, recipe):
    """The answer key as the package's simulator takes it, to solve for the true optimum."""
    key, list_price, prices = shop.answer_key, shop.products.list_price.to_numpy(), table_of(shop, "price")
    unset, ids = np.full(len(key), np.nan), shop.products[["product_id", "category"]].assign(store_id=None)
    return Shop(
        calendar=Calendar(np.datetime64(recipe.first_day) + len(prices), 1),
        ids=ids,
        measure="margin",
        family="binomial",
        anchor=recipe.anchor,
        memory=recipe.memory,
        weekend=recipe.weekend,
        level=key.intercept.to_numpy(),
        slopes={term.name: key[term.name].to_numpy() for term in ANCHOR_TERMS[recipe.anchor]},
        groups=Groups.of(ids, np.zeros(len(key))),
        outlook=np.ones((1, len(key))),
        before=np.log(prices[-56:] / list_price),
        tax_rate=np.zeros(len(key)),
        traffic=np.tile(key.sessions.to_numpy(), (7, 1)),
        list_price=list_price,
        base_price=list_price,
        lowest_tested=unset,
        highest_tested=unset,
        unit_cost=shop.products.unit_cost.to_numpy(),
        min_price=unset,
        max_price=unset,
        price=prices[-1],
        today_price=list_price,
        reference=references_of(np.vstack([prices, list_price]), list_price, recipe)[-1],
    )


def future_margin(shop, recipe, multipliers):
    """Expected margin of (days, products) multipliers charged from the day after the logs end."""
    past = table_of(shop, "price")
    prices = np.vstack([past, multipliers * shop.products.list_price.to_numpy()])
    rate = conversion(shop, recipe, prices, np.arange(len(prices))[:, None] % 7 >= 5)
    margin = shop.answer_key.sessions.to_numpy() * rate * (prices - shop.products.unit_cost.to_numpy())
    return margin[len(past) :].sum()
