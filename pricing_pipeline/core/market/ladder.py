"""The ladder: the multiples of list price that a shop charges."""

import numpy as np

from pricing_pipeline.core.arrays import Bools, Floats, Ints

STANDARD_LADDER = (0.85, 0.90, 0.95, 1.00, 1.05, 1.10, 1.15)
OFF_LADDER = -1


def charges(logged: Floats, multiplier: Floats | float, list_price: Floats) -> Bools:
    """Whether a logged multiplier is `multiplier`, allowing for a price rounded to the cent."""
    tolerance = np.clip(0.0101 / list_price, 0.004, 0.024)
    return np.abs(logged - multiplier) <= tolerance


def rung_of(logged: Floats, list_price: Floats, ladder: Floats) -> Ints:
    """The position of each logged multiplier on a sorted ladder, or OFF_LADDER."""
    nearest = np.searchsorted((ladder[1:] + ladder[:-1]) / 2, logged)
    return np.where(charges(logged, ladder[nearest], list_price), nearest, OFF_LADDER)


def rungs_among(logged: Floats) -> Ints:
    """Numbers, from the lowest, the clusters of logged multipliers that differ by rounding alone."""
    percent = np.rint(100 * np.minimum(logged, 100)).astype(np.intp)
    is_seen = np.bincount(percent) > 0
    return (np.cumsum(is_seen & ~np.r_[False, is_seen[:-1]]) - 1)[percent]


def shelf_price(list_price: Floats, multiplier: Floats | float) -> Floats:
    """The price to charge: to the cent, unless the list price itself is finer than that."""
    price = list_price * multiplier
    in_cents = np.isclose(list_price, np.round(list_price, 2), rtol=1e-6, atol=0)
    return np.where(in_cents | (list_price >= 1), np.round(price, 2), np.round(price, 6))


def within_limits(price: Floats, min_price: Floats, max_price: Floats) -> Bools:
    """A limit that is NaN is not set."""
    return ~((price < min_price - 1e-9) | (price > max_price + 1e-9))
