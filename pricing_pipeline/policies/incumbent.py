"""Business as usual, as the logs show it."""

import numpy as np

from pricing_pipeline.arrays import Ints
from pricing_pipeline.market.panel import Panel
from pricing_pipeline.policies.preset import Schedule

_YEAR_DAYS = 364


def replay_history(panel: Panel, series: Ints, periods: int) -> Schedule:
    """Each series repeats its last year of history, or stays at list if it has none."""
    history = np.flatnonzero(~panel.randomised)
    history = history[np.argsort(panel.series[history], kind="stable")]
    logged = np.bincount(panel.series[history], minlength=panel.n_series)
    end, length = np.cumsum(logged)[series], np.minimum(logged, panel.calendar.periods_in(_YEAR_DAYS))[series]
    position = end - length + np.arange(periods)[:, None] % np.maximum(length, 1)
    return Schedule("rule", np.append(panel.multiplier[history], 1.0)[np.where(length > 0, position, -1)])
