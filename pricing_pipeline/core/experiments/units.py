"""Which series take part in an experiment, and which of them share a draw."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_sum, ratio
from pricing_pipeline.core.errors import InputError, counted, did_you_mean, some_of
from pricing_pipeline.core.experiments.options import UNIT_COLUMNS, DrawOptions
from pricing_pipeline.core.experiments.strategies import bounded
from pricing_pipeline.core.policies.protocol import Choice

_LISTS = {"products": "product_id", "categories": "category", "stores": "store_id"}


def taking_part(ids: pd.DataFrame, is_on_sale: Bools, options: DrawOptions) -> Bools:
    """`product_count` makes a fixed pseudo-random choice among them, which new products barely disturb."""
    is_named = np.array(is_on_sale)
    for name, column in _LISTS.items():
        if wanted := getattr(options, name):
            is_named &= ids[column].isin(wanted).to_numpy()
        is_named &= ~ids[column].isin(getattr(options, f"exclude_{name}")).to_numpy()
    products = ids["product_id"]
    # A category can move as one only if all of it takes part.
    by_category = options.category_share > 0 or options.unit == "category"
    categories = ids["category"].where(np.full(len(ids), by_category)).fillna("")
    keys = zip(categories[is_named], products[is_named], strict=True)
    chosen = [product for _, product in sorted(set(keys), key=lambda names: tuple(map(_digest, names)))]
    return is_named & products.isin(chosen[: options.product_count]).to_numpy()


def require_known_participants(ids: pd.DataFrame, options: DrawOptions) -> None:
    for name, column in _LISTS.items():
        for setting in (name, f"exclude_{name}"):
            known = set(ids[column].dropna()) if getattr(options, setting) else set()
            for value in (value for value in getattr(options, setting) if value not in known):
                raise InputError(f"{setting} names '{value}', which is no {column} here.{did_you_mean(value, known)}")


def unit_names(ids: pd.DataFrame, unit: str) -> pd.Series:
    """`ids` has a column of that name, if the unit is one of the user's own."""
    names = ids[UNIT_COLUMNS.get(unit, unit)]
    if names.isna().any():
        lacking = ids.loc[names.isna(), "product_id"].unique()
        raise InputError(
            f'unit = "{unit}", but {counted(len(lacking), "product")} ({some_of(lacking)}) have no {names.name}. '
            "Supply it, or leave them out with exclude_products."
        )
    return names


@dataclass(frozen=True)
class Draw:
    """Of each series that takes part."""

    chances: Floats  # (rungs, series)
    rung: Ints
    name: pd.Series  # of the unit whose draw it shares; null if it drew alone

    @classmethod
    def shared(
        cls, names: pd.Series, chances: Floats, is_open: Bools, options: DrawOptions, key: str, *, is_cut: bool
    ) -> Self:
        """A unit draws a rung by its series' mean chances. A series that may not charge it takes its nearest.

        The random number follows from the unit's name. A unit that `is_cut` by segments draws by the split alone, so
        that it draws the same in each.
        """
        unit, distinct = pd.factorize(names)
        pooled = np.array([group_sum(unit, each) for each in chances])
        if is_cut:
            pooled = np.array(options.probabilities or np.ones(len(chances)))[:, None] * np.ones(len(distinct))
        pooled = bounded(pooled, pooled > 0, options.floor, options.ceiling, pd.Series(distinct))
        drawn = Choice(pooled, pooled).rung(_uniforms(distinct, key))
        rungs, series = np.arange(len(chances)), np.arange(len(unit))
        nearest = np.array([np.where(is_open, np.abs(rungs - rung)[:, None], np.inf).argmin(axis=0) for rung in rungs])
        own = np.zeros_like(chances)
        np.add.at(own, (nearest, series), pooled[:, unit])
        return cls(ratio(own, own.sum(axis=0)), nearest[drawn[unit], series], names)

    def mixed_with(self, wider: Self, share: Floats, key: str) -> "Draw":
        """Each wider unit draws as one with that chance, and otherwise leaves its series to their own draws."""
        unit, distinct = pd.factorize(wider.name)
        is_whole = _uniforms(distinct, f"{key} whole")[unit] < share
        chances = share * wider.chances + (1 - share) * self.chances
        return Draw(
            chances, np.where(is_whole, wider.rung, self.rung), ("all of " + wider.name).where(is_whole, self.name)
        )


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _uniforms(names: pd.Index, key: str) -> Floats:
    digests = (_digest(f"{key} {name}") for name in names)
    return np.array([int.from_bytes(digest[:6]) / 2**48 for digest in digests])
