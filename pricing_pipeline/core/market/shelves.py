"""Runs of periods without a sale that look like an empty shelf, in logs that do not give the stock.

A run is judged by the units that it seems to have missed. Lumpy sales miss many by chance, so a run must also be
long for its series, unless the shop's zeros clearly come in runs.
"""

import numpy as np

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_sum, ratio

_NEARBY = 14  # periods on each side that show what the run should have sold
_SUSPECT, _STRIKING = 6.0, 12.0  # units missed: chance does that once in 400 times, and once in 160,000
_STRIKING_RUNS_BY_CHANCE = 2e-4  # per row, allowing for sales that are noisier than Poisson's
_FALSE_ALARM_RATE = 0.005
_CLOSED = 0.9  # of a date's rows; if more sold nothing, the cause is the shop's and not a shelf's


def empty_run_lengths(series: Ints, period: Ints, units: Floats, could_sell: Bools) -> Ints:
    """Per row, in order of series and period: the length of the suspect run that it is in, or 0.

    Only rows that `could_sell` count.
    """
    lengths = np.zeros(len(units), np.intp)
    is_closed = ratio(group_sum(period, could_sell & (units == 0)), group_sum(period, could_sell)) > _CLOSED
    rows = np.flatnonzero(could_sell & ~(is_closed[period] & (series[0] != series[-1])))
    series, units = series[rows], units[rows]
    is_zero = units == 0
    continues = np.r_[False, is_zero[1:] & is_zero[:-1] & (series[1:] == series[:-1])][: len(rows)]
    if not continues.any():
        return lengths

    starts, ends = np.flatnonzero(is_zero & ~continues), np.flatnonzero(is_zero & ~np.r_[continues[1:], False]) + 1
    first, last, length = (
        series.searchsorted(series[starts]),
        series.searchsorted(series[starts], "right"),
        ends - starts,
    )
    total = np.r_[0, np.cumsum(units)]

    def mean(begin: Ints, end: Ints) -> Floats:
        return np.where(end > begin, ratio(total[end] - total[begin], (end - begin).astype(float)), np.nan)

    # The lower side, so that a launch or the end of a season is not taken for a gap in supply.
    before, after = mean(np.maximum(starts - _NEARBY, first), starts), mean(ends, np.minimum(ends + _NEARBY, last))
    missed = np.minimum(before, np.where(np.isnan(after), before, after)) * length
    is_striking = (missed >= _STRIKING) & (length > 1)
    if is_striking.sum() >= 3 + _STRIKING_RUNS_BY_CHANCE * len(rows) and _zeros_persist(series, units, continues):
        is_empty = missed >= _SUSPECT
    else:
        chance = (group_sum(series, is_zero)[series[starts]] - length + 0.5) / (last - first - length + 1)
        is_empty = is_striking & (length * np.log(chance) < np.log(_FALSE_ALARM_RATE / len(rows)))
    lengths[rows[is_zero]] = np.repeat(length * is_empty, length)
    return lengths


def _zeros_persist(series: Ints, units: Floats, continues: Bools) -> bool:
    """In good sellers' months, whether one zero follows another far more often than chance has it."""
    month = group_codes(series, (np.arange(len(series)) - series.searchsorted(series)) // (2 * _NEARBY))
    rows = np.bincount(month).astype(float)
    zeros, sells_well = group_sum(month, units == 0), group_sum(month, units) >= 3 * rows
    by_chance = float((zeros * (zeros - 1) / rows) @ sells_well)
    return bool(group_sum(month, continues) @ sells_well >= 2 * by_chance + 3 * np.sqrt(by_chance))
