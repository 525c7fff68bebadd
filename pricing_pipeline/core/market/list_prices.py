"""The list price and cost of each row, and of today.

A row has the values that held on its date. Where no list price is given, it is the series' regular price: before each
experiment for that experiment's rows, and at the end of the logs for today.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_any, group_sum
from pricing_pipeline.core.market.calendar import Calendar

PAUSE_DAYS = 28  # with no drawn price, after which a series' experiment is over
_REGULAR_WITHIN_DAYS, _LEAST_REGULAR_DAYS = 56, 14
_DAYS_TO_CONFIRM_A_RISE, _DAYS_TO_CONFIRM_A_CUT = 7, 28
_SAME_PRICE = 0.01


@dataclass(frozen=True)
class Rows:
    """The logs' keys, in order of period."""

    calendar: Calendar
    product_ids: pd.Series  # of each series
    series: Ints
    period: Ints

    def last_of(self, values: Floats) -> Floats:
        return _last_of(self.series, values, len(self.product_ids))

    def as_of(self, logged: Floats, current: Floats, history: pd.DataFrame) -> tuple[Floats, Floats]:
        """Per row, and per series for today. `current` and `history` are the products' values.

        A blank takes the series' last logged value, unless the product's was edited since; else the product's on that
        date; else the next logged one.
        """
        series, blank = self.series, np.isnan(logged)
        if history.empty and (blank.all() or not blank.any()):
            return (current[series], current) if blank.all() else (logged, self.last_of(logged))
        edit, value = self._next_edits(history)
        own = pd.Series(logged).groupby([series, edit]).ffill()
        values = own.fillna(pd.Series(np.where(edit < 0, current[series], value))).groupby(series).ffill()
        values = values.fillna(pd.Series(logged).groupby(series).bfill()).to_numpy()
        is_logged = ~np.isnan(self.last_of(own.where(edit < 0).to_numpy()))
        is_logged |= np.isnan(current) & group_any(series, ~blank)
        return values, np.where(is_logged, self.last_of(values), current)

    def _next_edits(self, history: pd.DataFrame) -> tuple[Ints, Floats]:
        """Per row: the first edit of its product that came after it, or -1; and the value before that edit."""
        if history.empty:
            return np.full(len(self.series), -1), np.full(1, np.nan)
        product, names = pd.factorize(self.product_ids)
        owner, span = names.get_indexer(history["product_id"]), int(self.period[-1]) + 2
        until = self.calendar.period_of(history["until"].to_numpy()).clip(-1, span - 2) + 1
        order = np.lexsort((history["until"], owner))
        of_row = product[self.series]
        at = order.take((owner * span + until)[order].searchsorted(of_row * span + self.period + 1), mode="clip")
        return np.where((owner[at] == of_row) & (until[at] > self.period), at, -1), history["value"].to_numpy()[at]

    def held_since_the_draws(self, list_price: Floats, is_drawn: Bools) -> Floats:
        """A list price that moves after the last draw is, to the model, a change of price like any other."""
        after = self.period.searchsorted(self.period[is_drawn][-1], "right") if is_drawn.any() else len(is_drawn)
        if after == len(is_drawn):
            return list_price
        since = _last_of(self.series[:after], list_price[:after], len(self.product_ids))[self.series[after:]]
        return np.r_[list_price[:after], np.where(np.isnan(since), list_price[after:], since)]

    def experiments(self, is_drawn: Bools) -> tuple[Ints, Bools]:
        """Per row: how many experiments its series has begun, and whether it lies within one."""
        if is_drawn.all() or not is_drawn.any():
            return is_drawn.astype(np.intp), is_drawn
        pause = self.calendar.periods_in(PAUSE_DAYS)
        drawn_in = pd.Series(np.where(is_drawn, self.period, np.nan)).groupby(self.series)
        last, following = drawn_in.ffill(), drawn_in.bfill()
        begins = is_drawn & ~(self.period - last.groupby(self.series).shift() <= pause)
        return begins.groupby(self.series).cumsum().to_numpy(), (following - last <= pause).to_numpy()

    def inferred(self, price: Floats, is_drawn: Bools, assigned: Floats) -> tuple[Floats, Floats, Floats]:
        """Per row, the list price for the model and the regular price, NaN before today's began; and today's."""
        begun, is_within = self.experiments(is_drawn)
        is_within = is_within | ~np.isnan(assigned)
        count, width = len(self.product_ids), int(begun.max()) + 1
        # A stretch is the time between experiments, and has the number of those before it.
        stretch, day = self.series * width + begun, self.period * self.calendar.period_days
        undrawn = stretch[~is_within], day[~is_within], price[~is_within]
        regular, since, days = _regular_prices(*undrawn, size=count * width, period_days=self.calendar.period_days)
        is_a_lull = (np.arange(count * width) % width > 0) & (days < PAUSE_DAYS)
        regular = np.where(is_a_lull, np.nan, regular).reshape(count, width)

        # What the draws multiplied is on record where they came from a decision.
        implied = (price / assigned)[is_drawn]
        implied = pd.Series(implied).groupby(stretch[is_drawn]).median().reindex(range(count * width)).round(6)
        drawn_from = implied.to_numpy().reshape(count, width)
        before = np.c_[np.full(count, np.nan), pd.DataFrame(regular).ffill(axis=1).to_numpy()[:, :-1]]
        is_other = ~np.isnan(drawn_from) & ~(np.abs(drawn_from / before - 1) <= _SAME_PRICE)
        drawn_from = np.where(is_other, np.where(drawn_from >= 1, drawn_from.round(2), drawn_from), before)
        in_turn = pd.DataFrame(np.stack([drawn_from, regular], axis=2).reshape(count, -1))
        in_turn = in_turn.ffill(axis=1).bfill(axis=1).to_numpy()
        if np.isnan(in_turn).any():
            median = pd.Series(price).groupby(self.series).median().to_numpy()
            in_turn = np.where(np.isnan(in_turn), median[:, None], in_turn)

        own = in_turn[self.series, 2 * begun + ~is_within]
        today = self.last_of(own)
        is_earlier = day < since[stretch]
        return own, np.where(is_earlier & ~is_within, np.nan, own), today


