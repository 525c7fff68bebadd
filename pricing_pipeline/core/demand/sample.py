"""The rows that a fit learns from, with their outcome, intercepts, controls and clusters."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pricing_pipeline.core.arrays import Bools, Floats, Ints, distinct_count, group_any, group_codes, group_count
from pricing_pipeline.core.demand.covariance import FEWEST_CLUSTERS, Clusters, sandwich
from pricing_pipeline.core.demand.glm import EXACT, Effects, Glm, fit_glm, stack
from pricing_pipeline.core.demand.outcome import Outcome
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.draws import draws_of
from pricing_pipeline.core.market.logged_prices import STATIC, Form, LoggedPrices
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.terms import ANCHOR_TERMS, columns_of

_STRAY_SHARE = 0.005  # of rows that may have more units than sessions, as slips, in a binomial shop
_OF_THE_EFFECTS = ("effects", "has_free_dates", "_controls_and_basis")
_ROUNDING = 0.004  # a move in log price that rounding to the cent can explain


@dataclass(frozen=True)
class Sample:
    panel: Panel
    rows: Ints
    outcome: Outcome
    effects: Effects
    has_free_dates: bool = False  # whether prices that move together are no evidence at all
    # The latest form's prices, because one form is asked for many times running.
    _latest: list[LoggedPrices] = field(default_factory=list, init=False)

    def with_effects(self, effects: Effects, *, has_free_dates: bool = False) -> "Sample":
        """The same rows. What is known of them already is kept."""
        other = Sample(self.panel, self.rows, self.outcome, effects, has_free_dates)
        stale = ("has_free_dates",) if effects is self.effects else _OF_THE_EFFECTS
        vars(other).update({name: value for name, value in vars(self).items() if name not in stale})
        return other

    def with_outcome(self, outcome: Outcome) -> "Sample":
        """Likewise."""
        other = copy(self)
        vars(other)["outcome"] = outcome
        return other

    @cached_property
    def is_randomised(self) -> bool:
        return bool(self.panel.randomised[self.rows].all())

    @property
    def latest_prices(self) -> LoggedPrices:
        return self._latest[0] if self._latest else self.prices(STATIC)

    def prices(self, form: Form, weight: Floats | None = None) -> LoggedPrices:
        latest = self._latest[0] if self._latest else LoggedPrices(self.panel, self.rows, form)
        is_reweighted = weight is not None and weight is not latest.weight
        if form != latest.form or is_reweighted:
            latest = latest.under(form, weight if is_reweighted else None)
        self._latest[:] = [latest]
        return latest

    def price_terms(self, form: Form) -> dict[str, Floats]:
        """The columns of the plain model."""
        return columns_of(ANCHOR_TERMS[form.anchor], self.prices(form))

    def identifies(self, form: Form) -> bool:
        terms = self.price_terms(form)
        return self.independent(terms) == list(terms)

    def fit(self, form: Form, tolerance: float = EXACT) -> Glm:
        return fit_glm(self.outcome, self.price_terms(form) | self.controls, self.effects, tolerance=tolerance)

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
    def has_wide_draws(self) -> bool:
        """Whether products share draws, so that whatever else they share passes for an effect of price."""
        return self.is_randomised and group_count(group_codes(self.draws, self.product)) > group_count(self.draws)

    @cached_property
    def clusters(self) -> Clusters:
        if not self.is_randomised:
            return Clusters.of(self.week, self.effects.series)
        # A product that holds whole draws also holds what its draws share: its own slope.
        by_product = not self.has_wide_draws and distinct_count(self.product) >= 2 * FEWEST_CLUSTERS
        return Clusters.of(self.week, self.product if by_product else self.draws)

    @property
    def controls(self) -> dict[str, Floats]:
        """The weekend and the controls, less those that the intercepts or each other explain."""
        return self._controls_and_basis[0]

    def independent(self, terms: dict[str, Floats]) -> list[str]:
        """The terms that add something to the intercepts, to the controls and to the terms before them."""
        return self._extend(list(self._controls_and_basis[1]), terms)

    def varies(self, terms: dict[str, Floats]) -> bool:
        """Whether they add something to the intercepts alone."""
        return bool(self._extend([], terms))

    @cached_property
    def _controls_and_basis(self) -> tuple[dict[str, Floats], list[Floats]]:
        basis: list[Floats] = []
        terms = {name: values[self.rows] for name, values in other_terms(self.panel).items()}
        return {name: terms[name] for name in self._extend(basis, terms)}, basis

    def _extend(self, basis: list[Floats], terms: dict[str, Floats]) -> list[str]:
        """Adds to an orthonormal basis, and names the terms that did."""
        names = []
        for name, left in zip(terms, self.effects.partial_out(stack(terms, len(self.rows))), strict=True):
            for direction in basis:
                left -= (left @ direction) * direction
            if np.abs(left).max() > (1e-7 * np.abs(terms[name]).max() if name in self.panel.controls else _ROUNDING):
                names.append(name)
                basis.append(np.divide(left, np.linalg.norm(left), out=left))
        return names

    def covariance(self, glm: Glm, terms: dict[str, Floats]) -> Floats:
        within = self.effects.partial_out(stack(terms, len(self.rows)), glm.variance)
        return sandwich(within * glm.residual, (within * glm.variance) @ within.T, glm.dispersion(), self.clusters)

    def dispersion(self, glm: Glm) -> float:
        """How much noisier than the likelihood allows the rows are, or a product's weeks if more."""
        return max(1.0, glm.dispersion(), glm.dispersion(self.product_week))


