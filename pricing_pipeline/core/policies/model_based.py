"""The textbook's two policies that choose prices from a model of the shop."""

from dataclasses import dataclass

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints, ratio
from pricing_pipeline.core.market.shop import AVERAGE_DAY, Shop
from pricing_pipeline.core.policies.paths import price_path
from pricing_pipeline.core.policies.preset import Schedule
from pricing_pipeline.core.policies.protocol import Choice, State
from pricing_pipeline.core.policies.rules import Menu, obeying

_MOST_SWEEPS, _SMALL_GROUP = 40, 12
_SHARES_MOVED = (1, 1 / 2, 1 / 8, 0)  # of a group's series that would gain; the last is its keenest alone


@dataclass(frozen=True)
class Greedy:
    """The price that earns most today, whatever it does to tomorrow's reference."""

    shop: Shop
    menu: Menu
    name: str = "greedy"

    def choose(self, state: State) -> Choice:
        shop, menu = self.shop, self.menu
        earned = shop.earned(state.weekday, menu.multipliers * shop.list_price, state.reference)
        return Choice.certain(menu.at(menu.best(earned, menu.open_after(state.last_price))))


def best_fixed(shop: Shop, menu: Menu, periods: int) -> Schedule:
    """The one price per series that earns most when held, reached by steps if the rules require it.

    Where prices bear on their neighbours' sales, it is each group's total that counts.
    """

    def path_to(target: Floats) -> Floats:
        if menu.rules.max_step is None:
            return np.broadcast_to(target, (periods, len(target)))
        return price_path(shop, obeying(Schedule("fixed", target[None]), menu), periods, 0)[0]

    earned = np.array([shop.earned_along(path_to(rung)) for rung in menu.multipliers])
    rung = _Search(shop, menu, earned).best() if shop.has("category") else menu.best(earned, menu.allowed)
    return Schedule("fixed", path_to(menu.at(rung)))


def best_settled(shop: Shop, menu: Menu) -> Ints:
    """The rungs that earn each group most in a period, once customers are used to them."""
    return _Search(shop, menu, shop.earned_holding(menu.multipliers)).best()


class _Search:
    """Coordinate ascent, in every group and on many series at once.

    A step is valued in one settled period, scaled to match the whole horizon wherever all series share a rung.
    """

    def __init__(self, shop: Shop, menu: Menu, earned: Floats) -> None:
        self.shop, self.menu, self.earned, self.series = shop, menu, earned, np.arange(earned.shape[1])
        self.scale = ratio(earned, shop.earned_holding(menu.multipliers))

    def best(self) -> Ints:
        """Substitutes can be best all dear or all cheap, so it also starts from each group's best single rung."""
        menu, groups = self.menu, self.shop.groups
        shared = groups.total(self.earned).argmax(axis=0)
        nearest = menu.best(-np.abs(np.arange(len(self.earned))[:, None] - shared).astype(float), menu.allowed)
        (first, total), (second, other) = map(self._ascend, (menu.best(self.earned, menu.allowed), nearest))
        return np.where(_exceeds(other, total), second, first)

    def _ascend(self, rung: Ints) -> tuple[Ints, Floats]:
        shop, menu, total = self.shop, self.menu, self._total(rung)
        prices, group = menu.multipliers * shop.list_price, shop.groups.group
        for _ in range(_MOST_SWEEPS):
            local = shop.around(menu.at(rung), self.scale[rung, self.series])
            own = local.units(AVERAGE_DAY, prices, prices) * shop.earned_per_unit(prices)
            worth = self.scale * own + local.spilled(prices, prices)
            wanted = menu.best(worth, menu.allowed)
            gain = (worth[wanted, self.series] - worth[rung, self.series]) * shop.groups.stands_for
            rank = _rank_within(group, -gain)
            keen, has_moved = np.bincount(group, wanted != rung)[group], np.zeros(len(rung), bool)
            for share in _SHARES_MOVED:
                tried = np.where(rank <= share * keen, wanted, rung)
                found = self._total(tried)
                is_better = _exceeds(found, total)
                rung, total = np.where(is_better, tried, rung), np.where(is_better, found, total)
                has_moved |= is_better
            if not has_moved.any():
                break
        return self._polish(rung, total)

    def _polish(self, rung: Ints, total: Floats) -> tuple[Ints, Floats]:
        """In a small group one price moves the others too far for a first-order step, so each is tried exactly."""
        menu, group = self.menu, self.shop.groups.group
        place = np.where(np.bincount(group)[group] <= _SMALL_GROUP, _rank_within(group, self.series), -1)
        for _ in range(_MOST_SWEEPS):
            before = total
            for turn in range(place.max() + 1):
                tried = np.where((place == turn) & menu.allowed, np.arange(len(menu.allowed))[:, None], rung)
                found = self._total(tried)
                best = found.argmax(axis=0), self.series
                is_better = _exceeds(found[best], total)
                rung, total = np.where(is_better, tried[best], rung), np.where(is_better, found[best], total)
            if not _exceeds(total, before).any():
                break
        return rung, total

    def _total(self, rung: Ints) -> Floats:
        return self.shop.groups.total(self.scale[rung, self.series] * self.shop.earned_holding(self.menu.at(rung)))


def _rank_within(group: Ints, key: np.ndarray) -> Ints:
    order, rank = np.lexsort((key, group)), np.empty_like(group)
    rank[order] = np.arange(len(group)) - group[order].searchsorted(group[order])
    return rank


def _exceeds(total: Floats, other: Floats) -> np.ndarray:
    return total > other + 1e-10 * np.abs(other)
