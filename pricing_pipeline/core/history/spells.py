"""Find the temporary cuts from each series' regular price, and join them into promotions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.ndimage import percentile_filter

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_count, group_sum, ratio
from pricing_pipeline.core.history.grid import Grid, carried, latest, sum_rows

LEAST_CUT, LONGEST_DAYS = 0.045, 42  # a cut of 5% counts, however it is rounded
_REGULAR_WEEKS, _REGULAR_PERCENTILE = 13, 80
_SAME_PRICE = 0.02
_LEAST_SHARE_AT_REGULAR = 0.25
_MOST_SHARE_OF_LONE_CUTS = 0.05
_RARELY, _SALES_TO_SHOW_A_CUT = 1 / 3, 3  # of its periods; periods with a sale
_SITEWIDE = 0.6  # of the series on sale


@dataclass(frozen=True)
class Spells:
    """Each table is series by periods."""

    grid: Grid
    regular: Floats  # the price, or in a promotion the one that it was cut from
    event: Ints  # numbers the promotions in order of their start; -1 outside them
    depth: Floats  # of the cut, in logs
    is_unsettled: Bools  # drawn prices, the weeks after them, and a cut that the logs end in
    is_sitewide: Bools  # by promotion
    are_averages: bool  # whether the shop's prices are too much those of single orders to show a cut

    @classmethod
    def of(cls, grid: Grid) -> Self:
        price = carried(np.where(grid.is_drawn, np.nan, grid.price))
        price = np.where(np.isnan(price), grid.price, price)
        before, after = (_high_price(price, grid.week, side) for side in (1, -1))
        regular = np.minimum(before, after)
        at_regular = _count(grid.is_logged & (np.abs(price / regular - 1) <= _SAME_PRICE))
        has_regular = at_regular >= _LEAST_SHARE_AT_REGULAR * _count(grid.is_logged)
        is_cut = (price < regular * (1 - LEAST_CUT)) & grid.is_logged & ~grid.is_drawn & has_regular[:, None]
        # A percentile overstates a price that wobbles, so the price just before the cut is taken if it is near.
        last = carried(np.where(is_cut, np.nan, price))
        regular = np.where((np.abs(last / regular - 1) < LEAST_CUT) & (last > price), last, regular)
        depth = _through_gaps(grid, np.log(regular / price) * is_cut)
        event, is_sitewide, are_averages = _events(grid, depth > 0)

        periods, drawn = np.arange(grid.n_periods), latest(grid.is_drawn)
        is_recent = periods >= grid.n_periods - grid.calendar.periods_in(LONGEST_DAYS)
        is_open = (price < before * (1 - LEAST_CUT)) & is_recent
        is_unsettled = (drawn >= 0) & (periods - drawn <= 2 * grid.week)
        is_unsettled |= np.logical_and.accumulate(is_open[:, ::-1], axis=1)[:, ::-1]
        regular = np.where(event >= 0, regular, grid.price)
        return cls(grid, regular, event, depth * (event >= 0), is_unsettled & (event < 0), is_sitewide, are_averages)

    @property
    def count(self) -> int:
        return len(self.is_sitewide)

    @cached_property
    def is_promoted(self) -> Bools:
        return self.event >= 0

    @cached_property
    def is_sale(self) -> Bools:
        """By period: whether a sitewide sale is on."""
        cells = np.append(self.is_sitewide, False)[self.event].sum(axis=0)
        return 2 * cells > self.grid.is_known.sum(axis=0)

    @cached_property
    def is_free(self) -> Bools:
        """Whether a cell shows sales at the regular price."""
        return self.grid.is_known & ~self.is_promoted & ~self.is_unsettled

    @cached_property
    def weight(self) -> Floats:
        """Each series' mean units in those."""
        return ratio((self.grid.units * self.is_free).sum(axis=1), _count(self.is_free)).astype(np.float32)

    @cached_property
    def pressure(self) -> Floats:
        """Groups by periods: the mean depth, by weight."""
        weight = self.weight[:, None] * (self.grid.is_known | self.is_promoted)
        return ratio(sum_rows(self.group, weight * self.depth), sum_rows(self.group, weight)).astype(np.float32)

    @cached_property
    def week(self) -> Ints:
        """Of each period. Weeks turn on the day on which most promotions start or end."""
        week, periods = self.grid.week, np.arange(self.grid.n_periods)
        turns = group_sum(periods[1:] % week, _count(np.diff(self.is_promoted).T), week)
        return (periods + -turns.argmax() % week) // week

    @cached_property
    def group(self) -> Ints:
        """Of each series: its category in its store."""
        return group_codes(self.grid.category, self.grid.store)

    @cached_property
    def groups(self) -> int:
        return group_count(self.group)


