"""Periods that a series has no row for."""

import numpy as np

from pricing_pipeline.core.arrays import Floats, group_sum
from pricing_pipeline.core.market.panel import Panel

ZEROS_ABSENT = (
    "Periods without a sale are absent, so the fit never sees a price at which nothing sold, and understates the "
    "response to price. Add a line for each such period, with 0 units and the price on display."
)
_BEARABLE_BIAS = 0.05


def share_absent(panel: Panel) -> Floats:
    """Per series: of the logged dates between its first row and its last."""
    rank = np.cumsum(np.r_[0, np.diff(panel.period) > 0])
    return 1 - np.bincount(panel.series) / (rank[panel.last_row] - rank[panel.first_row] + 1)


def lacks_zeros(panel: Panel) -> bool:
    """Whether periods that sold nothing are left out, often enough to flatten the slope.

    With Poisson sales and a chance p of none, leaving those out flattens it by -p log(p) / (1 - p).
    A series that seldom sells just one would seldom sell none, so its gaps have another cause.
    """
    if panel.units.min() == 0:
        return False
    ones = group_sum(panel.series, panel.units <= 1) / np.bincount(panel.series)
    chance = np.clip(np.minimum(share_absent(panel), ones), 1e-12, 0.99)
    bias = -chance * np.log(chance) / (1 - chance)
    return bool(np.average(bias, weights=group_sum(panel.series, panel.units)) > _BEARABLE_BIAS)