def build_sample(
    panel: Panel, sales: Outcome, wanted: Bools, *, time_effects: bool = False, earlier: Sample | None = None
) -> Sample:
    """The wanted rows that carry information. `sales` has an entry for every row of the panel.

    An `earlier` sample of these sales spares working the same things out again, if it has the same rows.
    """
    rows = np.flatnonzero(wanted & panel.trusted & (sales.exposure > 0))
    groupings = [codes[rows] for codes in (panel.series, panel.period)[: 1 + time_effects]]
    outcome = sales.take(rows)
    if not (keep := outcome.informative(*groupings)).all():
        rows, outcome, groupings = rows[keep], outcome.take(keep), [codes[keep] for codes in groupings]
    if not len(rows):
        raise NotIdentifiedError(
            "No product has sales to learn from: each never sells, or sells in every session. "
            "Check the units and sessions columns."
        )
    effects = Effects(*map(group_codes, groupings))
    if earlier is None or not np.array_equal(rows, earlier.rows):
        return Sample(panel, rows, outcome, effects)
    return earlier.with_effects(effects) if time_effects or earlier.effects.dates is not None else earlier


def sales_of(panel: Panel, wanted: Bools) -> Outcome:
    """Every row's outcome, in the family that suits the wanted rows.

    Exposure is NaN where sessions are unknown, and zero where nothing could have sold.
    """
    wanted = wanted & panel.trusted
    counted = wanted & (panel.sessions > 0)
    has_traffic = (
        counted.any()
        and 2 * (is_unknown := wanted & np.isnan(panel.sessions)).sum() <= wanted.sum()
        and np.array_equal(group_any(panel.series, wanted & ~is_unknown), group_any(panel.series, wanted))
    )
    exposure = np.where(_closed(panel), 0.0, panel.sessions if has_traffic else 1.0)
    sold_out = panel.sold_out
    exposure[sold_out & (panel.units == 0)] = 0.0
    sales = Outcome("poisson", panel.units, exposure, bool(has_traffic), sold_out if sold_out.any() else None)
    if has_traffic and (panel.units > panel.sessions)[counted].mean() <= _STRAY_SHARE:
        sales = replace(sales, family="binomial", units=np.fmin(panel.units, exposure))
    return sales if panel.recency_weight is None else sales.weighted(panel.recency_weight)


def visits_of(panel: Panel) -> Outcome:
    """Every row's sessions as an outcome. A product that was out of stock throughout may not have been shown."""
    is_known = ~np.isnan(panel.sessions) & ~(panel.sold_out & (panel.units == 0)) & ~_closed(panel)
    visits = Outcome("poisson", np.nan_to_num(panel.sessions), is_known.astype(float))
    return visits if panel.recency_weight is None else visits.weighted(panel.recency_weight)


def other_terms(panel: Panel) -> dict[str, Floats]:
    is_weekend = panel.calendar.is_weekend(np.arange(panel.n_periods))
    weekend = {"weekend": is_weekend.astype(float)[panel.period]} if is_weekend.any() else {}
    return weekend | panel.controls


def _closed(panel: Panel) -> Bools:
    """Rows on one side of a yes-or-no term, such as out of stock, where nothing ever sold."""
    closed, sold = np.zeros(len(panel.units), bool), panel.units > 0
    for values in other_terms(panel).values():
        high = values == values.max()
        if not high.all() and (high | (values == values.min())).all():
            for side in (high, ~high):
                closed |= side & (not (sold & side).any())
    return closed
