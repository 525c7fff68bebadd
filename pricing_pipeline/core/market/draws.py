"""The unit of randomisation: which randomised rows share one draw."""

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_any, group_codes, group_count, group_first
from pricing_pipeline.core.market.ladder import charges
from pricing_pipeline.core.market.panel import Panel

_AGREEMENT = 0.95  # of rows that must share a price for their series to count as drawn together


def draws_of(panel: Panel, rows: Ints) -> Ints:
    """Number the draws behind the given randomised rows, from `assignment_id` where it is logged."""
    if not len(rows):
        return rows
    multiplier, list_price = panel.drawn_multiplier[rows], panel.list_price[rows]
    named = panel.assignment[rows] >= 0
    label = group_codes(panel.assignment[rows[named]])
    # A label such as "week 3" covers several prices, so it names a batch and not a draw.
    is_batch = group_any(label, ~_matches_first(label, multiplier[named], list_price[named]))
    if named.all() and not is_batch.any():
        return label
    unit, draw = _drawn_together(panel, rows), np.zeros(len(rows), np.intp)
    draw[named] = group_codes(label, np.where(is_batch[label], unit[named], 0))
    if not named.all():
        draw[~named] = _from_holds(unit[~named], panel, rows[~named])
    return group_codes(draw, named.astype(np.intp))


def _matches_first(group: Ints, multiplier: Floats, list_price: Floats) -> Bools:
    first = group_first(group)[group]
    return charges(multiplier, multiplier[first], np.minimum(list_price, list_price[first]) / 2)


def _drawn_together(panel: Panel, rows: Ints) -> Ints:
    """The widest of shop, store, category, product and series within which a period has one multiplier."""
    series, multiplier, list_price = panel.series[rows], panel.drawn_multiplier[rows], panel.list_price[rows]
    store = pd.factorize(panel.catalogue["store_id"], use_na_sentinel=False)[0]
    product = panel.product_of_series[series]
    in_category = panel.category_of_product[product], panel.group_of_series[series]
    for unit in (np.zeros_like(series), store[series], *in_category, product):
        cell = group_codes(unit, panel.period[rows])
        followers = len(rows) - group_count(cell)
        if followers and np.sum(~_matches_first(cell, multiplier, list_price)) <= (1 - _AGREEMENT) * followers:
            return unit
    return series


def _from_holds(unit: Ints, panel: Panel, rows: Ints) -> Ints:
    """Spells at one price, cut into holds: a price drawn twice running is two draws."""
    order = np.argsort(unit, kind="stable")
    unit, rows = unit[order], rows[order]
    period, multiplier, list_price = panel.period[rows], panel.drawn_multiplier[rows], panel.list_price[rows]
    same_price = charges(multiplier[1:], multiplier[:-1], np.minimum(list_price[1:], list_price[:-1]) / 2)
    begins = np.r_[True, (unit[1:] != unit[:-1]) | ~same_price]
    spell = np.cumsum(begins) - 1
    start, end, owner = period[begins], period[np.r_[begins[1:], True]], unit[begins]
    hold = _hold_lengths(owner, start, panel.n_periods)
    pieces = np.maximum(np.round((end - start + 1) / hold), 1).astype(np.intp)
    piece = np.minimum((period - start[spell]) // hold[spell], pieces[spell] - 1)
    draw = np.empty_like(spell)
    draw[order] = group_codes(spell, piece)
    return draw


def _hold_lengths(owner: Ints, start: Ints, never: int) -> Ints:
    """Per spell: the most common time between changes, or its owner's shortest if that is longer."""
    lasted = np.diff(start)
    ended = (owner[1:] == owner[:-1]) & (lasted > 0)
    if not ended.any():
        return np.full(len(start), never)
    shortest = np.full(group_count(owner), never)
    np.minimum.at(shortest, owner[:-1][ended], lasted[ended])
    usual = np.bincount(lasted[ended]).argmax()
    # Twice the usual hold is what repeated draws look like, so only other lengths are an owner's own.
    own = (shortest > usual) & ((shortest % usual != 0) | (usual == 1))
    return np.where(own, shortest, usual)[owner]
