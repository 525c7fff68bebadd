"""Learn the response to prices: as the plain GLM, or as the full model of sales and visits, in rounds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import distinct_count
from pricing_pipeline.core.demand import structure
from pricing_pipeline.core.demand.equation_fit import LIKELY, EquationFit, Trait, time_spreads, usual_spreads
from pricing_pipeline.core.demand.glm import ROUGH, Glm, fit_glm
from pricing_pipeline.core.demand.linearised import Cells
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.price_index import PriceIndex, higher_order, leader_of
from pricing_pipeline.core.demand.response import Response
from pricing_pipeline.core.demand.sample import Sample, build_sample, visits_of
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.equation import Anchor
from pricing_pipeline.core.market.logged_prices import Form
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.terms import (
    ANCHOR_TERMS,
    CARRY_OVER,
    CHANCE_OF_ONE_GROUP,
    CROSS,
    CROSS_SHORT_RUN,
    MEMORY,
    Term,
    optional_terms,
)

_FEWEST_PRODUCTS_TO_VARY = 3
_MOST_ROUNDS = 7
_SETTLED, _PULL_SETTLED, _MEMORY_SETTLED = 0.02, 0.1, 0.12  # moves between two rounds
_MOST_RUNGS, _LEAST_SHARE_OF_A_RUNG, _NEAREST_RUNGS = 11, 0.01, 0.025


@dataclass(frozen=True)
class Learned:
    response: Response
    anchors: pd.DataFrame
    glm: Glm  # of sales
    equations: Sequence[EquationFit] = ()  # of sales, and then of visits; none in the plain model


def learn_response(sample: Sample, options: ModelOptions, *, with_visits: bool = True) -> Learned:
    options = options.for_panel(sample.panel)
    forms = structure.forms_to_try(sample, options)
    return _plain(sample, options, forms) if options.pooled else _in_full(sample, options, forms, with_visits)


def is_pooled(sample: Sample, options: ModelOptions) -> bool:
    return distinct_count(sample.product) < _FEWEST_PRODUCTS_TO_VARY if options.pooled is None else options.pooled


def estimates_memory(panel: Panel, form: Form, options: ModelOptions) -> bool:
    return form.anchor != "none" and options.memory is None and not panel.has_supplied_reference


def _plain(sample: Sample, options: ModelOptions, forms: list[Form]) -> Learned:
    form, anchors = forms[0], structure.given(forms[0])
    if not structure.is_given(options):
        pilot = EquationFit(Cells(sample), sample.fit(form, ROUGH))
        form, anchors = structure.choose_form(pilot, sample.prices(form), forms, options)
    glm, count = sample.fit(form), len(sample.panel.products)
    slopes = {term.name: np.full(count, glm.coefficients[term.name]) for term in ANCHOR_TERMS[form.anchor]}
    controls = {name: glm.coefficients[name] for name in sample.controls}
    return Learned(Response(form, slopes, None, controls), anchors, glm)


def _in_full(sample: Sample, options: ModelOptions, forms: list[Form], with_visits: bool) -> Learned:
    form, anchors, index = forms[0], structure.given(forms[0]), PriceIndex.of(sample)
    may_differ, offer = (
        not is_pooled(sample, options),
        _Offer(sample, options, bool(index.weight.any()), rungs_of(sample)),
    )
    spreads = time_spreads(sample) | (usual_spreads() if may_differ else {})
    sales = EquationFit(Cells(sample, with_times=True), sample.fit(form, ROUGH), spreads)
    # Until the memory is known, the terms in earlier prices would only make up for a wrong one.
    pilot = [term for term in offer.whatever_the_anchor if term.topic != "earlier"]
    sales = sales.improved(sample.prices(form, index.weight), [*ANCHOR_TERMS[form.anchor], *pilot])
    if not structure.is_given(options):
        form, anchors = structure.choose_form(sales, sample.prices(form), forms, options, offer.whatever_the_anchor)

    fits = [replace(sales, may_differ=may_differ), *(_first_visits(sample, may_differ) if with_visits else ())]
    del sales  # and its arrays with it, as soon as a round has replaced it
    fits, index, form = _settled(fits, index, form, offer)
    if _may_have_bent_memory(fits[0], form, options):
        form, anchors = structure.choose_form(fits[0], sample.prices(form), forms, options, offer.whatever_the_anchor)
        fits, index, form = _settled(fits, index, form, offer)
    slopes = {name: slope for each in fits for name, slope in each.slopes.items()}
    controls = {name: float(fits[0].coefficients[name][0]) for name in sample.controls}
    return Learned(Response(form, slopes, index.weight, controls), anchors, fits[0].glm, fits)


@dataclass(frozen=True)
class _Offer:
    """The terms that the data is asked about."""

    sample: Sample
    options: ModelOptions
    has_neighbours: bool
    rungs: list[float]

    @property
    def whatever_the_anchor(self) -> list[Term]:
        return [term for term in self.optional("none") if term != CARRY_OVER]

    def optional(self, anchor: Anchor) -> list[Term]:
        """Where prices were not drawn, finer terms would only fit whatever moved them."""
        terms = optional_terms(anchor, self.rungs) if self.sample.is_randomised else [CROSS]
        if self.sample.panel.products["category"].isna().all():
            terms = [replace(term, chance=CHANCE_OF_ONE_GROUP) if term == CROSS else term for term in terms]
        barred = {"category": not self.has_neighbours, "earlier": self.options.anchor == "none"}
        return [term for term in terms if not barred.get(term.topic) and term.name not in self.sample.panel.controls]

    def to(self, equation: EquationFit, anchor: Anchor) -> tuple[list[Term], list[Trait]]:
        further, traits = higher_order(equation)
        terms = [*map(equation.version, [*ANCHOR_TERMS[anchor], *self.optional(anchor)]), *further]
        return [term for term in terms if term.name not in self.sample.panel.controls], traits


def _settled(
    equations: list[EquationFit], index: PriceIndex, form: Form, offer: _Offer
) -> tuple[list[EquationFit], PriceIndex, Form]:
    """Rounds of each equation, until a further one would change little."""
    asked: dict[int, object] = {}
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        leader, improved = leader_of(equations), set()
        for at, equation in enumerate(equations):
            terms, traits = offer.to(equation, form.anchor)
            traits += index.traits(equation) if at == leader else []
            question = [(term.name, term.chance) for term in terms], at == leader and index.pull.tobytes()
            if equation.moved < _SETTLED and asked.get(at) == question:
                continue
            asked[at], prices = question, equation.sample.prices(form, index.weight)
            extra = dict(index.columns(equation, prices) if at == leader else {})
            if not equation.on_visits and estimates_memory(offer.sample.panel, form, offer.options):
                column = Response(form, equation.slopes).memory_column(prices, equation.sample.product)
                extra[MEMORY] = column, structure.step_in_memory(offer.sample.panel, form)
            equations[at] = equation.improved(prices, terms, extra, traits)
            improved.add(at)
            if MEMORY in extra:
                before, form = form, structure.stepped(form, equations[at].coefficients[MEMORY][0])
                if abs(np.log((1 - form.memory) / (1 - before.memory))) > _MEMORY_SETTLED:
                    del asked[at]
        if not improved:
            break
        if leader is not None and leader in improved and leader == leader_of(equations):
            updated = index.updated(equations[leader], equations[leader].sample.prices(form, index.weight))
            is_worth_a_round = rounds_left and np.abs(updated.pull - index.pull).max() > _PULL_SETTLED
            index = updated if is_worth_a_round else replace(updated, pull=index.pull)
    return equations, index, form


def _first_visits(sample: Sample, may_differ: bool) -> list[EquationFit]:
    """The equation of visits before any price term, if the logs count visits."""
    if sample.outcome.has_visits:
        panel = sample.panel
        wanted = panel.randomised if sample.is_randomised else np.ones_like(panel.trusted)
        with suppress(NotIdentifiedError):
            visits = build_sample(panel, visits_of(panel), wanted, time_effects=sample.effects.dates is not None)
            is_alike = np.array_equal(visits.rows, sample.rows)
            visits = sample.with_outcome(visits.outcome) if is_alike else visits
            cells = Cells(visits, with_times=True)
            glm = fit_glm(visits.outcome, visits.controls, visits.effects, tolerance=ROUGH)
            return [EquationFit(cells, glm, time_spreads(sample), may_differ, on_visits=True)]
    return []


def _may_have_bent_memory(sales: EquationFit, form: Form, options: ModelOptions) -> bool:
    """The first search for it held the terms in earlier prices at zero."""
    missed = [term for term in sales.terms if term.topic == "earlier" or term == CROSS_SHORT_RUN]
    return estimates_memory(sales.sample.panel, form, options) and any(sales.chance(term) >= LIKELY for term in missed)


def rungs_of(sample: Sample) -> list[float]:
    """The multipliers that were charged most, to the percent. A step may lie between any two."""
    percent = np.rint(100 * sample.panel.drawn_multiplier[sample.rows]).astype(np.intp)
    share = np.bincount(percent) / len(percent)
    rungs: list[float] = []
    for each in np.argsort(-share, kind="stable")[: np.sum(share >= _LEAST_SHARE_OF_A_RUNG)] / 100:
        if all(abs(each - other) > _NEAREST_RUNGS for other in rungs):
            rungs.append(float(each))
    return sorted(rungs[:_MOST_RUNGS])
