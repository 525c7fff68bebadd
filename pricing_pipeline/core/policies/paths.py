"""The prices that a policy charges, period by period, in a model of the shop."""

from copy import deepcopy

import numpy as np
from scipy.special import ndtri, pdtr

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.preset import Preset
from pricing_pipeline.core.policies.protocol import Policy, State, learns

LONG_AGO = 10_000  # periods: a policy is free to change the price that it inherits
RUNS = 8


def price_paths(shop: Shop, policy: Policy, periods: int) -> Floats:
    """(periods, runs, series) multipliers: one run if the policy leaves nothing to chance.

    Run k of any policy meets the same random numbers, so that differences between policies are not noise.
    """
    first, is_random = price_path(shop, policy, periods, 0)
    others = [price_path(shop, policy, periods, seed)[0] for seed in range(1, RUNS if is_random else 1)]
    return np.stack([first, *others], axis=1)


def price_path(shop: Shop, policy: Policy, periods: int, seed: int) -> tuple[Floats, bool]:
    """(periods, series) multipliers, and whether chance had a part in them."""
    is_random = is_learner = learns(policy)
    policy = deepcopy(policy) if is_learner else policy
    count, list_price, days = len(shop.list_price), shop.list_price, shop.calendar.period_days
    dates, path = shop.calendar.date_of(np.arange(periods)), np.empty((periods, count))
    reference, last_price, held = shop.reference, shop.price, np.full(count, LONG_AGO)
    uniforms = sold = sessions = None
    now = shop
    for period, weekday in enumerate(shop.weekdays(periods).tolist()):
        state = State(
            period,
            period * days,
            dates[period],
            weekday,
            shop.ids,
            list_price,
            reference,
            last_price,
            held,
            sold,
            sessions,
            shop.today_price,
        )
        choice = policy.choose(state)
        if len(choice.multipliers) == 1:
            path[period] = choice.multipliers[0]
        else:
            uniforms = uniforms_of(seed, period, count) if choice.redraw or uniforms is None else uniforms
            path[period], is_random = choice.draw(uniforms), True
        if isinstance(policy, Preset):
            continue
        price = path[period] * list_price
        if is_learner:
            (sold,), (sessions,) = sample_sales(now, price[None], np.random.default_rng([seed, period, 1]))
            now = now.after(price[None])
        held = held * is_same_price(price, last_price) + 1
        reference, last_price = shop.next_reference(reference, price), price
    return path, is_random


def uniforms_of(run: int, period: int, count: int) -> Floats:
    """A uniform number per series. Across the runs these are evenly spaced, so that few runs average well."""
    return (np.random.default_rng([period, 0]).random(count) + run / RUNS) % 1


def is_same_price(price: Floats, last_price: Floats) -> np.ndarray:
    return np.abs(price - last_price) < 1e-9


def sample_sales(shop: Shop, prices: Floats, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Units and sessions along (periods, series) prices.

    By the inverse distribution, so that a better price never sells less on the same random numbers.
    """
    mean, traffic = shop.units_along(prices), shop.visits_only().units_along(prices)
    means = np.array([mean, np.maximum(traffic - mean, 0)])
    buyers, others = poisson_quantile(random.uniform(1e-12, 1 - 1e-12, means.shape), means)
    return buyers, buyers + others if shop.family == "binomial" else traffic


def poisson_quantile(share: Floats, mean: Floats) -> Floats:
    """Stepping from a skewed normal's. scipy.stats takes ten times as long, and half a second to import."""
    z = ndtri(share)
    count = np.maximum(np.rint(mean + np.sqrt(mean) * z + (z**2 - 1) / 6), 0)
    while (step := (pdtr(count, mean) < share) * 1 - (pdtr(count - 1, mean) >= share)).any():
        count += step
    return count
