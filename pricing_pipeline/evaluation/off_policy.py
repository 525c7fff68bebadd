"""What policies would have earned on the randomised rows of a shop's logs."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
import pandas as pd

from pricing_pipeline.arrays import Bools, Floats, Ints
from pricing_pipeline.errors import InputError, counted, did_you_mean, some_of
from pricing_pipeline.evaluation.importance import Weights, importance_estimates, unsupported
from pricing_pipeline.market.draws import draws_of
from pricing_pipeline.market.ladder import charges, shelf_price, within_limits
from pricing_pipeline.market.panel import Panel
from pricing_pipeline.policies.protocol import Policy, State

Reward = Literal["margin", "margin_per_session", "conversion", "revenue"]


def estimate_policies(panel: Panel, policies: Sequence[Policy], reward: Reward) -> pd.DataFrame:
    rows = np.flatnonzero(panel.randomised & panel.trusted & _is_defined(panel, reward))
    earned, draws = _rewards(panel, rows, reward), draws_of(panel, rows)
    tables = [_estimate(panel, rows, earned, draws, policy).assign(policy=policy.name) for policy in policies]
    table = pd.concat(tables, ignore_index=True).assign(
        reward=reward, logged_value=earned.mean() if len(rows) else np.nan, horizon="one_step"
    )
    return table[["policy", *table.columns.drop("policy")]]


def _estimate(panel: Panel, rows: Ints, earned: Floats, draws: Ints, policy: Policy) -> pd.DataFrame:
    if not len(rows):
        return unsupported("No price was randomised: no row has an assignment_prob below 1.")
    multipliers, probabilities = _choices(panel, rows, policy)
    list_price = panel.list_price[rows]
    matches = charges(panel.multiplier[rows], multipliers, list_price)
    needed = probabilities > 0

    limits = (panel.catalogue[name].to_numpy(float)[panel.series[rows]] for name in ("min_price", "max_price"))
    is_open = _drawn_anywhere(panel, rows, multipliers) & within_limits(shelf_price(list_price, multipliers), *limits)
    closed = needed & ~is_open & ~matches
    if closed.any():
        products = panel.catalogue["product_id"].iloc[np.unique(panel.series[rows][closed.any(axis=0)])].unique()
        prices = some_of(f"{multiplier:.2f}" for multiplier in np.unique(multipliers[closed].round(2)))
        return unsupported(
            f"The experiment could not draw {prices} of list price for "
            f"{counted(len(products), 'product')} ({some_of(products)})."
        )
    target = np.sum(probabilities * matches, axis=0)
    return importance_estimates(earned, Weights.of(panel.probability[rows], target, draws))


def _choices(panel: Panel, rows: Ints, policy: Policy) -> tuple[Floats, Floats]:
    """(rungs, rows) multipliers and probabilities."""
    list_price = panel.list_price[panel.last_row]
    periods, starts = np.unique(panel.period[rows], return_index=True)
    multipliers, probabilities = [], []
    for period, in_period in zip(periods, np.split(rows, starts[1:]), strict=True):
        series = panel.series[in_period]
        list_price[series] = panel.list_price[in_period]
        choice = policy.choose(State(int(period - periods[0]), list_price, list_price))
        shape = (len(choice.multipliers), panel.n_series)
        multipliers.append(np.broadcast_to(choice.multipliers, shape)[:, series])
        probabilities.append(np.broadcast_to(choice.probabilities, shape)[:, series])
    return np.hstack(multipliers), np.hstack(probabilities)


def _drawn_anywhere(panel: Panel, rows: Ints, multipliers: Floats) -> Bools:
    """A price that any product drew was open to all: the others merely happened not to draw it."""
    codes, distinct = pd.factorize(multipliers.ravel().round(3))
    logged, list_price = panel.multiplier[rows], panel.list_price[rows]
    drawn = np.array([charges(logged, multiplier, list_price).any() for multiplier in distinct])
    return drawn[codes].reshape(multipliers.shape)


def _is_defined(panel: Panel, reward: Reward) -> Bools:
    if reward not in get_args(Reward):
        raise InputError(
            f"reward must be one of {', '.join(get_args(Reward))}, not '{reward}'."
            + did_you_mean(str(reward), get_args(Reward))
        )
    if reward in ("margin", "revenue"):
        return np.ones_like(panel.randomised)
    if np.isnan(panel.sessions[panel.randomised]).any():
        raise InputError(f"reward='{reward}' needs sessions on every randomised row. Use 'margin' or 'revenue'.")
    return panel.sessions > 0


def _rewards(panel: Panel, rows: Ints, reward: Reward) -> Floats:
    units, price, cost = panel.units[rows], panel.price[rows], panel.unit_cost[rows]
    if reward == "revenue":
        return units * price
    if reward == "conversion":
        return units / panel.sessions[rows]
    if np.isnan(cost).any():
        products = panel.catalogue["product_id"].iloc[np.unique(panel.series[rows][np.isnan(cost)])].unique()
        raise InputError(f"Margin needs a unit_cost for {some_of(products)}. Supply it, or use reward='revenue'.")
    return units * (price - cost) / (panel.sessions[rows] if reward == "margin_per_session" else 1)
