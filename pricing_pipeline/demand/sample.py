"""The rows that a fit learns from, with their outcome, intercepts, controls and clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pricing_pipeline.arrays import Bools, Floats, Ints, group_any, group_codes, group_count, group_sum
from pricing_pipeline.demand.covariance import FEWEST_CLUSTERS, Clusters, sandwich
from pricing_pipeline.demand.effects import Effects
from pricing_pipeline.demand.glm import Glm, stack
from pricing_pipeline.demand.outcome import Outcome
from pricing_pipeline.errors import NotIdentifiedError
from pricing_pipeline.market.draws import draws_of
from pricing_pipeline.market.panel import Panel

_STRAY_SHARE = 0.005  # of rows that may have more units than sessions, as slips, in a binomial shop
_ROUNDING = 0.004  # a move in log price that rounding to the cent can explain


@dataclass(frozen=True)
class Sample:
    panel: Panel
    rows: Ints
    outcome: Outcome
    effects: Effects

    @property
    def is_randomised(self) -> bool:
        return bool(self.panel.randomised[self.rows].all())

    @cached_property
    def product(self) -> Ints:
        return self.panel.product_of_series[self.panel.series[self.rows]]

    @cached_property
    def week(self) -> Ints:
        period = self.panel.period[self.rows]
        return (period - period[0]) * self.panel.calendar.period_days // 7

    @cached_property
    def product_week(self) -> Ints:
        return group_codes(self.product, self.week)

    @cached_property
    def draws(self) -> Ints:
        return draws_of(self.panel, self.rows)

    @cached_property
    def clusters(self) -> Clusters:
        if not self.is_randomised:
            return Clusters.of(self.week, self.effects.series)
        # A product that holds whole draws also holds what its draws share: its own slope.
        holds_draws = group_count(group_codes(self.draws, self.product)) == group_count(self.draws)
        by_product = holds_draws and len(np.unique(self.product)) >= 2 * FEWEST_CLUSTERS
        return Clusters.of(self.week, self.product if by_product else self.draws)

    @cached_property
    def controls(self) -> dict[str, Floats]:
        """The weekend and the controls, less those that the intercepts or each other explain."""
        terms = {name: values[self.rows] for name, values in other_terms(self.panel).items()}
        return {name: terms[name] for name in self.independent(terms)}

    def independent(self, terms: dict[str, Floats]) -> list[str]:
        """The terms that add something to the intercepts and to the terms before them."""
        columns = stack(terms, len(self.rows))
        within = self.effects.partial_out(columns, np.ones(len(self.rows)))
        basis: dict[str, Floats] = {}
        for name, column, left in zip(terms, columns, within, strict=True):
            for direction in basis.values():
                left -= (left @ direction) * direction
            if np.abs(left).max() > (1e-7 * np.abs(column).max() if name in self.panel.controls else _ROUNDING):
                basis[name] = left / np.linalg.norm(left)
        return list(basis)

    def covariance(self, glm: Glm, terms: dict[str, Floats]) -> Floats:
        within = self.effects.partial_out(stack(terms, len(self.rows)), glm.variance)
        return sandwich(within * glm.residual, (within * glm.variance) @ within.T, glm.dispersion(), self.clusters)

    def dispersion(self, glm: Glm) -> float:
        """How much noisier than the likelihood allows the rows are, or a product's weeks if more."""
        return max(1.0, glm.dispersion(), glm.dispersion(self.product_week))


def build_sample(panel: Panel, sales: Outcome, wanted: Bools, *, time_effects: bool = False) -> Sample:
    """The wanted rows that carry information. `sales` has an entry for every row of the panel."""
    rows = np.flatnonzero(wanted & panel.trusted & (sales.exposure > 0))
    groupings = [panel.series, panel.period] if time_effects else [panel.series]
    rows = rows[sales.take(rows).informative(*(codes[rows] for codes in groupings))]
    if not len(rows):
        raise NotIdentifiedError(
            "No product has sales to learn from: each never sells, or sells in every session. "
            "Check the units and sessions columns."
        )
    return Sample(panel, rows, sales.take(rows), Effects(*(group_codes(codes[rows]) for codes in groupings)))


def sales_of(panel: Panel, wanted: Bools) -> Outcome:
    """Every row's outcome, in the family that suits the wanted rows.

    Exposure is NaN where sessions are unknown, and zero where nothing could have sold.
    """
    wanted = wanted & panel.trusted
    counted = wanted & (panel.sessions > 0)
    each_series = np.array_equal(
        group_any(panel.series, wanted & ~np.isnan(panel.sessions)), group_any(panel.series, wanted)
    )
    has_traffic = each_series and counted.any() and 2 * np.isnan(panel.sessions[wanted]).sum() <= wanted.sum()
    exposure = np.where(_closed(panel), 0.0, panel.sessions if has_traffic else 1.0)
    sales = Outcome("poisson", panel.units, exposure)
    if has_traffic and (panel.units > panel.sessions)[counted].mean() <= _STRAY_SHARE:
        sales = Outcome("binomial", np.fmin(panel.units, exposure), exposure)
    return sales if panel.fade is None else sales.weighted(panel.fade)


def other_terms(panel: Panel) -> dict[str, Floats]:
    return {"weekend": panel.calendar.is_weekend(panel.period).astype(float), **panel.controls}


def _closed(panel: Panel) -> Bools:
    """Rows on one side of a yes-or-no term, such as out of stock, where nothing ever sold."""
    closed = np.zeros(len(panel.units), bool)
    for values in other_terms(panel).values():
        high = values == values.max()
        if not high.all() and (high | (values == values.min())).all():
            side = high.astype(np.intp)
            closed |= (group_sum(side, panel.units) == 0)[side]
    return closed
