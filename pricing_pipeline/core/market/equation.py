"""The demand equation and the reference update.

visits = traffic * exp(sum of slope * column, over the terms on visits)
score  = level + sum of slope * column, over the other terms
demand = visits * logistic(score)      binomial
       = visits * exp(score)           poisson

next reference = memory * reference + (1 - memory) * price, or with `lowest` the price if lower

The terms are in terms.py.
"""

from typing import Literal, get_args

import numpy as np
from scipy.special import expit

from pricing_pipeline.core.arrays import Floats

Anchor = Literal["none", "average", "loss_averse", "lowest"]
Family = Literal["binomial", "poisson"]
ANCHORS: tuple[Anchor, ...] = get_args(Anchor)

_LARGEST_SCORE = 60.0  # far beyond any shop, but a draw from a fit to a few rows can overflow


def next_reference(anchor: Anchor, memory: Floats | float, reference: Floats, price: Floats) -> Floats:
    """The reference one period on. For k periods at one price, pass `memory ** k`."""
    average = price + memory * (reference - price)
    return np.minimum(average, price) if anchor == "lowest" else average


def rate(family: Family, score: Floats) -> Floats:
    """Expected units per unit of exposure."""
    return expit(score) if family == "binomial" else np.exp(np.minimum(score, _LARGEST_SCORE))


def net_price(price: Floats, tax_rate: Floats) -> Floats:
    return price / (1 + tax_rate)