def _last_of(group: Ints, values: np.ndarray, size: int) -> Floats:
    last = np.full(size, np.nan)
    last[group] = values  # the latest assignment stands
    return last


def _regular_prices(
    stretch: Ints, day: Ints, price: Floats, *, size: int, period_days: int
) -> tuple[Floats, Floats, Floats]:
    """By stretch: its regular price at its end, the day from which that has stood if it is new, and its length.

    The last price is regular once it has lasted, which a cut takes longer to do than a rise. Until then, the regular
    price is the highest recent one that was charged for long enough.
    """

    def first_day(rows: Bools) -> Floats:
        return _last_of(stretch[rows][::-1], day[rows][::-1], size)

    end, last_price = _last_of(stretch, day, size) + period_days, _last_of(stretch, price, size)
    is_recent = day >= end[stretch] - _REGULAR_WITHIN_DAYS
    rank, prices = pd.factorize(price[is_recent], sort=True)
    pairs, rows = np.unique(stretch[is_recent] * len(prices) + rank, return_counts=True)
    owner, level, days = pairs // max(len(prices), 1), prices[pairs % max(len(prices), 1)], 1.0 * rows * period_days
    total = group_sum(owner, days, size)
    # Prices that are averages never repeat, and a series with few rows repeats them little.
    is_usual = days >= np.clip(total / 4, period_days + 1, _LEAST_REGULAR_DAYS)[owner]
    is_up_to_median = 2 * (np.cumsum(days) - days - (np.cumsum(total) - total)[owner]) <= total[owner]
    usual, median = (_last_of(owner[each], level[each], size) for each in (is_usual, is_up_to_median))
    usual = np.where(np.isnan(usual), median, usual)

    is_other = price != last_price[stretch]
    lasted = end - first_day(~(day <= _last_of(stretch[is_other], day[is_other], size)[stretch]))
    has_lasted = lasted >= np.where(last_price > usual, _DAYS_TO_CONFIRM_A_RISE, _DAYS_TO_CONFIRM_A_CUT)
    regular = np.where(has_lasted, last_price, usual)
    start, since = first_day(np.ones(len(day), bool)), first_day(price == regular[stretch])
    return regular, np.where(since - start > _DAYS_TO_CONFIRM_A_CUT, since, np.nan), end - start
