"""The textbook's two policies that choose prices from a model of the shop."""

from dataclasses import dataclass

import numpy as np

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.paths import price_path
from pricing_pipeline.core.policies.preset import Schedule
from pricing_pipeline.core.policies.protocol import Choice, State
from pricing_pipeline.core.policies.rules import Menu, obeying


@dataclass(frozen=True)
class Greedy:
    """The price that earns most today, whatever it does to tomorrow's reference."""

    shop: Shop
    menu: Menu
    name: str = "greedy"

    def choose(self, state: State) -> Choice:
        shop, menu = self.shop, self.menu
        price = menu.multipliers * shop.list_price
        earned = shop.units(state.weekday, price, state.reference) * shop.earned_per_unit(price)
        return Choice.certain(menu.at(menu.best(earned, menu.open_after(state.last_price))))


def best_fixed(shop: Shop, menu: Menu, periods: int) -> Schedule:
    """The one price per series that earns most when held, reached by steps if the rules require it."""

    def path_to(target: Floats) -> Floats:
        if menu.rules.max_step is None:
            return np.broadcast_to(target, (periods, len(target)))
        return price_path(shop, obeying(Schedule("fixed", target[None]), menu), periods, 0)[0]

    earned = np.array([shop.earned_along(path_to(rung)) for rung in menu.multipliers])
    return Schedule("fixed", path_to(menu.at(menu.best(earned, menu.allowed))))