def _count(flags: Bools) -> Floats:
    return flags.sum(axis=1, dtype=float)


def _high_price(price: Floats, week: int, side: int) -> Floats:
    """A high percentile of the weeks up to each period, or with side -1 from it on."""
    span = _REGULAR_WEEKS * week
    padded = np.pad(price[:, ::side], ((0, 0), (span - 1, 0)), "edge")
    high = percentile_filter(padded.ravel(), _REGULAR_PERCENTILE, span, origin=(span - 1) // 2)
    return high.reshape(padded.shape)[:, span - 1 :][:, ::side]


def _through_gaps(grid: Grid, depth: Floats) -> Floats:
    """A period without a row goes by the product's other stores or, with none, by the rows on both sides of it."""
    if grid.is_logged.all():
        return depth
    logged, cut, deep = (sum_rows(grid.product, each) for each in (grid.is_logged, depth > 0, depth))
    elsewhere = (ratio(deep, cut) * (2 * cut > logged)).astype(np.float32)[grid.product]
    known = np.where(grid.is_logged, depth, np.nan)
    between = np.minimum(carried(known), carried(known[:, ::-1])[:, ::-1])
    is_on_sale = np.logical_or.accumulate(grid.is_logged, axis=1) & _sells_later(grid)
    return np.where((between == 0) & ~grid.is_logged, elsewhere, between) * is_on_sale


def _sells_later(grid: Grid) -> Bools:
    return np.logical_or.accumulate(grid.is_logged[:, ::-1], axis=1)[:, ::-1]


def _events(grid: Grid, is_cut: Bools) -> tuple[Ints, Bools, bool]:
    """Runs of cuts that start together, in a category or across the shop, are one promotion."""
    series, period = np.nonzero(is_cut)
    begins = np.r_[True, (np.diff(series) != 0) | (np.diff(period) != 1)][: len(series)]
    run, owner, start = np.cumsum(begins) - 1, series[begins], period[begins]
    length, logged, rows = np.bincount(run), group_sum(run, grid.is_logged[series, period]), _count(grid.is_logged)
    on_sale = (_sells_later(grid) & grid.is_known).sum(axis=0)
    is_sitewide = (np.bincount(start, minlength=grid.n_periods) > np.maximum(_SITEWIDE * on_sale, 1))[start]
    # Where price is a day's revenue over its units, a bulk order looks like a one-day cut that sold well.
    is_lone = (logged * grid.calendar.period_days == 1) & ~is_sitewide
    is_erratic = (group_sum(owner, is_lone, len(rows)) > _MOST_SHARE_OF_LONE_CUTS * rows) | (2 * rows < grid.n_periods)
    # A rare seller's price may be known only from its sales, and then a cut is found because it sold.
    is_rare = _count(grid.units > 0) < _RARELY * _count(grid.is_known)
    is_thin = (group_sum(run, grid.units[series, period] > 0) < _SALES_TO_SHOW_A_CUT) & ~is_sitewide
    is_doubtful = (is_lone & is_erratic[owner]) | (is_thin & is_rare[owner])
    are_averages = 2 * is_doubtful.sum() > (logged > 0).sum()
    is_kept = ~is_doubtful & (length * grid.calendar.period_days <= LONGEST_DAYS) & (not are_averages)
    joined = group_codes(start, np.where(is_sitewide, 0, grid.category[owner] + 1))
    is_kept &= (group_sum(joined, logged * is_kept) > 0)[joined]
    number, event = np.full(len(start), -1), np.full(is_cut.shape, -1)
    number[is_kept] = group_codes(joined[is_kept])
    event[series, period] = number[run]
    return event, group_sum(number[is_kept], is_sitewide[is_kept]) > 0, bool(are_averages)
