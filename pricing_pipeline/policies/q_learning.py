"""Tabular Q-learning as the textbook has it: a table per series, over five bands of the reference price.

    Q(band, rung) += step * (margin + discount * max Q(next band, .) - Q(band, rung))

Tables start at zero, and are trained on sampled sales. Every setting and series steps together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pricing_pipeline.arrays import Floats, Ints
from pricing_pipeline.market.shop import Shop
from pricing_pipeline.policies.protocol import Choice, State
from pricing_pipeline.policies.rules import Menu

BAND_EDGES = np.array([0.90, 0.96, 1.02, 1.08])  # of reference over list price
STEP, EXPLORATION, OPENING = 0.15, 0.2, (0.88, 1.12)


@dataclass(frozen=True)
class Training:
    name: str
    discount: float
    episodes: int
    periods: int


TEXTBOOK = (
    Training("q_learning", 0.9, 300, 60),
    Training("q_learning_0.97", 0.97, 300, 60),
    Training("q_learning_0.995", 0.995, 300, 120),
    Training("q_learning_0.999", 0.999, 400, 180),
)


@dataclass(frozen=True)
class QTable:
    name: str
    values: Floats  # (series, bands, rungs)
    multipliers: Floats  # (bands, series): what it charges

    def choose(self, state: State) -> Choice:
        band = band_of(state.reference, state.list_price)
        return Choice.certain(self.multipliers[band, np.arange(len(band))])


def band_of(reference: Floats, list_price: Floats) -> Ints:
    return BAND_EDGES.searchsorted(reference / list_price, side="right")


def train(shop: Shop, menu: Menu, trainings: Sequence[Training] = TEXTBOOK, seed: int = 0) -> list[QTable]:
    random, count, bands = np.random.default_rng(seed), len(shop.list_price), len(BAND_EDGES) + 1
    values = np.tile(np.where(menu.allowed.T, 0.0, -np.inf)[:, None], (len(trainings), 1, bands, 1))
    discount, episodes, length = (
        np.array([getattr(each, name) for each in trainings]) for name in ("discount", "episodes", "periods")
    )
    reference, block = np.empty((len(trainings), count)), int(np.gcd.reduce(length))
    weekdays, allowed_first = (
        shop.weekdays(int((episodes * length).max())).tolist(),
        np.argsort(~menu.allowed, axis=0, kind="stable"),
    )
    for start in range(0, len(weekdays), block):
        active = np.flatnonzero(start < episodes * length)
        # Each setting meets the same openings and the same urges to explore.
        reference[start % length == 0] = shop.list_price * random.uniform(*OPENING, count)
        explores = random.random((block, count)) < EXPLORATION
        tried = allowed_first[random.integers(menu.allowed.sum(axis=0), size=(block, count)), np.arange(count)]
        first_row = (active[:, None] * count + np.arange(count)) * bands
        steps = list(zip(weekdays[start : start + block], explores, tried, strict=True))
        reference[active] = _learn(
            shop, menu, values, first_row, discount[active, None], reference[active], steps, random
        )
    return [
        QTable(each.name, table, menu.at(table.argmax(axis=2).T)) for each, table in zip(trainings, values, strict=True)
    ]


def _learn(
    shop: Shop,
    menu: Menu,
    values: Floats,
    first_row: Ints,
    discount: Floats,
    reference: Floats,
    steps: list[tuple[int, np.ndarray, Ints]],
    random: np.random.Generator,
) -> Floats:
    """Updates `values` in place, and returns the reference that it ends at. Flat indexes, because this loop is hot."""
    rungs, count = menu.multipliers.shape
    rows, cells = values.reshape(-1, rungs), values.reshape(-1)
    prices, first_price = (menu.multipliers * shop.list_price).T.ravel(), np.arange(count) * rungs
    row = first_row + band_of(reference, shop.list_price)
    for weekday, explores, tried in steps:
        rung = np.where(explores, tried, rows.take(row, axis=0).argmax(axis=2))
        price = prices.take(first_price + rung)
        # Poisson visits that each convert by chance give Poisson units.
        reward = random.poisson(shop.units(weekday, price, reference)) * shop.earned_per_unit(price)
        reference = shop.next_reference(reference, price)
        cell, row = row * rungs + rung, first_row + band_of(reference, shop.list_price)
        best_next = cells.take(row * rungs + rows.take(row, axis=0).argmax(axis=2))
        old = cells.take(cell)
        cells.put(cell, old + STEP * (reward + discount * best_next - old))
    return reference
