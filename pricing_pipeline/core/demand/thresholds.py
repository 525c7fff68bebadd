"""Where each product's own threshold lies, in a shop whose curve has steps.

A rival's price is not the same multiple of list for every product. Shrinking each product's steps toward the shop's
would smear one sharp drop over several rungs. So a product is taken to have one drop, of the shop's usual size, at
one of the steps or at none, and each place is weighed by the product's own sales and by how common it is.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.demand.mixed import Mixed

_SIZES = -np.geomspace(0.12, 1.2, 11)  # of the drop, in the score
_LEAST_EVIDENCE = 4.0  # of log-likelihood, that products' thresholds differ
_STEPS = 12
_SEEN = 0.2  # by how much products' chances of a step must differ for it to count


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
