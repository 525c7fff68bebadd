"""Choose the anchor and the memory from the data.

Memory is found by profile likelihood, and anchors are compared by BIC. The likelihood is the
linearised model's, which allows for overdispersion, weekly shocks, slopes that vary by product and the
optional terms, so that none of those buys an anchor.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import stdtrit

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.demand.averaging import Prior
from pricing_pipeline.core.demand.equation_fit import LIKELY, EquationFit
from pricing_pipeline.core.demand.linearised import response_of
from pricing_pipeline.core.demand.mixed import Mixed
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.sample import Sample
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.equation import ANCHORS, Anchor
from pricing_pipeline.core.market.logged_prices import STATIC, Form, LoggedPrices, usual_form
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.terms import ANCHOR_TERMS, LONG_RUN, SHORT_RUN, Term

_MEMORY_GRID = (0.1, 0.55, 0.8, 0.91, 0.96, 0.985)
_SPREAD_OF_MEMORY = 1.2  # in log(1 - memory)
_LONGEST_STEP = 0.6  # likewise
_CLEAR_LEAD = 6.0  # of BIC: odds of 20 to 1


def forms_to_try(sample: Sample, options: ModelOptions) -> list[Form]:
    """One for each anchor that is open, at a stand-in for its memory. The first serves until the choice."""
    usual = usual_form(sample.panel, options.memory)
    wanted = [options.anchor] if options.anchor else sorted(ANCHORS, key=lambda anchor: anchor == "none")
    forms = [STATIC if anchor == "none" else replace(usual, anchor=anchor) for anchor in wanted]
    if forms := [form for form in forms if form == STATIC or sample.identifies(form)]:
        return forms
    raise NotIdentifiedError(
        f"These prices cannot separate the terms of the '{options.anchor}' anchor. "
        "Leave anchor unset, so that the data decides."
    )


def is_given(options: ModelOptions) -> bool:
    return options.anchor == "none" or (options.anchor is not None and options.memory is not None)


def given(form: Form) -> pd.DataFrame:
    return _comparison([form], np.full(1, np.nan), np.zeros(1), np.zeros(1), form)


def choose_form(
    pilot: EquationFit, prices: LoggedPrices, forms: list[Form], options: ModelOptions, optional: Sequence[Term] = ()
) -> tuple[Form, pd.DataFrame]:
    """The form to use, and the comparison of anchors behind it. `pilot` is a fit under the first of the forms."""
    sample, linearised = pilot.sample, pilot.linearised
    if options.memory is None:
        forms = list(map(_memory_search(pilot, prices), forms))
    forms = sorted(forms, key=lambda form: ANCHORS.index(form.anchor))
    parts = {term.name: linearised.split(term.column(prices)) for term in (LONG_RUN, *optional)}
    parts |= {name: linearised.split(column) for name, column in sample.controls.items()}
    common = {name: name for name in parts}
    for form in forms:
        under = prices.under(form)
        parts |= {f"{each.name} {form.anchor}": linearised.split(each.column(under)) for each in _reference_terms(form)}
    sums, found = linearised.sums(parts.items(), linearised.split(response_of(pilot.glm))), []
    del parts
    for form in forms:
        own = {term.name: f"{term.name} {form.anchor}" for term in _reference_terms(form)}
        model = pilot.model(sums.select(common | own), [*ANCHOR_TERMS[form.anchor], *optional], {})
        model = replace(model, is_averaged=True)
        found.append((model.evidence, model.by_product[:, 0].mean(), bool(own) and _may_be_large(pilot, model)))

    evidence, long_run, may_be_large = map(np.array, zip(*found, strict=True))
    deviance = 2 * (evidence.max() - evidence)
    free = [len(ANCHOR_TERMS[form.anchor]) + (form != STATIC and options.memory is None) for form in forms]
    bic = deviance + np.log(len(sample.rows)) * np.array(free)
    # A supplied reference makes `average` and `lowest` fit alike, and its own path breaks the tie.
    bic += [1e-3 * _reference_error(sample.panel, form) for form in forms]
    chosen = forms[int(bic.argmin())]
    if chosen == STATIC and len(forms) > 1 and may_be_large[1]:
        chosen = forms[1]
    return chosen, _comparison(forms, long_run, deviance, bic - bic.min(), chosen)


def _reference_terms(form: Form) -> Sequence[Term]:
    return ANCHOR_TERMS[form.anchor][1:]


def _memory_search(pilot: EquationFit, prices: LoggedPrices) -> Callable[[Form], Form]:
    """To be quick, with the effects of time, of the curve and of the category held as the pilot found them."""
    sample, panel = pilot.sample, pilot.sample.panel
    linearised = replace(pilot.linearised, cells=pilot.cells.without_times())
    held = [term for term in pilot.terms if term.topic in ("curve", "category")]
    earlier = [term for term in pilot.terms if term.topic == "earlier" and pilot.chance(term) >= LIKELY]
    response = linearised.split(response_of(pilot.glm) - pilot.time_effect - pilot.effect(prices, held))
    others = {term.name: term.column(prices) for term in (LONG_RUN, *earlier)} | sample.controls
    parts = {name: linearised.split(column) for name, column in others.items()}
    priors = {term.name: Prior(term.scale) for term in earlier}

    def loss(anchor: Anchor, memory: float) -> float:
        form = Form(anchor, memory)
        if panel.has_supplied_reference:
            return _reference_error(panel, form)
        under = prices.under(form)
        own = {term.name: linearised.split(term.column(under)) for term in _reference_terms(form)}
        model = Mixed(linearised.sums((parts | own).items(), response), pilot.spreads, priors, linearised.excess)
        return _against_memory(memory, usual_form(panel).memory) - model.evidence

    def best(form: Form) -> Form:
        tolerance = 1e-4 if panel.has_supplied_reference else 0.02
        return form if form == STATIC else Form(form.anchor, _minimise(lambda at: loss(form.anchor, at), tolerance))

    return best


def _against_memory(memory: float, usual: float) -> float:
    """Minus the log of its prior, on the scale searched, which keeps thin data from ending at either extreme.

    Near 1 the long-run slope runs away. Near 0 the short run is over in a day, and the long run looks well known.
    """
    shorter = np.log1p(-memory) - np.log1p(-usual)
    return float(-shorter if shorter < 0 else (shorter / _SPREAD_OF_MEMORY) ** 2 / 2)


def step_in_memory(panel: Panel, form: Form) -> Prior:
    """The prior of a step from this memory, which the full model takes once the search has come near."""
    rate = 1 - form.memory
    return Prior(_SPREAD_OF_MEMORY * rate, mean=rate * np.log(rate / (1 - usual_form(panel).memory)))


def stepped(form: Form, step: float) -> Form:
    rate = (1 - form.memory) * np.exp(np.clip(-step / (1 - form.memory), -_LONGEST_STEP, _LONGEST_STEP))
    return replace(form, memory=float(np.clip(1 - rate, _MEMORY_GRID[0], _MEMORY_GRID[-1])))


def _comparison(forms: list[Form], long_run: Floats, deviance: Floats, bic: Floats, chosen: Form) -> pd.DataFrame:
    is_chosen = np.array([form == chosen for form in forms])
    return pd.DataFrame(
        {
            "anchor": [form.anchor for form in forms],
            "memory": [np.nan if form == STATIC else form.memory for form in forms],
            "long_run": long_run,
            "deviance": deviance,
            "bic": bic,
            "chosen": is_chosen,
            "plausible": is_chosen | (bic < _CLEAR_LEAD),
        }
    )


def _minimise(loss: Callable[[float], float], tolerance: float) -> float:
    """Over memory: a coarse grid in case of several dips, then Brent's method in log(1 - memory)."""
    at = cache(lambda log_rate: loss(1 - np.exp(log_rate)))
    grid = np.log1p(-np.array(_MEMORY_GRID))
    best = int(np.argmin([at(point) for point in grid]))
    bounds = grid[min(best + 1, len(grid) - 1)], grid[max(best - 1, 0)]
    found = minimize_scalar(at, bounds=bounds, method="bounded", options={"xatol": tolerance}).x
    return float(1 - np.exp(min(found, grid[best], key=at)))


def _reference_error(panel: Panel, form: Form) -> float:
    if not panel.has_supplied_reference:
        return 0.0
    built = panel.reference_prices(form.anchor, form.memory)
    return float(np.sqrt(np.nanmean(np.log(built / panel.supplied_reference) ** 2)))


def _may_be_large(pilot: EquationFit, model: Mixed) -> bool:
    """Whether the data is too thin to rule out a short-run effect that would change prices.

    Dropping the term then would pass a day's response off as the lasting one, with a narrow interval.
    """
    at, count = model.sums.names.index(SHORT_RUN.name), len(model.by_product)
    long_run, short_run = model.by_product.mean(axis=0)[[0, at]]
    std_error = np.sqrt(model.covariance_of_average(np.full(count, 1 / count))[at, at])
    lowest = short_run - stdtrit(pilot.sample.clusters.degrees_of_freedom, 0.95) * std_error  # one side is in question
    return bool(lowest < -max(1.25, 0.4 * abs(long_run + short_run)))
