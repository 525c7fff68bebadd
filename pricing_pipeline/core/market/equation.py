"""The demand equation and the reference update.

gap   = log(price / reference)
score = level + long_run * log(price / list_price) + short_run * gap + loss_extra * max(gap, 0)
units = exposure * logistic(score)      binomial
      = exposure * exp(score)           poisson

next reference = memory * reference + (1 - memory) * price, or with `lowest` the price if lower
"""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from scipy.special import expit

from pricing_pipeline.core.arrays import Floats

Anchor = Literal["none", "average", "loss_averse", "lowest"]
Family = Literal["binomial", "poisson"]

PRICE_TERMS = ("long_run", "short_run", "loss_extra")
ANCHOR_TERMS: dict[Anchor, tuple[str, ...]] = {
    "none": PRICE_TERMS[:1],
    "average": PRICE_TERMS[:2],
    "loss_averse": PRICE_TERMS,
    "lowest": PRICE_TERMS[:2],
}


def next_reference(anchor: Anchor, memory: Floats | float, reference: Floats, price: Floats) -> Floats:
    """The reference one period on. For k periods at one price, pass `memory ** k`."""
    average = price + memory * (reference - price)
    return np.minimum(average, price) if anchor == "lowest" else average


def price_terms(anchor: Anchor, price: Floats, list_price: Floats, reference: Floats) -> dict[str, Floats]:
    """What each of the anchor's slopes multiplies."""
    return {"long_run": np.log(price / list_price), **reference_terms(anchor, price, reference)}


def reference_terms(anchor: Anchor, price: Floats, reference: Floats) -> dict[str, Floats]:
    """The price terms after the first."""
    if anchor == "none":
        return {}
    gap = np.log(price / reference)
    return {"short_run": gap, "loss_extra": np.maximum(gap, 0.0)} if anchor == "loss_averse" else {"short_run": gap}


def price_effect(slopes: Mapping[str, Floats | float], terms: dict[str, Floats]) -> Floats:
    first, *others = terms
    return sum((slopes[name] * terms[name] for name in others), slopes[first] * terms[first])


def rate(family: Family, score: Floats) -> Floats:
    """Expected units per unit of exposure."""
    return expit(score) if family == "binomial" else np.exp(score)
