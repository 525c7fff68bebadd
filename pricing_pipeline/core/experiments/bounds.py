"""Floors and ceilings on probabilities."""

from collections.abc import Sequence

import numpy as np

from pricing_pipeline.core.arrays import Bools, Floats
from pricing_pipeline.core.errors import InputError, some_of


def bounded(wanted: Floats, is_open: Bools, floor: float, ceiling: float, names: Sequence[str]) -> Floats:
    """(rungs, series): clip(scale * wanted, floor, ceiling) on the open rungs, with the scale that sums to 1.

    A series with one open rung charges it for certain, and so is not randomised.
    """
    count = is_open.sum(axis=0)
    is_impossible = (count > 1) & ((count * floor > 1 + 1e-12) | (count * ceiling < 1 - 1e-12))
    if is_impossible.any():
        rungs = count[is_impossible][0]
        raise InputError(
            f"{rungs} prices cannot each have a probability from {floor:g} to {ceiling:g} and sum to 1, as "
            f"{some_of(np.array(names)[is_impossible], 3)} would need. "
            f"Keep floor at most {1 / rungs:.3g}, and ceiling at least that."
        )
    wanted = np.maximum(wanted, 1e-100)

    def at(log_scale: Floats) -> Floats:
        return np.clip(np.exp(log_scale) * wanted, floor, ceiling) * is_open

    low, high = np.full(len(count), -50.0), np.full(len(count), 250.0)
    for _ in range(70):
        middle = (low + high) / 2
        is_short = at(middle).sum(axis=0) < 1
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return np.where(count == 1, is_open, at(high))
