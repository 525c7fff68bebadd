"""Shops that the demand model does not describe, each with its own equations and its known truth.

Nothing here imports the package. Shares are logits in the price itself, rivals and shelves are per product, and
pantries fill with what was bought, so that no kind is a special case of the model.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import poisson

LADDER = np.array([0.85, 0.90, 0.95, 1.00, 1.05, 1.10, 1.15])
FIRST_DAY, HORIZON = "2024-01-01", 180
_VISITS, _WEEKEND = 60.0, 1.15


@dataclass(frozen=True)
class Kind:
    products: int = 48
    category_size: int = 6
    list_weeks: int = 8
    drawn_weeks: int = 16
    sales: float = 11.0  # a day, of a typical product at list price
    slope: float = -1.6  # on the log-odds of a sale where visits are logged; else on log units
    slope_spread: float = 0.3
    is_linear: bool = False
    short_run: float = 0.0  # on the gap from an average of past prices
    logs_visits: bool = False
    visits_slope: float = 0.0
    switching: float = 0.0  # of logit shares; `slope` is then that of the category's total
    in_logs: bool = False  # shares and the total follow log prices, with every product alike in the index
    switches_visits: bool = False  # shoppers switch before the visit, not after it
    competing_products: float = 1.0  # the share of a category; the others stand alone, with `lone_slope`
    competing_categories: float = 1.0
    lone_slope: float = -3.6
    together: float = 0.0  # the elasticity to the plain mean of the other products' prices
    rival_drop: float = 0.0
    rival_spread: float = 0.01  # of the rival's price, around 1.07 of list
    pantry: float = 0.0  # the share of what a cut adds that is bought less later
    last_week: float = 0.0  # the elasticity to the discount of a week before
    shelf_weeks: float = 0.0  # of usual sales, to which it is filled every Monday
    carries_over: bool = False  # that much is delivered instead, and what is left stays
    logs_stock: bool = True
    season: float = 0.0  # the size of each category's yearly wave
    peak: float = 0.0  # extra demand in a sitewide peak, four weeks before the logs end and every year
    growth: float = 0.0  # a year
    shocks: float = 0.0  # by product and week, by category and week, and by day
    tax_rate: float = 0.0
    has_categories: bool = True


_SWITCHING = Kind(slope=-1.6, switching=-3.5)
KINDS = {
    "plain": Kind(logs_visits=True, short_run=-2.5),
    "plain, no memory or visits": Kind(slope=-2.3, slope_spread=0.6),
    "plain, with shocks": Kind(logs_visits=True, short_run=-2.5, shocks=0.1),
    "visits fall with price": Kind(logs_visits=True, slope=-1.6, visits_slope=-2.2),
    "switching": _SWITCHING,
    "switching, in log prices": replace(_SWITCHING, in_logs=True, switching=-3.0),
    "switching, visits logged": Kind(logs_visits=True, slope=-1.0, switching=-2.5, switches_visits=True),
    "switching after the visit": replace(_SWITCHING, logs_visits=True, short_run=-2.0),
    "selling together": Kind(slope=-1.3, together=-1.5),
    "a rival's price": Kind(slope=-1.3, rival_drop=1 / 3),
    "a rival's price for each product": Kind(slope=-1.3, rival_drop=1 / 3, rival_spread=0.04),
    "linear demand": Kind(slope=-2.1, is_linear=True),
    "stocking up": Kind(slope=-2.0, pantry=0.8),
    "stocking up for a week": Kind(slope=-3.2, last_week=1.3),
    "a shelf that empties": Kind(slope=-4.0, shelf_weeks=1.25),
    "a fixed delivery": Kind(slope=-4.0, shelf_weeks=1.1, carries_over=True),
    "after a peak": Kind(logs_visits=True, peak=2.5),
    "seasons, two years": Kind(list_weeks=88, season=0.4, peak=1.0, growth=0.15, slope=-2.0),
    "seasons and switching": replace(_SWITCHING, season=0.4),
    "tax": Kind(slope=-3.0, tax_rate=0.2),
    "weak switching": Kind(slope=-2.1, switching=-2.55),
    "weak substitutes": Kind(slope=-2.3, together=0.25),
    "weak visits": Kind(logs_visits=True, slope=-2.6, visits_slope=-0.3, shocks=0.05),
    "a weak threshold": Kind(slope=-1.6, rival_drop=0.06),
    "weak stocking up": Kind(slope=-2.5, last_week=0.25),
    "some products compete": replace(_SWITCHING, slope=-1.2, competing_products=0.5),
    "some categories compete": replace(_SWITCHING, slope=-1.2, competing_categories=0.5),
    "a mixture": Kind(
        logs_visits=True, slope=-0.8, switching=-2.5, visits_slope=-0.6, rival_drop=0.2, pantry=0.4, shocks=0.05
    ),
    "switching and a shelf": replace(_SWITCHING, slope=-2.8, switching=-4.5, shelf_weeks=1.25),
    "slow sellers": Kind(sales=1.5),
    "slow sellers that switch": replace(_SWITCHING, sales=1.5),
}
# Here the logs lack what the answer needs, so the right result is to say so.
BLIND_KINDS = {
    "switching, no categories": replace(_SWITCHING, has_categories=False),
    "a shelf that empties, no stock column": Kind(slope=-4.0, shelf_weeks=1.25, logs_stock=False),
}


class RealShop:
    """Paths of multipliers are (days, products), from the shop's first day on."""

    def __init__(self, kind, seed):
        self.kind, self.random = kind, np.random.default_rng(seed)
        random, count = self.random, kind.products
        self.days, self.first_drawn = 7 * (kind.list_weeks + kind.drawn_weeks), 7 * kind.list_weeks
        self.category = np.arange(count) // kind.category_size
        self.list_price = np.round(np.exp(random.normal(3.2, 0.5, count)), 2)
        self.cost = np.round(self.list_price * random.uniform(0.5, 0.62, count), 2)
        self.usual = kind.sales * np.exp(random.normal(-0.1, 0.45, count))
        self.visits = _VISITS * (self.usual / 11) ** 0.7 * np.exp(random.normal(0, 0.1, count))
        self.slope = kind.slope + random.normal(0, kind.slope_spread, count)
        self.rival = random.normal(1.07, kind.rival_spread, count)
        categories = self.category[-1] + 1
        self.competes = (
            (kind.switching != 0)
            & (np.arange(count) % kind.category_size < kind.competing_products * kind.category_size)
            & (self.category < kind.competing_categories * categories)
        )
        self.lone_slope = self.slope + (kind.lone_slope - kind.slope) * (kind.switching != 0)
        self.level = self._levels(categories)
        self.path = np.ones((self.days, count))
        self.path[self.first_drawn :] = random.choice(LADDER, (kind.drawn_weeks, count)).repeat(7, axis=0)
        self.logs, self.products = self.draw_logs(), self._products()

    def held_value(self, multiplier):
        """Mean margin per drawn row, had this price been held all through the drawn weeks."""
        path = self.path.copy()
        path[self.first_drawn :] = multiplier
        return self.margin(path)[self.first_drawn :].mean()

    def future_margin(self, multipliers):
        """By product, over the days after the logs."""
        path = np.vstack([self.path, np.broadcast_to(multipliers, (HORIZON, len(self.cost)))])
        return self.margin(path)[self.days :].sum(axis=0)

    def best_fixed(self):
        """By coordinate ascent in every category at once, from the best single rung and from list."""
        position = np.arange(len(self.cost)) % self.kind.category_size

        def best_of(options):
            totals = np.array([np.bincount(self.category, self.future_margin(each)) for each in options])
            return np.array(options)[totals.argmax(axis=0)[self.category], np.arange(len(position))]

        found = []
        for prices in (best_of([np.full(len(position), rung) for rung in LADDER]), np.ones(len(position))):
            for place in 2 * [*range(self.kind.category_size)]:
                prices = best_of([np.where(position == place, rung, prices) for rung in LADDER])
            found.append(prices)
        return best_of(found)

    def _levels(self, categories):
        kind, random, day = self.kind, self.random, np.arange(self.days + HORIZON)[:, None]
        wave = kind.season * np.sin(2 * np.pi * (day / 365.25 + random.random(categories)))[:, self.category]
        from_peak = (day - (self.days - 35) + 182) % 365.25 - 182
        weeks = len(day) // 7 + 1
        shocks = (
            random.normal(0, 1, (weeks, kind.products))[day[:, 0] // 7]
            + random.normal(0, 0.3, (weeks, categories))[day[:, 0] // 7][:, self.category]
            + random.normal(0, 1, day.shape)
        )
        trend = (1 + kind.growth) ** ((day - self.days) / 365.25) * (1 + kind.peak * np.exp(-((from_peak / 14) ** 2)))
        return np.exp(wave + kind.shocks * shocks) * trend * np.where(day % 7 >= 5, _WEEKEND, 1)

    def _demand(self, path):
        """Expected visits, and the units wanted."""
        kind, visits = self.kind, path**self.kind.visits_slope
        wanted = np.maximum(1 + self.lone_slope * (path - 1), 0.01) if kind.is_linear else path**self.lone_slope
        if kind.switching:
            shares, total = self._switched(path)
            wanted = np.where(self.competes, total * (1 if kind.switches_visits else shares), wanted)
            visits = visits * (shares if kind.switches_visits else 1)
        if kind.together:
            wanted = wanted * ((self._sum(path) - path) / (kind.category_size - 1)) ** kind.together
        if kind.short_run:
            wanted = wanted * (path / _lagged_average(path, 0.9, 1.0)) ** kind.short_run
        if kind.pantry:
            extra = 2.5 * np.maximum(1 - path, 0)
            wanted = wanted * (1 + extra) * np.maximum(1 - _lagged_average(extra, 0.88, 0.0) * kind.pantry, 0.1)
        if kind.last_week:
            wanted = wanted * np.minimum(np.vstack([np.ones((7, path.shape[1])), path[:-7]]), 1) ** kind.last_week
        wanted = wanted * np.where(path > self.rival, 1 - kind.rival_drop, 1)
        level = self.level[: len(path)]
        if not kind.logs_visits:
            return None, self.usual * wanted * visits * level
        visits = self.visits * visits * np.sqrt(level)
        return visits, visits * expit(logit(self.usual / self.visits) + np.log(wanted) + np.log(level) / 2)

    def _switched(self, path):
        """Each product's share over its usual one, and the category's total over its usual one."""
        weight = self.usual * self.competes + 1e-12
        weight, kind = weight / self._sum(weight[None]), self.kind
        pull = path**kind.switching if kind.in_logs else np.exp(kind.switching * (path - 1))
        index = np.exp(self._sum(np.log(path)) / kind.category_size) if kind.in_logs else self._sum(weight * path)
        slope = self._sum((weight * self.slope)[None])
        return pull / self._sum(weight * pull), index**slope

    def _sum(self, values):
        return values.reshape(len(values), -1, self.kind.category_size).sum(axis=2)[:, self.category]

    def margin(self, path):
        units = self._demand(path)[1]
        if self.kind.shelf_weeks:
            units = self._expected_sales(units)
        return units * (path * self.list_price / (1 + self.kind.tax_rate) - self.cost)

    @property
    def shelf(self):
        return np.round(self.kind.shelf_weeks * self.usual * (5 + 2 * _WEEKEND))

    def _expected_sales(self, demand):
        if self.kind.carries_over:
            normals = np.random.default_rng(0).standard_normal((len(demand), 24, demand.shape[1]))
            noise = np.sqrt(demand)[:, None] * np.concatenate([normals, -normals], axis=1)
            return self._sell(demand[:, None] + noise)[0].mean(axis=1)
        weeks = np.pad(demand, [(0, -len(demand) % 7), (0, 0)]).reshape(-1, 7, demand.shape[1]).cumsum(axis=1)
        sold = weeks * poisson.cdf(self.shelf - 1, weeks) + self.shelf * poisson.sf(self.shelf, weeks)
        return np.diff(sold, axis=1, prepend=0).reshape(-1, demand.shape[1])[: len(demand)]

    def _sell(self, wanted):
        """Units sold, and the stock left each evening."""
        sold, left, stock = np.zeros_like(wanted), np.zeros_like(wanted), 0.0
        for day in range(len(wanted)):
            if day % 7 == 0:
                stock = self.shelf + stock * self.kind.carries_over
            sold[day] = np.minimum(wanted[day], stock)
            left[day] = stock = stock - sold[day]
        return sold, left

    def draw_logs(self):
        kind, (visits, mean) = self.kind, self._demand(self.path)
        if visits is None:
            columns = {"units": self.random.poisson(mean)}
        else:
            sessions = self.random.poisson(visits)
            columns = {"units": self.random.binomial(sessions, mean / visits), "sessions": sessions}
        if kind.shelf_weeks:
            columns["units"], stock = self._sell(columns["units"].astype(float))
            columns |= {"stock": stock} if kind.logs_stock else {}
        day, product = np.indices(self.path.shape).reshape(2, -1)
        is_drawn = day >= self.first_drawn
        return pd.DataFrame(
            {
                "date": pd.date_range(FIRST_DAY, periods=self.days)[day],
                "product_id": self._ids[product],
                "price": np.round(self.path * self.list_price, 2).ravel(),
                **{name: values.ravel() for name, values in columns.items()},
                "assignment_prob": np.where(is_drawn, 1 / len(LADDER), np.nan),
            }
        )

    def _products(self):
        table = pd.DataFrame({"product_id": self._ids, "list_price": self.list_price, "unit_cost": self.cost})
        if self.kind.has_categories:
            table["category"] = [f"C{number:03d}" for number in self.category]
        return table.assign(tax_rate=self.kind.tax_rate) if self.kind.tax_rate else table

    @property
    def _ids(self):
        return pd.array([f"P{number:05d}" for number in range(self.kind.products)], "str")


def _lagged_average(values, memory, start):
    average = np.full(values.shape, start)
    for day in range(1, len(values)):
        average[day] = memory * average[day - 1] + (1 - memory) * values[day - 1]
    return average
