"""Runs of periods without a sale that look like an empty shelf, in logs that do not give the stock."""

import numpy as np

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_sum, ratio

_NEARBY = 14  # periods on each side that show what the run should have sold
_FEWEST_MISSED = 6.0  # units: chance sells none of that many once in 400 times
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
    if not continues.any() or not _zeros_persist(series, units, continues):
        return lengths

    starts, ends = np.flatnonzero(is_zero & ~continues), np.flatnonzero(is_zero & ~np.r_[continues[1:], False]) + 1
    first, last = series.searchsorted(series[starts]), series.searchsorted(series[starts], "right")
    total = np.r_[0, np.cumsum(units)]

    def mean(begin: Ints, end: Ints) -> Floats:
        return np.where(end > begin, ratio(total[end] - total[begin], (end - begin).astype(float)), np.nan)

    # The lower side, so that a launch or the end of a season is not taken for a gap in supply.
    before, after = mean(np.maximum(starts - _NEARBY, first), starts), mean(ends, np.minimum(ends + _NEARBY, last))
    is_empty = np.minimum(before, np.where(np.isnan(after), before, after)) * (ends - starts) >= _FEWEST_MISSED
    lengths[rows[is_zero]] = np.repeat((ends - starts) * is_empty, ends - starts)
    return lengths


def _zeros_persist(series: Ints, units: Floats, continues: Bools) -> bool:
    """Among good sellers, whether one zero follows another far more often than chance has it. Lumpy sales do not."""
    rows = np.bincount(series).astype(float)
    zeros, sells_well = group_sum(series, units == 0), ratio(group_sum(series, units), rows) >= 2
    by_chance = float(ratio(zeros * (zeros - 1), rows) @ sells_well)
    return bool(group_sum(series, continues) @ sells_well >= 1.5 * by_chance + 3 * np.sqrt(by_chance) + 1)
