"""Each product's own slopes, shrunk toward its category's and the catalogue's.

Around the pooled fit, a product's log-likelihood in its departure d from the pooled slopes is
g'd - d'Hd/2. With d ~ N(centre, S), integrating d out leaves the same form in the centre:

    K = (I + HS)^-1      g -> Kg      H -> KH      evidence gained: (g'SKg - log det(I + HS)) / 2

So products are summed into categories, and categories into the catalogue, by one step used twice.
The spreads S maximise the evidence, and the posterior mean of d is centre + SK(g - H centre).
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from pricing_pipeline.arrays import Floats, Ints, group_count, group_first, group_sum, ratio
from pricing_pipeline.demand.glm import Glm, stack
from pricing_pipeline.demand.sample import Sample

VARYING_TERMS = ("long_run", "short_run")
_EVIDENCE_TO_VARY = 1.5  # a likelihood ratio that chance reaches about one time in ten


@dataclass(frozen=True)
class Departures:
    mean: Floats  # (products, terms)
    covariance: Floats  # (products, terms, terms)


@dataclass(frozen=True)
class _Quadratics:
    gradient: Floats  # (groups, terms, 1)
    hessian: Floats  # (groups, terms, terms)

    def discount(self, spread: Floats) -> Floats:
        return np.linalg.inv(np.eye(len(spread)) + self.hessian * spread)

    def lift(self, spread: Floats, parent: Ints) -> tuple["_Quadratics", float]:
        """The parents' quadratics, and the evidence gained."""
        discount = self.discount(spread)
        gradient = discount @ self.gradient
        gained = np.sum(self.gradient * spread[:, None] * gradient) + np.linalg.slogdet(discount)[1].sum()
        return _Quadratics(_sum(parent, gradient), _sum(parent, discount @ self.hessian)), float(gained) / 2

    def posterior(self, spread: Floats, centre: Floats, centre_covariance: Floats) -> tuple[Floats, Floats]:
        discount = self.discount(spread)
        covariance = spread[:, None] * discount
        inherited = discount.mT @ centre_covariance @ discount
        return centre + covariance @ (self.gradient - self.hessian @ centre), covariance + inherited


def product_departures(sample: Sample, glm: Glm, terms: dict[str, Floats], *, always: bool) -> Departures | None:
    """None where products do not differ by more than chance, unless `always`."""
    panel = sample.panel
    categories = panel.catalogue["category"].iloc[group_first(panel.product_of_series)]
    category = pd.factorize(categories, use_na_sentinel=False)[0]
    varying = {name: terms[name] for name in VARYING_TERMS if name in terms}
    products = _product_quadratics(sample, glm, varying, len(category))
    size, top = len(varying), np.zeros(group_count(category), np.intp)

    def climb(spreads: Floats) -> tuple[_Quadratics, Floats, float]:
        groups, within = products.lift(spreads[:size], category)
        whole, between = groups.lift(spreads[size:], top)
        centre = np.linalg.solve(whole.hessian, whole.gradient)
        at_centre = np.sum(whole.gradient * centre) - np.linalg.slogdet(whole.hessian)[1].sum()
        return groups, centre, within + between + float(at_centre) / 2

    # One category says nothing about how categories differ.
    bounds = [(0.0, 25.0)] * size + [(0.0, 25.0 if len(top) > 1 else 0.0)] * size
    start = np.minimum(0.1, [high for _, high in bounds])
    best = minimize(lambda spreads: -climb(spreads)[2], start, bounds=bounds, options={"ftol": 1e-7})
    if not always and -best.fun - climb(np.zeros(2 * size))[2] < _EVIDENCE_TO_VARY:
        return None
    groups, centre, _ = climb(best.x)
    group_mean, group_covariance = groups.posterior(best.x[size:], centre, np.zeros((size, size)))
    mean, covariance = products.posterior(best.x[:size], group_mean[category], group_covariance[category])
    return Departures(mean[..., 0], covariance)


def _product_quadratics(sample: Sample, glm: Glm, terms: dict[str, Floats], products: int) -> _Quadratics:
    within = sample.effects.partial_out(stack(terms, len(sample.rows)), glm.variance)
    gradient = group_sum(sample.product, within * glm.residual, products).T[..., None]
    rows = [group_sum(sample.product, within * column * glm.variance, products) for column in within]
    hessian = np.moveaxis(np.array(rows), -1, 0)

    # Noise is what is left once each product has slopes of its own; before, it includes their spread.
    own = (np.linalg.pinv(hessian, rtol=1e-8, hermitian=True) @ gradient)[..., 0]
    left = glm.residual - glm.variance * np.sum(within * own[sample.product].T, axis=0)
    weeks = sample.product_week
    free = group_count(weeks) - len(np.unique(sample.product)) * (1 + len(terms))
    noise = sample.dispersion(glm)
    if free >= 10:
        pearson = ratio(group_sum(weeks, left) ** 2, group_sum(weeks, glm.variance)).sum()
        noise = max(1.0, pearson / free)
    return _Quadratics(gradient / noise, hessian / noise)


def _sum(parent: Ints, blocks: Floats) -> Floats:
    return group_sum(parent, blocks.reshape(len(blocks), -1).T).T.reshape(-1, *blocks.shape[1:])
