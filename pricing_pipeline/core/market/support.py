"""Which prices a randomised row could have drawn."""

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_count
from pricing_pipeline.core.market.ladder import charges, shelf_price, within_limits
from pricing_pipeline.core.market.panel import Panel

_PAUSE_DAYS = 7  # with no randomised row, after which another experiment begins


def could_draw(panel: Panel, rows: Ints, multipliers: Floats) -> Bools:
    """For (rungs, rows) multipliers: by the recorded probabilities, where there are some.

    Otherwise a price that any product drew in the same experiment was open to every product,
    within its limits. The others merely happened not to draw it.
    """
    list_price, series = panel.list_price[rows], panel.series[rows]
    limits = (panel.catalogue[name].to_numpy(float)[series] for name in ("min_price", "max_price"))
    inferred = _drawn_in_experiment(panel, rows, multipliers) & within_limits(
        shelf_price(list_price, multipliers), *limits
    )
    recorded = panel.recorded.chance_of(rows, multipliers, list_price)
    return np.where(np.isnan(recorded), inferred, recorded > 0) | charges(
        panel.multiplier[rows], multipliers, list_price
    )


def _drawn_in_experiment(panel: Panel, rows: Ints, multipliers: Floats) -> Bools:
    resumes = np.diff(panel.period[rows]) - 1 >= panel.calendar.periods_in(_PAUSE_DAYS)
    experiment = np.r_[0, np.cumsum(resumes)]
    codes, wanted = pd.factorize(multipliers.ravel().round(3))
    seen = pd.DataFrame(
        {"experiment": experiment, "multiplier": panel.multiplier[rows].round(4), "list_price": panel.list_price[rows]}
    )
    # The dearest product's price is the least blurred by rounding.
    seen = seen.groupby(["experiment", "multiplier"], as_index=False).max()
    drawn = np.zeros((len(wanted), group_count(experiment)), bool)
    for number, prices in seen.groupby("experiment"):
        drawn[:, number] = charges(
            prices["multiplier"].to_numpy(), wanted[:, None], prices["list_price"].to_numpy()
        ).any(axis=1)
    return drawn[codes.reshape(multipliers.shape), experiment]
