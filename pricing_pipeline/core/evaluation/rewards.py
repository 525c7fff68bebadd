"""What a unit sold is worth, under each kind of reward."""

from typing import Literal, get_args

import numpy as np

from pricing_pipeline.core.arrays import Bools, Floats, Ints
from pricing_pipeline.core.errors import InputError, did_you_mean, some_of
from pricing_pipeline.core.market.equation import net_price
from pricing_pipeline.core.market.panel import Panel

Reward = Literal["margin", "margin_per_session", "conversion", "revenue"]


def rows_with_reward(panel: Panel, reward: Reward) -> Ints:
    """The trusted randomised rows on which the reward is defined."""
    if reward not in get_args(Reward):
        raise InputError(
            f"reward must be one of {', '.join(get_args(Reward))}, not '{reward}'."
            + did_you_mean(str(reward), get_args(Reward))
        )
    wanted = panel.randomised & panel.trusted
    if reward.startswith("margin") and (uncosted := wanted & np.isnan(panel.unit_cost)).any():
        raise InputError(
            f"Margin needs a unit_cost for {some_of(products_of(panel, uncosted))}. Supply it, or use reward='revenue'."
        )
    if reward in ("margin", "revenue"):
        return np.flatnonzero(wanted)
    if np.isnan(panel.sessions[wanted]).any():
        raise InputError(f"reward='{reward}' needs sessions on every randomised row. Use 'margin' or 'revenue'.")
    return np.flatnonzero(wanted & (panel.sessions > 0))


def unit_worth(panel: Panel, rows: Ints, price: Floats, reward: Reward) -> Floats:
    if reward == "revenue":
        return price
    gain = np.ones_like(price) if reward == "conversion" else unit_margin(panel, rows, price)
    return gain if reward == "margin" else gain / panel.sessions[rows]


def unit_margin(panel: Panel, rows: Ints, price: Floats) -> Floats:
    return net_price(price, panel.catalogue["tax_rate"].to_numpy()[panel.series[rows]]) - panel.unit_cost[rows]


def products_of(panel: Panel, rows: Bools | Ints) -> list[str]:
    return list(panel.catalogue["product_id"].iloc[np.unique(panel.series[rows])].unique())
