"""One equation of the model, for sales or for visits, improved a round at a time.

A round linearises around the fit so far, learns how far slopes and times differ, averages over the optional terms,
and refits the intercepts under the effects that it found.

A rival's price is not the same multiple of list for every product. Shrinking each product's steps toward the shop's
would smear one sharp drop over several rungs. So a product is taken to have one drop, of the shop's usual size, at
one of the steps or at none, and each place is weighed by the product's own sales and by how common it is.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from scipy.special import logsumexp

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.demand.averaging import Prior
from pricing_pipeline.core.demand.covariance import with_ridge
from pricing_pipeline.core.demand.glm import ROUGH, Glm, fit_glm
from pricing_pipeline.core.demand.linearised import Cells, Linearised, Sums, linearise, response_of
from pricing_pipeline.core.demand.mixed import Level, Mixed, Pattern, Spread
from pricing_pipeline.core.demand.sample import Sample
from pricing_pipeline.core.market.prices import Prices
from pricing_pipeline.core.market.terms import (
    CROSS,
    LONG_RUN,
    MEMORY,
    SHORT_RUN,
    Term,
    is_term_name,
    term_named,
    ways_to_differ,
)

LIKELY, CLEAR = 0.5, 0.9  # chances that a shop has a term; from the second on, it is stated as a fact
_ALARM_RATES = {True: 0.01, False: 0.0005}  # of finding that a slope differs, by whether that is expected
_LEAST_OF_ITS_OWN = 0.02  # of a column's variation, once the certain terms have explained what they can
_LARGEST_MOVE = 1.5  # of a row's score in one round
_LEVELS: tuple[Level, ...] = ("product", "category")
_PATTERNS: tuple[Pattern, ...] = ("shock", "drift", "wave")

Extra = Mapping[str, tuple[Floats, Prior]]  # columns that are no terms, with their priors
_SIZES = -np.geomspace(0.12, 1.2, 11)  # of the drop, in the score
_LEAST_EVIDENCE = 4.0  # of log-likelihood, that products' thresholds differ
_STEPS = 12
_SEEN = 0.2  # by how much products' chances of a step must differ for it to count


@dataclass(frozen=True)
class Trait:
    """A known way in which products differ, up to one factor that is fitted."""

    values: Mapping[str, Floats]  # by term, for each product
    prior: Prior = field(default_factory=lambda: Prior(CROSS.scale))
    are_chances: bool = True  # of outcomes that exclude each other

    @cached_property
    def loadings(self) -> dict[str, Floats]:
        return {name: each - each.mean() for name, each in self.values.items()}

    def covariance(self, names: Sequence[str]) -> Floats:
        """(products, terms, terms): how unsure the values themselves are."""
        none = np.zeros(len(next(iter(self.values.values()))))
        chances = np.stack([self.values.get(name, none) for name in names], axis=1)[..., None] * self.are_chances
        return chances * np.eye(len(names)) - chances * chances.mT


def usual_spreads() -> dict[Spread, float]:
    """Products and categories always differ somewhat in their first two slopes."""
    return {
        Spread(level, ((term.name, 1.0),), lift=lift): 0.25
        for level, lift in zip(_LEVELS, (1.0, 0.1), strict=True)
        for term in (LONG_RUN, SHORT_RUN)
    }


def time_spreads(sample: Sample) -> dict[Spread, float]:
    of_categories = {Spread("category", pattern=pattern): 1e-4 for pattern in _PATTERNS}
    if sample.has_free_dates:
        return of_categories | {Spread("shop", pattern="shock", is_fixed=True): 25.0}
    return of_categories | {Spread("shop", pattern=pattern): 1e-4 for pattern in _PATTERNS}


@dataclass(frozen=True)
class EquationFit:
    cells: Cells
    glm: Glm
    spreads: Mapping[Spread, float] = field(default_factory=dict)
    may_differ: bool = False  # whether further spreads are sought
    on_visits: bool = False
    mixed: Mixed | None = None
    traits: Mapping[str, Trait] = field(default_factory=dict)  # by the name of their column
    terms: Sequence[Term] = ()  # those that the last round kept
    moved: float = np.inf  # how far that round moved the scores, as a root mean square

    @property
    def sample(self) -> Sample:
        return self.cells.sample

    @cached_property
    def linearised(self) -> Linearised:
        linearised = linearise(self.cells, self.glm, self.mixed.parameters if self.mixed else 0.0)
        if self.mixed is None and self.sample.is_randomised:
            return linearised  # the residuals still hold what the first round is about to explain
        prices = self.sample.latest_prices
        terms = [LONG_RUN] if prices.weight is None else [LONG_RUN, CROSS]
        return linearised.with_excess((term.column(prices) for term in terms), self.glm)

    @cached_property
    def slopes(self) -> dict[str, Floats]:
        """Each kept term's, by product."""
        found = self.coefficients
        return {
            term.name: found[term.name]
            + sum(found[name] * each.loadings.get(term.name, 0.0) for name, each in self.traits.items())
            for term in self.terms
        }

    @cached_property
    def coefficients(self) -> dict[str, Floats]:
        """Every column's, by product."""
        return dict(zip(self.mixed.sums.names, self.mixed.by_product.T, strict=True)) if self.mixed else {}

    @cached_property
    def chances(self) -> dict[str, float]:
        """A term whose slope differs by product or by category is there for sure."""
        if self.mixed is None:
            return {}
        chances = dict(zip(self.mixed.sums.names, self.mixed.centre.chance.tolist(), strict=True))
        return chances | dict.fromkeys(self.mixed.varying, 1.0)

    def version(self, term: Term) -> Term:
        """The term as this equation has it."""
        return term.for_visits() if self.on_visits and not term.on_visits else term

    def chance(self, term: Term) -> float:
        return self.chances.get(self.version(term).name, 0.0)

    @property
    def varying(self) -> list[str]:
        """The terms whose slopes differ by product or by category."""
        named = {name for trait in self.traits.values() for name in trait.values}
        return [name for name in self.slopes if name in named or name in self._model.varying]

    def departures(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        """The covariance, in these terms, that is each product's own and that is each category's."""
        own, of_categories = self._model.departures(names)
        return own + self._of_traits(names), of_categories

    def covariance_of_average(self, names: Sequence[str], weight: Floats) -> Floats:
        """Of the products' coefficients, under weights that sum to 1."""
        at = [self._model.sums.names.index(name) for name in names]
        of_traits = np.tensordot(weight**2, self._of_traits(names), 1)
        return self._model.covariance_of_average(weight)[np.ix_(at, at)] + of_traits

    @property
    def _model(self) -> Mixed:
        assert self.mixed, "only after a round"
        return self.mixed

    def _of_traits(self, names: Sequence[str]) -> Floats:
        parts = (
            self.coefficients[name][0] ** 2 * each.covariance(names) for name, each in self.traits.items() if names
        )
        return sum(parts, np.zeros((len(self.cells.category), len(names), len(names))))

    def effect(self, prices: Prices, terms: Sequence[Term]) -> Floats:
        """Of these terms, where they were kept."""
        kept = (term for term in terms if term.name in self.slopes)
        return sum((self.slopes[term.name][self.sample.product] * term.column(prices) for term in kept), np.zeros(()))

    @property
    def time_effect(self) -> Floats:
        cells = self.cells
        if self.mixed is None or not cells.times:
            return np.zeros(())
        return self.mixed.by_time[cells.category[cells.product], cells.time][cells.of_row]

    def improved(
        self, prices: Prices, terms: Sequence[Term], extra: Extra | None = None, traits: Sequence[Trait] = ()
    ) -> Self:
        sample, extra, by_name = self.sample, dict(extra or {}), {term.name: term for term in terms}
        named = {f" trait {number}": each for number, each in enumerate([*traits, *self._thresholds()])}
        for name, trait in named.items():
            column = sum(each[sample.product] * by_name[term].column(prices) for term, each in trait.loadings.items())
            extra[name] = np.asarray(column), trait.prior
            by_name |= {term: replace(by_name[term], chance=1.0) for term in trait.loadings}
        terms = list(by_name.values())
        others = {name: column for name, (column, _) in extra.items()} | sample.controls

        def columns(wanted: Sequence[Term]) -> Iterator[tuple[str, Floats]]:
            """One at a time, to spare memory."""
            return chain(((term.name, term.column(prices)) for term in wanted), others.items())

        parts = {name: self.linearised.split(column) for name, column in columns(terms)}
        sums = self.linearised.sums(parts.items(), self.linearised.split(response_of(self.glm)))
        mixed = self.model(sums, terms, {name: prior for name, (_, prior) in extra.items()})
        del parts, sums
        mixed = replace(mixed.with_best_spreads(self._candidates(terms)), is_averaged=True)
        fit = replace(self, mixed=mixed, spreads=mixed.spreads, traits=named)
        fit = replace(fit, terms=[term for term in terms if fit.chances.get(term.name)])

        effects = (fit.coefficients[name][sample.product] * column for name, column in columns(fit.terms))
        offset = sum(effects, fit.time_effect)
        outcome = replace(sample.outcome, dispersion=self._dispersion_of_a_row())
        # A row far from the others can be thrown much too far by a step that is linear.
        move = sample.effects.partial_out((offset - self.glm.score)[None], self.glm.variance)[0]
        offset = offset - (move - np.clip(move, -_LARGEST_MOVE, _LARGEST_MOVE))
        glm = fit_glm(outcome, {}, sample.effects, offset=offset, tolerance=ROUGH, near=self.glm.score)
        moved = np.sqrt(np.average((glm.score - self.glm.score) ** 2, weights=glm.variance))
        return replace(fit, glm=glm, moved=float(moved))

    def model(self, sums: Sums, terms: Sequence[Term], priors: Mapping[str, Prior]) -> Mixed:
        """Of those terms that these prices can tell from the others."""
        priors = {term.name: Prior(term.scale, term.chance, term.mean, term.is_step) for term in terms} | dict(priors)
        optional = {term.name for term in terms if term.chance < 1 and term.topic != "price"}
        gram = sums.hessian.sum(axis=0)[:, : len(sums.names)]
        basic = [at for at, name in enumerate(sums.names) if name not in optional and name != MEMORY]
        explained = np.sum(gram[basic] * np.linalg.solve(with_ridge(gram[np.ix_(basic, basic)]), gram[basic]), axis=0)
        is_distinct = np.diag(gram) - explained > _LEAST_OF_ITS_OWN * np.diag(gram) + 1e-9
        kept = [name for name, is_so in zip(sums.names, is_distinct, strict=True) if is_so or name not in optional]
        return Mixed(sums if kept == sums.names else sums.select(kept), self.spreads, priors, self.linearised.excess)

    def _candidates(self, terms: Sequence[Term]) -> dict[Spread, float]:
        """A term that the shop seems to lack must differ far more clearly, or the many of them would raise alarms."""
        rates = {}
        for way in ways_to_differ(terms) if self.may_differ else ():
            is_expected = any(term.is_one_of(LONG_RUN, CROSS) or self.chance(term) >= LIKELY for term in way)
            for level in _LEVELS:
                rates[Spread(level, tuple((term.name, each) for term, each in way.items()))] = _ALARM_RATES[is_expected]
        return rates

    def _thresholds(self) -> list[Trait]:
        has_step = any(term.is_step and self.chance(term) >= LIKELY for term in self.terms)
        if not (self.mixed and self.may_differ and has_step):
            return []
        names = [name for name in self.mixed.sums.names if name not in self.traits]
        steps = [name for name in names if is_term_name(name) and term_named(name).is_step]
        spreads = {each: size for each, size in self.spreads.items() if not set(steps) & set(dict(each.way))}
        alike = replace(self.mixed, sums=self.mixed.sums.select(names), spreads=spreads)
        return [Trait(loadings)] if (loadings := own_thresholds(alike, steps)) else []

    def _dispersion_of_a_row(self) -> float:
        """With the weekly shock where a row is a week."""
        linearised = self.linearised
        is_weekly = self.sample.panel.calendar.period_days > 1
        return linearised.dispersion + is_weekly * linearised.shock * float(np.median(linearised.weight))


def own_thresholds(alike: Mixed, steps: Sequence[str]) -> dict[str, Floats]:
    """By step: the chance that each product's drop is there. Empty unless they clearly differ.

    `alike` is a model in which all products share their steps.
    """
    score, information = alike.product_evidence(steps)
    places = np.vstack([np.eye(len(steps)), np.zeros(len(steps))])
    shared = alike.centre.mean[[alike.sums.names.index(name) for name in steps]]
    best, found = _LEAST_EVIDENCE, np.zeros((1, len(places)))
    for size in _SIZES:
        common = np.clip(shared / size, 0.02, None)
        common = np.r_[common, max(1 - common.sum(), 0.02)]
        for _ in range(_STEPS):
            common /= common.sum()
            departure = size * (places - common @ places)
            fit = score @ departure.T - np.sum(information @ departure.T * departure.T, axis=1) / 2 + np.log(common)
            evidence = logsumexp(fit, axis=1, keepdims=True)
            chance = np.exp(fit - evidence)
            common = chance.sum(axis=0) + 0.05
        if evidence.sum() > best:
            best, found = evidence.sum(), chance
    return {name: each for name, each in zip(steps, found.T[:-1], strict=True) if np.ptp(each) > _SEEN}
