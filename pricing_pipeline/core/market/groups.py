"""The series whose prices bear on each other: those of one category in one store."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_count, group_sum, ratio


def group_of(ids: pd.DataFrame) -> Ints:
    """Products without a category form one of their own."""
    return group_codes(*(pd.factorize(ids[name], use_na_sentinel=False)[0] for name in ("category", "store_id")))


def shares_within(group: Ints, weight: Floats) -> Floats:
    """Zero for a series with no neighbour, whose category's price would only be its own again."""
    has_neighbours = group_sum(group, weight > 0)[group] > 1
    return ratio(weight, group_sum(group, weight)[group]) * has_neighbours


@dataclass(frozen=True)
class Groups:
    """Each array has an entry per series, as has the last axis of the values."""

    group: Ints
    share: Floats  # of the group's price index
    stands_for: Floats  # how many series, in a sample

    @classmethod
    def of(cls, ids: pd.DataFrame, share: Floats) -> Self:
        return cls(group_of(ids), share, np.ones(len(ids)))

    def mean(self, values: Floats) -> Floats:
        return self._sum(self.share * values)

    def total(self, values: Floats) -> Floats:
        """Of each series' whole group."""
        return self._sum(self.stands_for * values)

    def only(self, keep: Bools | Ints | slice) -> "Groups":
        """Those left out stay at list price."""
        return Groups(group_codes(self.group[keep]), self.share[keep], self.stands_for[keep])

    def sample(self, series: Ints, stands_for: Floats) -> "Groups":
        """Those left out move with the sampled series of their group."""
        group, share = group_codes(self.group[series]), self.share[series] * stands_for
        whole = self._sum(self.share)[series]
        return Groups(group, whole * ratio(share, group_sum(group, share)[group]), stands_for)

    def _sum(self, values: Floats) -> Floats:
        order, starts = self._layout
        return np.add.reduceat(values.take(order, axis=-1), starts, axis=-1).take(self.group, axis=-1)

    @cached_property
    def _layout(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.group, kind="stable")
        return order, self.group[order].searchsorted(np.arange(group_count(self.group)))
