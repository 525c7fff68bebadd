"""Choose the form of the model from the data: date effects, anchor and memory.

Memory is found by profile likelihood. Anchors are compared by BIC, with the deviance divided by
the dispersion so that noisy sales do not buy extra terms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from pricing_pipeline.arrays import Bools, Floats
from pricing_pipeline.demand.covariance import t_quantile
from pricing_pipeline.demand.glm import EXACT, ROUGH, Glm, fit_glm, stack
from pricing_pipeline.demand.options import ModelOptions
from pricing_pipeline.demand.outcome import Outcome
from pricing_pipeline.demand.sample import Sample, build_sample
from pricing_pipeline.errors import NotIdentifiedError, some_of
from pricing_pipeline.market.equation import ANCHOR_TERMS, Anchor, price_terms
from pricing_pipeline.market.panel import Panel

_MEMORY_GRID = (0.1, 0.55, 0.8, 0.91, 0.96, 0.985)
_USUAL_DAILY_MEMORY = 0.9
_COST_OF_A_DATE = 3.0  # in dispersion-adjusted deviance: chance gains 1, and all but never 3
_CLEAR_LEAD = 6.0  # of BIC: odds of 20 to 1


@dataclass(frozen=True)
class Form:
    anchor: Anchor
    memory: float

    def references(self, panel: Panel) -> Floats:
        built = panel.reference_prices(self.anchor, self.memory)
        return np.where(np.isnan(panel.supplied_reference), built, panel.supplied_reference)

    def price_terms(self, sample: Sample) -> dict[str, Floats]:
        panel, rows = sample.panel, sample.rows
        return price_terms(self.anchor, panel.price[rows], panel.list_price[rows], self.references(panel)[rows])

    def terms(self, sample: Sample) -> dict[str, Floats]:
        return {**self.price_terms(sample), **sample.controls}

    def fit(self, sample: Sample, start: Glm | None = None, tolerance: float = EXACT) -> Glm:
        return fit_glm(sample.outcome, self.terms(sample), sample.effects, start=start, tolerance=tolerance)

    def is_identified(self, sample: Sample) -> bool:
        terms = self.price_terms(sample)
        return set(terms) <= set(sample.independent({**sample.controls, **terms}))

    def memory_effect(self, sample: Sample, slopes: dict[str, float]) -> Floats:
        """The derivative of each row's score with respect to memory."""
        step = 1e-5
        here, moved = self.price_terms(sample), Form(self.anchor, self.memory + step).price_terms(sample)
        return sum((slopes[name] * (moved[name] - here[name]) / step for name in here), np.zeros(1))


STATIC = Form("none", 0.0)


def usual_form(panel: Panel, memory: float | None = None) -> Form:
    """A stand-in for work that comes before the choice."""
    return Form("average", _USUAL_DAILY_MEMORY**panel.calendar.period_days if memory is None else memory)


def choose_sample(panel: Panel, sales: Outcome, wanted: Bools, options: ModelOptions) -> Sample:
    """The wanted rows, with date effects where they fit better and leave the price effect in sight."""
    plain = build_sample(panel, sales, wanted)
    _require_price_variation(plain)
    if options.time_effects is False:
        return plain
    try:
        dated = build_sample(panel, sales, wanted, time_effects=True)
        _require_price_variation(dated)
        return dated if options.time_effects or _dates_help(plain, dated, options) else plain
    except NotIdentifiedError:
        if options.time_effects:
            raise
        return plain


def share_left_by_dates(plain: Sample, dated: Sample) -> float:
    """How much of the variation in a series' price is not common to the whole shop."""

    def variation(sample: Sample) -> float:
        log_price = stack(STATIC.price_terms(sample), len(sample.rows))
        return float(np.sum(sample.effects.partial_out(log_price, np.ones(len(sample.rows))) ** 2))

    return variation(dated) / variation(plain)


