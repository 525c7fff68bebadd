"""A fitted model on the rows of the logs."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints, group_sum, ratio
from pricing_pipeline.core.demand.glm import fit_glm
from pricing_pipeline.core.demand.outcome import CERTAIN, Outcome
from pricing_pipeline.core.demand.response import Response
from pricing_pipeline.core.demand.sample import build_sample, sales_of
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.logged_prices import LoggedPrices
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.prices import Prices


@dataclass(frozen=True)
class FittedRows:
    """With the slopes held, and each row's series, date and controls refitted."""

    panel: Panel
    rows: Ints
    response: Response
    time_effects: bool

    def demand(self, prices: Prices) -> tuple[Floats, Floats]:
        """The units wanted under these prices, and their derivative in the score. Logged visits move with price."""
        sales, base, logged_visits = self._base
        visits = np.exp(self.response.effect(prices, self.product, on_visits=True) - logged_visits)
        mean, variance = sales.mean_and_variance(base + self.response.effect(prices, self.product))
        return visits * mean, visits * variance

    @cached_property
    def prices(self) -> LoggedPrices:
        return self.response.prices(self.panel, self.rows)

    @cached_property
    def logged(self) -> tuple[Floats, Floats]:
        return self.demand(self.prices)

    @cached_property
    def residual(self) -> Floats:
        """Of demand where the stock is logged as sold out, and otherwise of sales."""
        (sales, base, _), units = self._base, self.panel.units[self.rows]
        is_out = self.panel.stock[self.rows] == 0
        if not is_out.any():
            return units - self.logged[0]
        at_least = sales.residual_and_weight(base + self.response.effect(self.prices, self.product))[0]
        return np.where(is_out, at_least * (units > 0), units - self.logged[0])

    @cached_property
    def series(self) -> Ints:
        return self.panel.series[self.rows]

    @cached_property
    def product(self) -> Ints:
        return self.panel.product_of_series[self.series]

    @cached_property
    def _base(self) -> tuple[Outcome, Floats, Floats]:
        """The rows' sales, each one's score but for price, and the effect of its prices on its log visits."""
        panel, rows, series, count = self.panel, self.rows, self.series, self.panel.n_series
        wanted = np.zeros_like(panel.trusted)
        wanted[rows] = True
        everything, base = sales_of(panel, wanted), np.full(len(wanted), np.nan)
        effect = np.zeros(len(wanted))
        effect[rows] = self.response.effect(self.prices, self.product)
        with suppress(NotIdentifiedError):
            sample = build_sample(panel, everything, wanted, time_effects=self.time_effects)
            offset = effect[sample.rows]
            base[sample.rows] = fit_glm(sample.outcome, sample.controls, sample.effects, offset=offset).score - offset

        def usual(values: Floats, known: np.ndarray) -> Floats:
            return ratio(group_sum(series, np.where(known, values, 0), count), group_sum(series, known, count))[series]

        # A row with no count of sessions, or with nothing to sell, had its series' usual visits and score.
        sales, base, is_empty = everything.take(rows), base[rows], (panel.sold_out & (panel.units == 0))[rows]
        visits = self.response.effect(self.prices, self.product, on_visits=True)
        known, is_fitted = ~np.isnan(sales.exposure) & ~is_empty, ~np.isnan(base)
        exposure = np.where(known, sales.exposure, usual(sales.exposure / np.exp(visits), known) * np.exp(visits))
        can_borrow = panel.sold_out[rows] & (usual(np.ones(len(rows)), is_fitted) > 0)
        unfitted = np.where(sales.units > 0, CERTAIN if sales.family == "binomial" else 0.0, -CERTAIN)
        base = np.where(is_fitted, base, np.where(can_borrow, usual(base, is_fitted), unfitted))
        return replace(sales, exposure=exposure), base, visits
