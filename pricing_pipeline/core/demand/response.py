"""How demand responds to prices: the plain GLM, or the full model of sales and visits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, Ints, distinct_count
from pricing_pipeline.core.demand import structure
from pricing_pipeline.core.demand.averaging import Prior
from pricing_pipeline.core.demand.equation_fit import EquationFit, time_spreads, usual_spreads
from pricing_pipeline.core.demand.glm import ROUGH, Glm, fit_glm
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.price_index import PriceIndex
from pricing_pipeline.core.demand.sample import Sample, build_sample, visits_of
from pricing_pipeline.core.demand.working import Cells
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.logged_prices import NUDGE, Form, LoggedPrices
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.prices import Prices
from pricing_pipeline.core.market.terms import (
    ANCHOR_TERMS,
    CARRY_OVER,
    CROSS,
    CROSS_SHORT_RUN,
    CROSS_SPREAD,
    Term,
    optional_terms,
    price_effect,
    term_named,
)

_FEWEST_PRODUCTS_TO_VARY = 3
_MOST_ROUNDS = 7
_SETTLED, _PULL_SETTLED = 0.02, 0.1  # moves between two rounds
_MOST_RUNGS, _LEAST_SHARE_OF_A_RUNG, _NEAREST_RUNGS = 11, 0.01, 0.025


@dataclass(frozen=True)
class Response:
    form: Form
    slopes: dict[str, Floats]  # by term, for each product
    weight: Floats | None = None  # of each series in its category's price index
    controls: dict[str, float] = field(default_factory=dict)

    def prices(self, panel: Panel, rows: Ints, charged: Floats | None = None) -> LoggedPrices:
        return LoggedPrices(panel, rows, self.form, self.weight, charged)

    def effect(self, prices: Prices, product: Ints, *, on_visits: bool = False) -> Floats:
        """On the score of rows of these products, or on their log visits."""
        own = {name: each[product] for name, each in self.slopes.items() if term_named(name).on_visits == on_visits}
        return price_effect(own, prices, on_visits=on_visits)

    def shape_column(self, shape: str, prices: LoggedPrices, product: Ints, *, on_visits: bool = False) -> Floats:
        """The derivative of that effect in the memory or the curvature."""
        follows = {"memory": ("reference", "category"), "curvature": ("category",)}[shape]
        part = replace(
            self, slopes={name: each for name, each in self.slopes.items() if term_named(name).topic in follows}
        )
        moved = part.effect(prices.under(prices.form.nudged(shape)), product, on_visits=on_visits)
        return np.broadcast_to((moved - part.effect(prices, product, on_visits=on_visits)) / NUDGE, len(product))


@dataclass(frozen=True)
class Learned:
    response: Response
    anchors: pd.DataFrame
    glm: Glm  # of sales
    equations: Sequence[EquationFit] = ()  # of sales, and then of visits; none in the plain model


def learn_response(sample: Sample, options: ModelOptions) -> Learned:
    forms = structure.forms_to_try(sample, options)
    return (_plain if options.pooled else _in_full)(sample, options, forms)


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


def _in_full(sample: Sample, options: ModelOptions, forms: list[Form]) -> Learned:
    form, anchors, index, rungs = forms[0], structure.given(forms[0]), PriceIndex.of(sample), rungs_of(sample)
    may_differ = not is_pooled(sample, options)

    def optional(form: Form) -> list[Term]:
        """Where prices were not drawn, finer terms would only fit whatever moved them."""
        terms = optional_terms(form.anchor, rungs) if sample.is_randomised else [CROSS]
        terms += [CARRY_OVER] * (form.anchor == "none" and options.anchor is None and sample.is_randomised)
        return [term for term in terms if term.topic != "category" or index.weight.any()]

    spreads = time_spreads(sample) | (usual_spreads() if may_differ else {})
    sales = EquationFit(Cells(sample, with_times=True), sample.fit(form, ROUGH), spreads)
    prices, shared = sample.prices(form, index.weight), optional(replace(form, anchor="none"))
    shared = [term for term in shared if term != CARRY_OVER and term.name not in sample.panel.controls]
    # Until the memory is known, the terms in earlier prices would only make up for a wrong one.
    sales = sales.improved(prices, [*ANCHOR_TERMS[form.anchor], *(each for each in shared if each.topic != "earlier")])
    if not structure.is_given(options):
        form, anchors = structure.choose_form(sales, prices, forms, options, shared)
    equations, is_chosen_again = [replace(sales, may_differ=may_differ), *_first_visits(sample, may_differ)], False
    for _ in range(_MOST_ROUNDS):
        form, leader = replace(form, curvature=index.curvature), index.leader(equations)
        for at, equation in enumerate(equations):
            if at and at != leader and equation.moved < _SETTLED:
                continue
            prices, terms = equation.sample.prices(form, index.weight), [*ANCHOR_TERMS[form.anchor], *optional(form)]
            terms, extra, traits = [each.for_visits() for each in terms] if at else terms, {}, []
            terms = [each for each in terms if each.name not in sample.panel.controls]
            if at == leader:
                terms = [each for each in terms if not each.is_one_of(CROSS_SPREAD)] + index.bend(equation)
                extra, traits = index.columns(equation, prices), index.traits(equation)
            if not at and estimates_memory(sample.panel, form, options):
                extra["memory"] = _memory_column(equation, prices)
            equations[at] = equation.improved(prices, terms, extra, traits)
        sales, before, index = equations[0], index, index.reshaped(equations)
        if not is_chosen_again and _may_have_bent_memory(sales, form, options):
            form, anchors = structure.choose_form(sales, sample.prices(form), forms, options, shared)
            is_chosen_again = True
            continue
        index = index.with_pulls(equations, form, before.weight)
        is_steady = leader == index.leader(equations) and np.abs(index.pull - before.pull).max() < _PULL_SETTLED
        if is_steady and max(each.moved for each in equations) < _SETTLED:
            break
    form = replace(form, curvature=index.curvature)
    slopes = {name: slope for each in equations for name, slope in each.slopes.items()}
    controls = {name: float(sales.coefficients[name][0]) for name in sample.controls}
    response = Response(form, slopes, replace(index, pull=before.pull).weight, controls)
    return Learned(response, anchors, sales.glm, equations)


def _first_visits(sample: Sample, may_differ: bool) -> list[EquationFit]:
    """The equation of visits before any price term, if the logs count visits."""
    if sample.outcome.has_visits:
        panel = sample.panel
        wanted = panel.randomised if sample.is_randomised else np.ones_like(panel.trusted)
        with suppress(NotIdentifiedError):
            visits = build_sample(panel, visits_of(panel), wanted, time_effects=sample.effects.dates is not None)
            visits = replace(visits, has_free_dates=sample.has_free_dates)
            glm = fit_glm(visits.outcome, visits.controls, visits.effects, tolerance=ROUGH)
            return [EquationFit(Cells(visits, with_times=True), glm, time_spreads(visits), may_differ)]
    return []


def _memory_column(sales: EquationFit, prices: LoggedPrices) -> tuple[Floats, Prior]:
    column = Response(prices.form, sales.slopes).shape_column("memory", prices, sales.sample.product)
    return column, Prior(3 * (1 - prices.form.memory))


def _may_have_bent_memory(sales: EquationFit, form: Form, options: ModelOptions) -> bool:
    """The first search for it held the terms in earlier prices at zero."""
    missed = [term for term in sales.terms if term.topic == "earlier" or term == CROSS_SHORT_RUN]
    return estimates_memory(sales.sample.panel, form, options) and any(map(sales.is_likely, missed))


def rungs_of(sample: Sample) -> list[float]:
    """The multipliers that were charged most, to the percent. A step may lie between any two."""
    percent = np.rint(100 * sample.prices().multiplier).astype(np.intp)
    share = np.bincount(percent) / len(percent)
    rungs: list[float] = []
    for each in np.argsort(-share, kind="stable")[: np.sum(share >= _LEAST_SHARE_OF_A_RUNG)] / 100:
        if all(abs(each - other) > _NEAREST_RUNGS for other in rungs):
            rungs.append(float(each))
    return sorted(rungs[:_MOST_RUNGS])