def choose_form(sample: Sample, options: ModelOptions) -> tuple[Form, pd.DataFrame]:
    """The form to use, and the comparison of anchors behind it."""
    static = STATIC.fit(sample, tolerance=ROUGH)
    usual = usual_form(sample.panel, options.memory)
    fits: dict[Form, Glm] = {}
    for anchor in [options.anchor] if options.anchor else ANCHOR_TERMS:
        if anchor == "none":
            fits[STATIC] = static
        elif Form(anchor, usual.memory).is_identified(sample):
            try:
                form = _with_best_memory(sample, anchor, options.memory, static)
                fits[form] = form.fit(sample, static, ROUGH)
            except NotIdentifiedError:
                continue
    if not fits:
        raise NotIdentifiedError(
            f"These prices cannot separate the terms of the '{options.anchor}' anchor. "
            "Leave anchor unset, so that the data decides."
        )

    best = min(fits.values(), key=lambda glm: glm.misfit)
    table = pd.DataFrame(
        {
            "anchor": [form.anchor for form in fits],
            "memory": [np.nan if form is STATIC else form.memory for form in fits],
            "long_run": [glm.coefficients["long_run"] for glm in fits.values()],
            "deviance": [(glm.misfit - best.misfit) / sample.dispersion(best) for glm in fits.values()],
        }
    )
    free = [len(ANCHOR_TERMS[form.anchor]) + (form is not STATIC and options.memory is None) for form in fits]
    bic = table["deviance"] + np.log(len(sample.rows)) * np.array(free)
    # A supplied reference makes `average` and `lowest` fit alike, and its own path breaks the tie.
    bic += [1e-3 * _reference_error(sample.panel, form) for form in fits]
    chosen = list(fits)[int(bic.argmin())]
    fallback = next((form for form in fits if form.anchor == "average"), None)
    if chosen is STATIC and fallback and _may_hide_reference_effect(sample, usual, static):
        chosen = fallback
    table["bic"] = bic - bic.min()
    table["chosen"] = table["anchor"] == chosen.anchor
    table["plausible"] = table["chosen"] | (table["bic"] < _CLEAR_LEAD)
    return chosen, table


def has_supplied_reference(panel: Panel) -> bool:
    return not np.isnan(panel.supplied_reference).all()


def _require_price_variation(sample: Sample) -> None:
    if STATIC.is_identified(sample):
        return
    if sample.independent(STATIC.price_terms(sample)):
        raise NotIdentifiedError(
            f"Prices move only together with {some_of(sample.controls)}, so the two effects cannot be told "
            "apart. Randomise prices, product by product."
        )
    if sample.effects.dates is not None:
        raise NotIdentifiedError(
            "Prices change only sitewide, so date effects absorb them. Randomise prices product by "
            "product, or set time_effects = false."
        )
    raise NotIdentifiedError(
        "There is no variation in price: no product's price moves against its list price. "
        "Randomise prices for some weeks."
    )


def _dates_help(plain: Sample, dated: Sample, options: ModelOptions) -> bool:
    if share_left_by_dates(plain, dated) < 0.1:
        return False
    usual = usual_form(plain.panel, options.memory)
    form = usual if options.anchor != "none" and usual.is_identified(dated) else STATIC
    without, with_dates = form.fit(plain, tolerance=ROUGH), form.fit(dated, tolerance=ROUGH)
    # Deviances, because date effects drop the dates on which nothing sold, which they fit exactly.
    gain = _deviance(plain, without) - _deviance(dated, with_dates)
    added = with_dates.parameters - without.parameters
    return gain / max(1.0, with_dates.dispersion()) > _COST_OF_A_DATE * max(added, 1)


def _deviance(sample: Sample, glm: Glm) -> float:
    return float(sample.outcome.deviance(sample.outcome.units - glm.residual).sum())


def _with_best_memory(sample: Sample, anchor: Anchor, given: float | None, static: Glm) -> Form:
    if given is not None:
        return Form(anchor, given)
    if has_supplied_reference(sample.panel):
        return Form(anchor, _minimise(lambda memory: _reference_error(sample.panel, Form(anchor, memory)), 1e-4))
    return Form(anchor, _minimise(lambda memory: Form(anchor, memory).fit(sample, static, ROUGH).misfit, 0.02))


def _minimise(loss: Callable[[float], float], tolerance: float) -> float:
    """Over memory: a coarse grid in case of several dips, then Brent's method in log(1 - memory)."""
    at = cache(lambda log_rate: loss(1 - np.exp(log_rate)))
    grid = np.log1p(-np.array(_MEMORY_GRID))
    best = int(np.argmin([at(point) for point in grid]))
    bounds = grid[min(best + 1, len(grid) - 1)], grid[max(best - 1, 0)]
    found = minimize_scalar(at, bounds=bounds, method="bounded", options={"xatol": tolerance}).x
    return float(1 - np.exp(min(found, grid[best], key=at)))


def _reference_error(panel: Panel, form: Form) -> float:
    if not has_supplied_reference(panel):
        return 0.0
    built = panel.reference_prices(form.anchor, form.memory)
    return float(np.sqrt(np.nanmean(np.log(built / panel.supplied_reference) ** 2)))


def _may_hide_reference_effect(sample: Sample, usual: Form, static: Glm) -> bool:
    """Whether the data is too thin to rule out a short-run effect that would change prices.

    Dropping the term then would pass a day's response off as the lasting one, with a narrow interval.
    """
    glm = usual.fit(sample, static, ROUGH)
    std_error = np.sqrt(sample.covariance(glm, usual.terms(sample))[1, 1])
    lowest = glm.coefficients["short_run"] - t_quantile(sample.clusters.degrees_of_freedom) * std_error
    return bool(lowest < -max(1.25, 0.4 * abs(static.coefficients["long_run"])))
