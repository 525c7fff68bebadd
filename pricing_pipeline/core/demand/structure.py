"""Choose the anchor and the memory from the data.

Memory is found by profile likelihood, and anchors are compared by BIC. The likelihood is the
working model's, which allows for overdispersion, weekly shocks and slopes that vary by product,
so that none of those buys extra terms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from pricing_pipeline.core.arrays import Floats, t_quantile
from pricing_pipeline.core.demand.form import STATIC, Form, usual_form
from pricing_pipeline.core.demand.glm import ROUGH
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.sample import Sample
from pricing_pipeline.core.demand.shrinkage import NO_SPREAD, Slopes
from pricing_pipeline.core.demand.working import Working, linearise
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.equation import ANCHOR_TERMS, Anchor
from pricing_pipeline.core.market.panel import Panel

_MEMORY_GRID = (0.1, 0.55, 0.8, 0.91, 0.96, 0.985)
_CLEAR_LEAD = 6.0  # of BIC: odds of 20 to 1


@dataclass(frozen=True)
class _Trials:
    """Forms tried in one working model."""

    working: Working
    pooled: bool

    def slopes(self, form: Form, spreads: Floats | None = None) -> Slopes:
        """With the best spreads, unless they are given."""
        _, *others = form.price_terms(self.working.sample).values()
        white = np.array([self._log_price, *map(self.working.whiten, others)])
        slopes = Slopes.of(self.working, white, NO_SPREAD if spreads is None else spreads)
        return slopes if self.pooled or spreads is not None else slopes.with_best_spreads()

    def best_form(self, anchor: Anchor, memory: float | None, spreads: Floats) -> Form:
        panel = self.working.sample.panel
        if anchor == "none":
            return STATIC
        if memory is None and panel.has_supplied_reference:
            memory = _minimise(lambda tried: _reference_error(panel, Form(anchor, tried)), 1e-4)
        elif memory is None:
            # Near 1 the likelihood is flat and the long-run slope runs away. A uniform prior on memory,
            # which is log(1 - memory) on the scale searched, keeps chance from ending there.
            memory = _minimise(
                lambda tried: -self.slopes(Form(anchor, tried), spreads).evidence - np.log1p(-tried), 0.02
            )
        return Form(anchor, memory)

    @cached_property
    def _log_price(self) -> Floats:
        return self.working.whiten(STATIC.price_terms(self.working.sample)["long_run"])


def choose_form(sample: Sample, options: ModelOptions, pooled: bool) -> tuple[Form, pd.DataFrame]:
    """The form to use, and the comparison of anchors behind it."""
    usual = usual_form(sample.panel, options.memory)
    wanted = [options.anchor] if options.anchor else list(ANCHOR_TERMS)
    anchors = [each for each in wanted if each == "none" or Form(each, usual.memory).is_identified(sample)]
    if not anchors:
        raise NotIdentifiedError(
            f"These prices cannot separate the terms of the '{options.anchor}' anchor. "
            "Leave anchor unset, so that the data decides."
        )
    if options.anchor == "none" or (options.anchor and options.memory is not None):
        form = STATIC if options.anchor == "none" else Form(options.anchor, usual.memory)
        return form, _comparison([form], [np.nan], np.zeros(1), np.zeros(1), form)

    pilot = STATIC if anchors == ["none"] else Form("average" if "average" in anchors else anchors[-1], usual.memory)
    trials = _Trials(linearise(sample, pilot.fit(sample, ROUGH), pilot.price_terms(sample)), pooled)
    at_pilot = trials.slopes(pilot)
    forms = [trials.best_form(anchor, options.memory, at_pilot.spreads) for anchor in anchors]
    fits = ((each.evidence, each.by_product[:, 0].mean()) for each in map(trials.slopes, forms))
    evidence, long_run = zip(*fits, strict=True)

    # Where prices were not drawn, they can follow shocks that the working model lacks, such as a store's lasting ones.
    excess = 1.0 if sample.is_randomised else at_pilot.design_effect()
    deviance = 2 * (max(evidence) - np.array(evidence)) / excess
    free = [len(ANCHOR_TERMS[form.anchor]) + (form != STATIC and options.memory is None) for form in forms]
    bic = deviance + np.log(len(sample.rows)) * np.array(free)
    # A supplied reference makes `average` and `lowest` fit alike, and its own path breaks the tie.
    bic += [1e-3 * _reference_error(sample.panel, form) for form in forms]
    chosen = forms[int(bic.argmin())]
    if chosen == STATIC and pilot != STATIC and _may_hide_reference_effect(at_pilot):
        chosen = forms[anchors.index(pilot.anchor)]
    return chosen, _comparison(forms, list(long_run), deviance, bic - bic.min(), chosen)


def _comparison(forms: list[Form], long_run: list[float], deviance: Floats, bic: Floats, chosen: Form) -> pd.DataFrame:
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


def _may_hide_reference_effect(slopes: Slopes) -> bool:
    """Whether the data is too thin to rule out a short-run effect that would change prices.

    Dropping the term then would pass a day's response off as the lasting one, with a narrow interval.
    """
    long_run, short_run = slopes.by_product.mean(axis=0)[:2]
    quantile = t_quantile(slopes.working.sample.clusters.degrees_of_freedom)
    lowest = short_run - quantile * np.sqrt(slopes.covariance_of_average()[1, 1])
    return bool(lowest < -max(1.25, 0.4 * abs(long_run + short_run)))
