"""What it is worth to know the response to price better: the expected value of sample information.

What is in doubt is the slope when a whole category moves. With doubt s and an experiment's standard error e, the
estimate afterwards will lie around today's with a spread of s^2 / sqrt(s^2 + e^2). Each category then takes the best
of a few simple policies under that estimate, and the worth is what that adds on average to the best choice today.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pricing_pipeline.core.arrays import Floats, group_sum
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.rules import ROUNDING, Menu

_SPREADS = np.linspace(-3, 3, 25)
_SERIES_SAMPLED = 120


@dataclass(frozen=True)
class Worth:
    """Amounts are per day."""

    doubt: float
    best: Floats  # the best that can be earned, at each of _SPREADS times the doubt
    today: Floats  # what today's choice earns there
    gain_per_slope: float  # how far the plan's gain moves with the slope

    @classmethod
    def of(cls, shop: Shop, menu: Menu, plan: Floats, doubt: float, tested: tuple[float, float]) -> Self:
        """Today's choice is among the multipliers within `tested`."""
        sampled = np.unique(np.linspace(0, len(plan) - 1, _SERIES_SAMPLED).astype(np.intp))
        shop = shop.sample(sampled, np.full(len(sampled), len(plan) / len(sampled)))
        menu, plan = menu.only(sampled), plan[sampled]
        rung, series = np.abs(menu.multipliers - plan).argmin(axis=0), np.arange(len(plan))
        rungs = [*(np.full_like(rung, each) for each in range(len(menu.multipliers))), rung - 1, rung + 1]
        rungs = [each.clip(0, len(menu.multipliers) - 1) for each in rungs]
        others = [np.where(menu.allowed[each, series], menu.at(each), plan) for each in rungs]
        policies, group = np.array([np.ones_like(plan), plan, *others]), shop.groups.group
        is_untested = (policies < tested[0] - ROUNDING) | (policies > tested[1] + ROUNDING)
        is_untested[0] = False

        def earned(shift: float) -> Floats:
            moved = replace(shop, slopes=shop.slopes | {"long_run": shop.slopes["long_run"] + shift})
            by_series = np.array([moved.earned_holding(each) for each in policies]) * shop.groups.stands_for
            return np.array([group_sum(group, each) for each in by_series]) / shop.calendar.period_days

        table, groups = np.array([earned(doubt * spread) for spread in _SPREADS]), np.arange(group.max() + 1)
        is_open = np.array([group_sum(group, each) for each in is_untested]) == 0
        choice = np.where(is_open, table[len(table) // 2], -np.inf).argmax(axis=0)
        slopes = np.gradient(table - table[:, :1], doubt * _SPREADS, axis=0)
        of_best = np.take_along_axis(slopes, table.argmax(axis=1)[:, None], axis=1).sum(axis=(1, 2))
        gain_per_slope = float(np.sqrt(np.average(of_best**2, weights=_density(1.0))))
        return cls(doubt, table.max(axis=1).sum(axis=1), table[:, choice, groups].sum(axis=1), gain_per_slope)

    def of_knowing(self, std_error: float) -> float:
        learned = self.doubt / np.hypot(self.doubt, std_error)
        return float(np.average(self.best - self.today, weights=_density(learned)))


def _density(spread: float) -> Floats:
    return np.exp(-0.5 * (_SPREADS / max(spread, 1e-3)) ** 2)
