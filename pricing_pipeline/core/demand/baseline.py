"""Where each series stands when the logs end: its level of demand, traffic, reference price and supply.

Levels are refitted on the last weeks with the slopes held, so they take in today's popularity and
the usual effect of controls and dates. The outlook then carries them from those weeks to the ones ahead.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, group_any, group_sum, ratio
from pricing_pipeline.core.demand.glm import ROUGH, fit_glm
from pricing_pipeline.core.demand.outcome import CERTAIN, Outcome
from pricing_pipeline.core.demand.outlook import Outlook, outlook_of
from pricing_pipeline.core.demand.response import Response
from pricing_pipeline.core.demand.sample import Sample, build_sample, other_terms
from pricing_pipeline.core.demand.stock import Stock
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.calendar import WEEKDAYS
from pricing_pipeline.core.market.equation import Supply, next_reference, rate
from pricing_pipeline.core.market.ladder import charges
from pricing_pipeline.core.market.logged_prices import Form, LoggedPrices
from pricing_pipeline.core.market.panel import Panel, today_prices
from pricing_pipeline.core.market.prices import REMEMBERED_DAYS
from pricing_pipeline.core.market.terms import MEMORY, term_named

RECENT_DAYS = 84
ON_SALE_DAYS = 28  # a series with no row this late has been withdrawn
_NEGLIGIBLE_GAP = 0.02  # in supply: the summary of it is no more exact


@dataclass(frozen=True)
class _Levels:
    level: Floats
    variance: Floats | float = 0.0
    shared_variance: float = 0.0
    weekend: float = 0.0
    weekend_std_error: float | None = None
    means: dict[str, Floats] = field(default_factory=dict)  # by product: of each column, on the rows fitted


@dataclass(frozen=True)
class Baseline:
    panel: Panel
    sales: Outcome
    response: Response
    fitted: Sample | None = None
    shock: float = 0.0

    def series(self) -> pd.DataFrame:
        panel, form, last = self.panel, self.response.form, self.panel.last_row
        is_current = panel.period[last] >= start_of_last(panel, ON_SALE_DAYS)
        supplies = self._stock.supplies()
        columns = {
            "series": np.arange(panel.n_series),
            "on_sale": is_current & group_any(panel.series, self._recent),
            "base_price": panel.list_price[last],
            "lowest_tested": 0.0,
            "highest_tested": np.inf,
            "price": panel.price[last],
            "today_price": today_prices(panel),
            "reference": references_today(panel, form),
            "level": self.levels.level,
            "level_variance": self.levels.variance,
            **{f"traffic_{name}": traffic for name, traffic in zip(WEEKDAYS, self._traffic[0], strict=True)},
            "share": 0.0 if self.response.weight is None else self.response.weight,
            "today": self.outlook.today,
            "season": self.outlook.season,
            **supplies,
            "availability": self._availability(supplies),
        }
        return pd.DataFrame(dict(panel.catalogue) | columns)

    def recent_prices(self) -> pd.DataFrame:
        """Each change of multiplier over the last weeks, from list price. Empty unless a term looks back."""
        panel, looks_back = self.panel, any(term_named(name).topic == "earlier" for name in self.response.slopes)
        count = panel.calendar.periods_in(REMEMBERED_DAYS) * looks_back
        series, ago = np.arange(panel.n_series).repeat(count), np.tile(np.arange(count, 0, -1), panel.n_series)
        row = panel.rows_at(series, panel.n_periods - ago) if count else series
        multiplier = np.where(row >= 0, panel.multiplier[row], 1.0)
        changes = multiplier != np.where(ago == count, 1.0, np.roll(multiplier, 1))
        return pd.DataFrame({"series": series[changes], "periods_ago": ago[changes], "multiplier": multiplier[changes]})

    @cached_property
    def levels(self) -> _Levels:
        panel, response = self.panel, self.response
        level = np.where(group_any(panel.series, self._recent & (self.sales.units > 0)), CERTAIN, -CERTAIN)
        with suppress(NotIdentifiedError):
            sample = build_sample(panel, self.sales, self._recent, earlier=self.fitted)
            offset = self._effects[0][sample.rows]
            weekend = {name: values for name, values in sample.controls.items() if name == "weekend"}
            glm = fit_glm(sample.outcome, weekend, sample.effects, offset=offset, tolerance=ROUGH / 3)
            lift, member = glm.coefficients.get("weekend", 0.0), panel.series[sample.rows]
            level[member] = glm.score - offset - lift * weekend.get("weekend", 0.0)

            prices, products = sample.prices(response.form, response.weight), len(panel.products)
            weight = group_sum(sample.product, glm.variance, products)
            means = {
                name: ratio(group_sum(sample.product, glm.variance * column, products), weight)
                for name in (*response.slopes, MEMORY)
                for column in [response.column(name, prices, sample.product)]
            }
            variance = ratio(np.array(sample.dispersion(glm)), group_sum(member, glm.variance, panel.n_series))
            shared = float(sample.clusters.spread(glm.residual[None], np.ones((1, 1)))[0, 0] / weight.sum() ** 2)
            std_error = float(np.sqrt(sample.covariance(glm, weekend)[0, 0])) if weekend else None
            return _Levels(level, variance, shared, lift, std_error, means)
        return _Levels(level)

    @cached_property
    def outlook(self) -> Outlook:
        panel, demand = self.panel, self._demand
        usable = panel.trusted & ~(panel.sold_out & (panel.units == 0))
        # As for the level: history's sale weeks carry a push that randomised slopes do not explain.
        usable &= self._is_ordinary | self._recent | ~panel.randomised.any()
        wanted = np.where(panel.sold_out, np.maximum(panel.units, demand), panel.units)
        return outlook_of(panel, wanted, demand, usable, self._recent)

    @cached_property
    def _stock(self) -> Stock:
        return Stock(self.panel)

    @cached_property
    def _is_ordinary(self) -> Bools:
        panel = self.panel
        return charges(panel.price / panel.regular_price, 1.0, panel.list_price) | panel.randomised

    @cached_property
    def _recent(self) -> Bools:
        """The rows that give the levels."""
        panel = self.panel
        wanted = (panel.period >= start_of_last(panel, RECENT_DAYS)) & panel.trusted & (self.sales.exposure > 0)
        # History's sale weeks carry a marketing push that randomised slopes do not explain. So a series
        # uses its randomised rows, or else those at list price, where it has some.
        if panel.randomised.any() and (wanted & ~panel.randomised).any():
            for better in (panel.randomised, self._is_ordinary):
                wanted &= better | ~group_any(panel.series, wanted & better)[panel.series]
        return wanted

    @cached_property
    def _effects(self) -> tuple[Floats, Floats]:
        """Of each row's prices: on its score, and what they multiply its visits by."""
        panel, response, everything = self.panel, self.response, np.arange(len(self.panel.series))
        prices: LoggedPrices = response.prices(panel, everything)
        if self.fitted and len(self.fitted.rows) == len(everything):
            prices = self.fitted.prices(response.form, response.weight)
        product = panel.product_of_series[panel.series]
        visits = np.exp(response.effect(prices, product, on_visits=True))
        return response.effect(prices, product), np.broadcast_to(visits, len(product))

    @cached_property
    def _demand(self) -> Floats:
        """Of each row, at its series' recent level and traffic."""
        panel, (effect, visits), levels = self.panel, self._effects, self.levels
        score = levels.level[panel.series] + effect
        for name, values in other_terms(panel).items():
            is_weekend = name == "weekend"
            slope = levels.weekend if is_weekend else self.response.controls.get(name, 0.0)
            score += slope * (
                values if is_weekend else values - values[self._recent].sum() / max(self._recent.sum(), 1)
            )
        weekday = panel.calendar.weekday_of(np.arange(panel.n_periods))[panel.period]
        return self._traffic[1][weekday, panel.series] * visits * rate(self.sales.family, np.minimum(score, CERTAIN))

    def _availability(self, supplies: dict[str, Floats]) -> Floats:
        """What recent demand could buy of the stock that was really there, over what the usual supply would give."""
        panel, ones = self.panel, np.ones(self.panel.n_series)
        rows = np.flatnonzero((panel.period >= start_of_last(panel, RECENT_DAYS)) & panel.trusted)
        if not panel.sold_out[rows].any():
            return ones
        supply = Supply.of(supplies | {"availability": ones}, self.shock)
        series, demand, week = (
            panel.series[rows],
            self._demand[rows],
            panel.period[rows] // panel.calendar.periods_in(7),
        )
        usual = supply.only(series).sold(
            demand, ratio(demand, pd.Series(demand).groupby([series, week]).transform("mean").to_numpy())
        )
        seems_empty = (panel.sold_out & np.isnan(panel.stock) & (panel.units == 0))[rows]
        real = demand * self._stock.as_logged(rows, supply).share_met(demand) * ~seems_empty
        found = ratio(*(group_sum(series, each, len(ones)) for each in (real, usual)))
        has_gaps = group_any(series, panel.sold_out[rows], len(ones)) & ~supply.adds_up & (found < 1 - _NEGLIGIBLE_GAP)
        return np.where(has_gaps, found, 1.0)

    @cached_property
    def _traffic(self) -> tuple[Floats, Floats]:
        """(7, series): recent exposure at list price per calendar day, even one without a row; and per row."""
        panel, count = self.panel, self.panel.n_series
        window = np.arange(start_of_last(panel, RECENT_DAYS), panel.n_periods)
        rows = slice(panel.period.searchsorted(window[0]), None)
        series, is_empty = panel.series[rows], (panel.sold_out & (panel.units == 0))[rows]
        known = ~np.isnan(self.sales.exposure[rows]) & panel.trusted[rows] & ~is_empty
        exposure = np.where(known, self.sales.exposure[rows] / self._effects[1][rows], 0.0)
        usual = ratio(group_sum(series, exposure, count), group_sum(series, known, count))
        cell = (panel.calendar.weekday_of(np.arange(panel.n_periods)) * count)[panel.period[rows]] + series
        totals = group_sum(cell, np.where(known, exposure, usual[series]), 7 * count).reshape(7, count)
        per_row = ratio(totals, np.bincount(cell, minlength=7 * count).reshape(7, count).astype(float))

        falls_on = panel.calendar.weekday_of(window) == np.arange(7)[:, None]
        logged = falls_on & (np.bincount(panel.period[rows])[window] > 0)
        # A date missing from a weekday that is nearly always logged is a hole in the feed, not a closed shop.
        is_regular = 3 * logged.sum(axis=1, keepdims=True) >= 2 * falls_on.sum(axis=1, keepdims=True)
        from_each_period = np.where(is_regular, logged, falls_on)[:, ::-1].cumsum(axis=1)[:, ::-1]
        launched = panel.period[panel.first_row]
        days = from_each_period[:, np.maximum(launched - window[0], 0)].astype(float)
        is_open = logged.any(axis=1, keepdims=True) | ~falls_on.any(axis=1, keepdims=True)
        per_day = np.where(days > 0, ratio(totals, days), usual * is_open)
        as_if_logged = np.where(per_row > 0, per_row, usual * is_open)
        return np.where(self._stock.has_gaps_with_demand, as_if_logged, per_day), per_row


def references_today(panel: Panel, form: Form) -> Floats:
    last = panel.last_row
    decay = form.memory ** (panel.n_periods - panel.period[last]).astype(float)
    return next_reference(form.anchor, decay, form.references(panel)[last], panel.price[last])


def start_of_last(panel: Panel, days: int) -> int:
    return max(panel.n_periods - panel.calendar.periods_in(days), 0)
