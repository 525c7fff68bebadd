"""Rows for which a price was drawn, and another was charged.

Leaving them out is sound while they are few and fall on every drawn price alike. Otherwise the rows that are left
are no longer a random sample.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_first, group_sum, ratio
from pricing_pipeline.core.market.ladder import charges, rungs_among
from pricing_pipeline.core.market.panel import Panel

_WELL_APART = 1.9  # times the usual gap between prices
_ROUNDED_SUM = 0.03
BIASED_BY_OVERRIDES = (
    "Drawn prices were overridden often, or more at some prices than at others, so the rows that kept theirs are not "
    "a fair sample. Charge the prices as drawn, or set limits that the shop can keep, and draw again."
)
SAME_PRICE = 0.03  # a day's average may be this far off through coupons; a rung is further
_ABANDONED = 2 / 3  # of a date's or a series' rows
_MOSTLY_HELD, _SELDOM_HELD = 0.7, 0.25
_BEYOND_ROUNDING = 0.12  # of the price, where that is also over a unit of money
_MANY, _UNEVEN = 0.2, 0.05  # the share overridden; and how far it may differ between drawn prices
_FALSE_ALARM_RATE = 0.005


def without_overrides(panel: Panel) -> Panel:
    """With no probability on overridden rows, nor on the dates and series that mostly were.

    Of those, only the rows that drew the price charged anyway would be left.
    """
    rows, held = _unlogged_overrides(panel)
    missed, nearest = _off_their_vectors(panel)
    far = _far_from_their_draws(panel)
    if not (len(rows) or len(missed) or len(far) or panel.overridden.any()):
        return panel
    probability, assigned = panel.probability.copy(), panel.assigned.copy()
    assigned[missed], probability[missed[np.isinf(nearest)]] = nearest, np.nan
    probability[rows], assigned[rows] = np.nan, held
    probability[far], assigned[far] = np.nan, np.where(np.isnan(assigned[far]), np.inf, assigned[far])
    is_drawn = probability < 1
    is_overridden = ~is_drawn & ~np.isnan(assigned)
    store = pd.factorize(panel.catalogue["store_id"], use_na_sentinel=False)[0][panel.series]
    is_abandoned = np.zeros_like(is_drawn)
    for unit in (group_codes(panel.period, store), panel.series):
        lost, kept = (group_sum(unit, each & ~is_abandoned) for each in (is_overridden, is_drawn))
        is_abandoned |= (ratio(lost, lost + kept) > _ABANDONED)[unit]
    probability[is_abandoned] = np.nan
    return replace(panel, probability=probability, assigned=assigned, abandoned=is_abandoned)


def is_biased_by_overrides(panel: Panel) -> bool:
    if panel.abandoned is None or not panel.randomised.any():
        return False
    rows = np.flatnonzero((panel.randomised | panel.overridden) & ~panel.abandoned)
    if panel.overridden[rows].mean() > _MANY:
        return True
    rows = rows[~np.isinf(panel.assigned[rows])]
    # An analysis of variance over series-weeks, since an override tends to last.
    rung = pd.factorize(panel.drawn_multiplier[rows].round(2))[0]
    cell = group_codes(panel.series[rows], panel.period[rows] // panel.calendar.periods_in(7), rung)
    share, rung = group_sum(cell, panel.overridden[rows]) / np.bincount(cell), rung[group_first(cell)]
    cells = np.bincount(rung)
    by_rung, freedom = group_sum(rung, share) / cells, (len(cells) - 1, len(share) - len(cells))
    if min(freedom) < 1 or np.ptp(by_rung) < _UNEVEN:
        return False
    between, within = cells @ (by_rung - share.mean()) ** 2, np.sum((share - by_rung[rung]) ** 2) + 1e-12
    return bool(fdtrc(*freedom, between / freedom[0] / (within / freedom[1])) < _FALSE_ALARM_RATE)


def _off_their_vectors(panel: Panel) -> tuple[Ints, Floats]:
    """Rows whose price is none that their recorded draw could give; and the one that it rounds, or else infinity."""
    rows = np.flatnonzero(panel.randomised & np.isnan(panel.assigned) & (panel.recorded.vector >= 0))
    multiplier = panel.multiplier[rows]
    nearest = panel.recorded.nearest(rows, multiplier)
    is_near, is_off = np.abs(nearest - multiplier) <= SAME_PRICE, ~charges(multiplier, nearest, panel.list_price[rows])
    is_off &= is_near.sum() >= _MOSTLY_HELD * len(rows)  # otherwise it is the list prices that are wrong
    return rows[is_off], np.where(is_near, nearest, np.inf)[is_off]


def _far_from_their_draws(panel: Panel) -> Ints:
    """Rows whose price no rounding gives from the one assigned; or, with none on record, from any that can be drawn.

    A price cannot be drawn if it lies well apart from the others, and their probabilities already come to 1.
    """
    rows = np.flatnonzero(panel.randomised)
    multiplier, assigned = panel.multiplier[rows], panel.assigned[rows]
    is_far = np.abs(multiplier - assigned) > np.maximum(_BEYOND_ROUNDING * assigned, 1.01 / panel.list_price[rows])
    if (is_own := np.isnan(assigned) & (panel.recorded.vector[rows] < 0)).any():
        rung = rungs_among(multiplier[is_own])
        by_rung = pd.DataFrame({"at": multiplier[is_own], "chance": panel.probability[rows[is_own]]}).groupby(rung)
        gaps, chance = np.diff(by_rung["at"].mean()), by_rung["chance"].min().to_numpy()
        for end in (0, -1) if len(gaps) > 2 else ():
            if gaps[end] > _WELL_APART * np.median(gaps) and abs(chance.sum() - chance[end] - 1) < _ROUNDED_SUM:
                is_far[is_own] |= rung == np.arange(len(chance))[end]
    return rows[is_far & (is_far.sum() <= (1 - _MOSTLY_HELD) * len(rows))]


def _unlogged_overrides(panel: Panel) -> tuple[Ints, Floats]:
    """Rows with a probability and no decision behind it, whose price departs from the rest of their hold; and that."""
    is_own = panel.randomised & np.isnan(panel.assigned)
    if not is_own.any() or panel.calendar.period_days > 1:
        return np.zeros(0, np.intp), np.zeros(0)
    rows = panel.by_series[is_own[panel.by_series]]
    series, multiplier, is_named = panel.series[rows], panel.multiplier[rows], panel.assignment[rows] >= 0
    label = np.where(is_named, -1 - panel.assignment[rows], (panel.period[rows] - panel.period[rows].min()) // 7)
    goes_on = (series[1:] == series[:-1]) & (label[1:] == label[:-1])
    if not (goes_on & (np.abs(np.diff(multiplier)) > SAME_PRICE)).any():
        return rows[:0], multiplier[:0]
    hold = np.cumsum(np.r_[False, ~goes_on])

    def held_by(counted: Bools) -> Floats:
        prices = pd.Series(multiplier).where(counted).groupby(hold)
        return prices.quantile(0.5, interpolation="lower").to_numpy()[hold]

    is_held = np.abs(multiplier - held_by(np.ones(len(rows), bool))) <= SAME_PRICE
    # Without ids the weeks may not be the holds, so only a price that is hardly ever held is an override.
    level = pd.factorize(multiplier.round(2))[0]
    is_odd = (group_sum(level, is_held) / np.bincount(level) < _SELDOM_HELD)[level]
    held = held_by(~is_odd)
    found = (is_odd | (is_named & (np.abs(multiplier - held) > SAME_PRICE))) & (is_held.mean() >= _MOSTLY_HELD)
    return rows[found], held[found]
