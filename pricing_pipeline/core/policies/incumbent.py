"""Business as usual, as the logs show it."""

import numpy as np

from pricing_pipeline.core.arrays import Ints
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.policies.preset import Schedule

_YEAR_DAYS = 364


def replay_history(panel: Panel, series: Ints, first_period: int, periods: int) -> Schedule:
    """Each series repeats the last whole weeks of its history, up to a year. With none it stays at list."""
    history = np.flatnonzero(~panel.randomised & ~panel.amid_draws & ~np.isnan(panel.regular_price))
    if not len(history):
        return Schedule("rule", np.ones((1, len(series))))
    history = history[np.argsort(panel.series[history], kind="stable")]
    owner, period, week = panel.series[history], panel.period[history], panel.calendar.periods_in(7)
    begin, end = owner.searchsorted(series), owner.searchsorted(series, "right")
    first, last = period[np.minimum(begin, len(history) - 1)], period[end - 1]
    # A gap at either end must not put a series out of step with sitewide sales.
    first = np.where(first - period.min() < week, period.min(), first)
    last = np.where(period.max() - last < week, period.max(), last)
    length = np.clip((last - first + 2 - (week == 1)) // week * week, week, panel.calendar.periods_in(_YEAR_DAYS))
    replayed = last - (last - first_period - np.arange(periods)[:, None]) % length
    row = (owner * panel.n_periods + period).searchsorted(series * panel.n_periods + replayed, "right") - 1
    row = history[np.clip(row, begin, end - 1)]
    return Schedule("rule", np.where(end > begin, panel.price[row] / panel.regular_price[row], 1.0))
