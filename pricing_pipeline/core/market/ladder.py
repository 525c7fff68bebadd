"""The ladder of multiples of list price, and the probability of each rung where a draw recorded them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, text_codes
from pricing_pipeline.core.contracts.inputs import parse_probabilities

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


@dataclass(frozen=True)
class Recorded:
    vector: Ints  # per row; -1 where none was recorded
    multipliers: Floats  # (rungs, vectors + 1), padded
    probabilities: Floats

    @classmethod
    def of(cls, texts: pd.Series, order: Ints | slice) -> Self:
        vector, distinct = text_codes(texts, order)
        parsed = [parse_probabilities(text) for text in distinct]
        table = np.zeros((2, max(map(len, parsed), default=0), len(parsed) + 1))
        for position, chances in enumerate(parsed):
            table[:, : len(chances), position] = list(chances), list(chances.values())
        return cls(vector, *table)

    def chance_of(self, rows: Ints, multiplier: Floats | float, list_price: Floats) -> Floats:
        """The probability that each row's draw gave the multiplier; NaN where none was recorded."""
        vector = self.vector[rows]
        chance = np.where(vector < 0, np.nan, 0.0)
        for multipliers, probabilities in zip(self.multipliers, self.probabilities, strict=True):
            chance = chance + probabilities[vector] * charges(multipliers[vector], multiplier, list_price)
        return chance

    def nearest(self, rows: Ints, multiplier: Floats) -> Floats:
        """Of the multipliers that each row's draw could give."""
        vector, found = self.vector[rows], np.full(len(rows), np.inf)
        for multipliers, probabilities in zip(self.multipliers, self.probabilities, strict=True):
            is_nearer = np.abs(multipliers[vector] - multiplier) < np.abs(found - multiplier)
            found = np.where(is_nearer & (probabilities[vector] > 0), multipliers[vector], found)
        return found


def probabilities_text(multipliers: Iterable[float], probabilities: Iterable[float]) -> str:
    pairs = zip(multipliers, probabilities, strict=True)
    return json.dumps({f"{multiplier:.6g}": chance for multiplier, chance in pairs if chance > 0})
