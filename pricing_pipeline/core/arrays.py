"""Array types, and the small operations on arrays and frames that the models share."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

Floats = NDArray[np.floating]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
_MEMBERS_AT_ONCE = 50_000  # bounds the copies that Blocks makes


def group_codes(first: Ints, *others: Ints) -> Ints:
    """Number the distinct combinations of non-negative keys 0, 1, 2 and so on, in their sorted order."""
    codes = _renumbered(first)
    for key in others:
        codes = _renumbered(codes * group_count(key) + key)
    return codes


def _renumbered(keys: Ints) -> Ints:
    span = group_count(keys)
    if span > 8 * len(keys):  # too sparse for a table with an entry for each
        return np.unique(keys, return_inverse=True)[1]
    is_used = np.zeros(span, bool)
    is_used[keys] = True
    if is_used.all():
        return keys.astype(np.intp, copy=False)
    used, code = np.flatnonzero(is_used), np.empty(span, np.intp)
    code[used] = np.arange(len(used))
    return code.take(keys)


def text_codes(texts: pd.Series, order: Ints | slice) -> tuple[Ints, Iterable[str]]:
    """Each row's position among the distinct texts, or -1 for none. An empty column takes no memory."""
    if texts.first_valid_index() is None:
        return np.broadcast_to(np.intp(-1), len(texts)), []
    codes, distinct = pd.factorize(texts)
    return codes[order], distinct


def distinct_count(keys: Ints) -> int:
    return int(np.count_nonzero(np.bincount(keys)))


def group_count(codes: Ints) -> int:
    return int(codes.max(initial=-1)) + 1


def group_sum(codes: Ints, values: Floats | Bools, groups: int = 0) -> Floats:
    """Sum along the last axis, whose length is that of `codes`."""
    groups = groups or group_count(codes)
    if values.ndim == 1:
        return np.bincount(codes, values, groups).astype(float, copy=False)
    return np.array([np.bincount(codes, row, groups) for row in values], float).reshape(len(values), groups)


def group_any(codes: Ints, flags: Bools, groups: int = 0) -> Bools:
    found = np.zeros(groups or group_count(codes), bool)
    found[codes if flags.all() else codes[flags]] = True
    return found


def group_first(codes: Ints) -> Ints:
    """The position of each group's first row."""
    first = np.full(group_count(codes), len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """The quotient, and zero where the denominator is."""
    shape = np.broadcast_shapes(numerator.shape, denominator.shape)
    return np.divide(numerator, denominator, out=np.zeros(shape), where=denominator != 0)


def stacked(tables: dict[str, pd.DataFrame], column: str) -> pd.DataFrame:
    """One table, with each part's name in its first column."""
    return pd.concat(tables, names=[column]).reset_index(column).reset_index(drop=True)


def t_quantile(degrees_of_freedom: float) -> float:
    """The multiple of a standard error that gives a 95% interval."""
    return float(stdtrit(degrees_of_freedom, 0.975))


class Blocks:
    """Groups of one size side by side, so that a product of matrices for each group is a few batched calls."""

    def __init__(self, codes: Ints, groups: int) -> None:
        self.groups = groups
        sizes, order = np.bincount(codes, minlength=groups), np.argsort(codes, kind="stable")
        starts = np.cumsum(sizes) - sizes
        self._batches: list[tuple[Ints, Ints]] = []
        for size in np.unique(sizes[sizes > 0]).tolist():
            alike = np.flatnonzero(sizes == size)
            for batch in np.array_split(alike, min(len(alike) * size // _MEMBERS_AT_ONCE + 1, len(alike))):
                self._batches.append((batch, order[starts[batch, None] + np.arange(size)]))

    def gram(self, left: Floats, right: Floats | None = None) -> Floats:
        """From (members, ..., a) and (members, ..., b), each group's sum of left' right as (groups, a, b)."""
        sums = np.zeros((self.groups, left.shape[-1], (left if right is None else right).shape[-1]))
        for batch, members in self._batches if left.size and sums.size else ():
            first = left[members].reshape(len(batch), -1, sums.shape[1])
            sums[batch] = first.mT @ (first if right is None else right[members].reshape(len(batch), -1, sums.shape[2]))
        return sums

    def gram_of_columns(self, columns: Sequence[Floats]) -> Floats:
        """The same, without ever holding the columns side by side."""
        sums = np.zeros((self.groups, len(columns), len(columns)))
        for batch, members in self._batches:
            stacked = np.stack([column[members] for column in columns], axis=1, dtype=float)
            sums[batch] = stacked @ stacked.mT
        return sums

    def times(self, left: Floats, of_group: Floats) -> Floats:
        """Each member's (a, b) matrix, times its group's (b, c)."""
        product = np.empty((*left.shape[:-1], of_group.shape[-1]))
        for batch, members in self._batches if product.size else ():
            stacked = left[members].reshape(len(batch), -1, left.shape[-1]) @ of_group[batch]
            product[members] = stacked.reshape(*members.shape, *product.shape[1:])
        return product
