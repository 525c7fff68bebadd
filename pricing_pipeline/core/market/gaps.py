"""Periods that a series has no row for."""

import numpy as np

from pricing_pipeline.core.arrays import Floats, group_sum, ratio
from pricing_pipeline.core.market.panel import Panel

ZEROS_ABSENT = (
    "Periods without a sale are absent, so the fit never sees a price at which nothing sold, and understates the "
    'response to price. If every period without a row sold nothing, set roll_up = "orders" under [input], which fills '
    "them in. Their prices must be known too, so keep the draws in assignments/."
)
_BEARABLE_BIAS = 0.05
_STRAY_ZEROS = 0.25  # of those that seem to be missing


def share_absent(panel: Panel) -> Floats:
    """Per series: of the logged dates between its first row and its last."""
    rank = np.cumsum(np.r_[0, np.diff(panel.period) > 0])
    return 1 - np.bincount(panel.series) / (rank[panel.last_row] - rank[panel.first_row] + 1)


def lacks_zeros(panel: Panel) -> bool:
    """Whether periods that sold nothing are left out, often enough to flatten the slope.

    With Poisson sales and a chance p of none, leaving those out flattens it by -p log(p) / (1 - p).
    A series that seldom sells just one would seldom sell none, so its gaps have another cause.
    """
    rows = np.bincount(panel.series)
    zeros, ones = (group_sum(panel.series, each) / rows for each in (panel.units == 0, panel.units <= 1))
    chance = np.minimum(share_absent(panel), ones - zeros)
    chance *= zeros < _STRAY_ZEROS * chance  # a refund can leave one
    if panel.randomised.any() and (zeros.any() and (amid := panel.amid_draws & ~panel.overridden).any()):
        # Zeros that were filled in without their draw are left out of the experiment all the same.
        unsold, sold = (group_sum(panel.series, amid & each) for each in (panel.units == 0, panel.units > 0))
        chance += ratio(unsold, unsold + group_sum(panel.series, panel.randomised)) * (sold == 0)
    chance = np.clip(chance, 1e-12, 0.99)
    bias = -chance * np.log(chance) / (1 - chance)
    return bool(np.average(bias, weights=group_sum(panel.series, panel.units)) > _BEARABLE_BIAS)
