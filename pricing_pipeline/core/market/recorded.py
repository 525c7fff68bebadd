"""Probability vectors recorded with a draw, as JSON: {"0.95": 0.25, "1.0": 0.5, "1.05": 0.25}."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, Ints, text_codes
from pricing_pipeline.core.contracts.inputs import parse_probabilities
from pricing_pipeline.core.market.ladder import charges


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
