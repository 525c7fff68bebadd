"""An anchor and a memory: what it takes to turn prices into the terms of the demand equation."""

from dataclasses import dataclass

import numpy as np

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.demand.glm import EXACT, Glm, fit_glm
from pricing_pipeline.core.demand.sample import Sample
from pricing_pipeline.core.market.equation import Anchor, price_effect, reference_terms
from pricing_pipeline.core.market.panel import Panel

_USUAL_DAILY_MEMORY = 0.9
_STEP = 1e-5


@dataclass(frozen=True)
class Form:
    anchor: Anchor
    memory: float

    def references(self, panel: Panel, prices: Floats | None = None) -> Floats:
        """As logged, or had these prices been charged."""
        built = panel.reference_prices(self.anchor, self.memory, prices)
        if not panel.has_supplied_reference:
            return built
        moved = 1.0 if prices is None else built / panel.reference_prices(self.anchor, self.memory)
        return np.where(np.isnan(panel.supplied_reference), built, panel.supplied_reference * moved)

    def price_terms(self, sample: Sample) -> dict[str, Floats]:
        if self.anchor == "none":
            return {"long_run": sample.log_multiplier}
        if self not in sample.last_terms:
            sample.last_terms.clear()
            sample.last_terms[self] = reference_terms(
                self.anchor, sample.price, self.references(sample.panel)[sample.rows]
            )
        return {"long_run": sample.log_multiplier, **sample.last_terms[self]}

    def terms(self, sample: Sample) -> dict[str, Floats]:
        return {**self.price_terms(sample), **sample.controls}

    def fit(self, sample: Sample, tolerance: float = EXACT) -> Glm:
        return fit_glm(sample.outcome, self.terms(sample), sample.effects, tolerance=tolerance)

    def is_identified(self, sample: Sample) -> bool:
        terms = self.price_terms(sample)
        return sample.independent(terms) == list(terms)

    def nudged(self) -> "Form":
        """For derivatives in memory, with `per_nudge`."""
        return Form(self.anchor, self.memory + _STEP)

    def memory_effect(self, sample: Sample, slopes: dict[str, float]) -> Floats:
        """The derivative of each row's score with respect to memory."""
        here, moved = self.price_terms(sample), self.nudged().price_terms(sample)
        return per_nudge(price_effect(slopes, moved) - price_effect(slopes, here))


STATIC = Form("none", 0.0)


def per_nudge(change: Floats) -> Floats:
    return change / _STEP


def usual_form(panel: Panel, memory: float | None = None) -> Form:
    """A stand-in for work that comes before the choice."""
    return Form("average", _USUAL_DAILY_MEMORY**panel.calendar.period_days if memory is None else memory)
