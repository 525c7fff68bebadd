"""Array types, and sums over groups of rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]


def group_codes(first: Ints, *others: Ints) -> Ints:
    """Number the distinct combinations of non-negative keys 0, 1, 2 and so on."""
    codes: Ints = pd.factorize(first)[0]
    for key in others:
        codes = pd.factorize(codes * (int(key.max(initial=0)) + 1) + key)[0]
    return codes


def group_count(codes: Ints) -> int:
    return int(codes.max(initial=-1)) + 1


def group_sum(codes: Ints, values: Floats | Bools, groups: int = 0) -> Floats:
    """Sum along the last axis, whose length is that of `codes`."""
    groups = groups or group_count(codes)
    if values.ndim == 1:
        return np.bincount(codes, values, groups).astype(float, copy=False)
    return np.array([np.bincount(codes, row, groups) for row in values], float).reshape(len(values), groups)


def group_any(codes: Ints, flags: Bools, groups: int = 0) -> Bools:
    return np.bincount(codes[flags], minlength=groups or group_count(codes)) > 0


def group_first(codes: Ints) -> Ints:
    """The position of each group's first row."""
    first = np.full(group_count(codes), len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """The quotient, and zero where the denominator is."""
    shape = np.broadcast_shapes(numerator.shape, denominator.shape)
    return np.divide(numerator, denominator, out=np.zeros(shape), where=denominator != 0)
