"""Tabular Q-learning as the textbook has it: a table per series, over five bands of the reference price.

    Q(band, rung) += step * (margin + discount * max Q(next band, .) - Q(band, rung))

Tables start at zero, and are trained on sampled sales. Every setting and series steps together, and the steps must
be taken in turn, so each does as little as it can: expected sales are read from a fine grid of references, and their
noise is one of some Poisson draws at list price, made in advance and rescaled to a Poisson's variance at the price.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pricing_pipeline.core.arrays import Bools, Floats, Ints, ratio
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.protocol import Choice, State
from pricing_pipeline.core.policies.rules import Menu

BAND_EDGES = np.array([0.90, 0.96, 1.02, 1.08])  # of reference over list price
_BAND_WIDTH = 0.06
_GRID_POINTS, _DRAWS_OF_NOISE = 120, 500
_RUNGS_AT_ONCE = 4000  # over all series; bounds the grid's memory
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
    random, size = np.random.default_rng(seed), _RUNGS_AT_ONCE // len(menu.multipliers)
    blocks = [slice(start, start + size) for start in range(0, len(shop.list_price), size)]
    values = np.hstack([_train_block(shop.only(block), menu.only(block), trainings, random) for block in blocks])
    return [
        QTable(each.name, table, menu.at(table.argmax(axis=2).T)) for each, table in zip(trainings, values, strict=True)
    ]


def _train_block(shop: Shop, menu: Menu, trainings: Sequence[Training], random: np.random.Generator) -> Floats:
    """(settings, series, bands, rungs)"""
    count, rewards = len(shop.list_price), _Rewards(shop, menu, random)
    values = np.tile(np.where(menu.allowed.T, 0.0, -np.inf)[:, None], (len(trainings), 1, len(BAND_EDGES) + 1, 1))
    discount, episodes, length = (
        np.array([getattr(each, name) for each in trainings]) for name in ("discount", "episodes", "periods")
    )
    reference, block = np.empty((len(trainings), count)), int(np.gcd.reduce(length))
    weekdays, allowed_first = shop.weekdays((episodes * length).max()), np.argsort(~menu.allowed, axis=0, kind="stable")
    for start, end in pairwise([0, *np.unique(episodes * length).tolist()]):
        active = np.flatnonzero(start < episodes * length)
        learners = _Learners(rewards, values[active], discount[active].repeat(count))
        series = np.tile(np.arange(count), len(active))
        for period in range(start, end, block):
            # Each setting meets the same openings, the same urges to explore and the same random numbers.
            days = weekdays[period : period + block]
            reference[period % length == 0] = random.uniform(*OPENING, count)
            explores = random.random((block, count)) < EXPLORATION
            tried = allowed_first[random.integers(menu.allowed.sum(axis=0), size=(block, count)), np.arange(count)]
            draws = (each.take(series, axis=1) for each in (explores, tried, rewards.noise(days, random)))
            steps = zip(days.tolist(), *draws, strict=True)
            reference[active] = learners.learn(reference[active].ravel(), steps).reshape(-1, count)
        values[active] = learners.values
    return values


class _Rewards:
    """The mean and the spread of a period's reward: by weekday, a flat (series, rungs, points) grid of each."""

    def __init__(self, shop: Shop, menu: Menu, random: np.random.Generator) -> None:
        self.shop, self.multipliers = shop, menu.multipliers.T
        low, high = min(menu.multipliers.min(), OPENING[0]), max(menu.multipliers.max(), OPENING[1])
        # A reference is at point int(reference * scale). The bands' edges are multiples of their width.
        self.scale = np.ceil(_GRID_POINTS * _BAND_WIDTH / (high - low)) / _BAND_WIDTH
        centres = (np.arange(int(high * self.scale) + 2) + 0.5) / self.scale
        self.band, self.first_point = band_of(centres, np.ones(1)), max(int(low * self.scale) - 1, 0)
        self.points = len(centres) - self.first_point
        # Both in full, because without an anchor the units would not take the references' shape.
        price, reference = np.broadcast_arrays(
            menu.multipliers * shop.list_price, centres[self.first_point :, None, None] * shop.list_price
        )
        units, per_unit = [shop.units(day, price, reference) for day in range(7)], shop.earned_per_unit(price)
        self.mean = [shop.earned(day, price, reference).T.ravel() for day in range(7)]
        self.spread = [(np.sqrt(each) * per_unit).T.ravel() for each in units]
        usual = np.array([shop.units(day, shop.list_price, shop.list_price) for day in range(7)])
        # Poisson visits that convert by chance give Poisson units.
        draws = random.poisson(usual[:, None], (7, _DRAWS_OF_NOISE, len(usual[0]))).astype(float)
        self._noise = ratio(draws - draws.mean(axis=1, keepdims=True), draws.std(axis=1, keepdims=True))

    def noise(self, weekdays: Ints, random: np.random.Generator) -> Floats:
        """(periods, series), with mean 0 and variance 1."""
        return self._noise[weekdays, random.integers(_DRAWS_OF_NOISE, size=len(weekdays))]


class _Learners:
    """One for each setting and series, so that every array in the hot loop is flat and of one length."""

    def __init__(self, rewards: _Rewards, values: Floats, discount: Floats) -> None:
        self.rewards, self.values, self.discount = rewards, values, discount
        shape = rewards.multipliers.shape
        grid_start = np.arange(rewards.multipliers.size).reshape(shape) * rewards.points - rewards.first_point
        self._multiplier, self._grid_start = (
            np.broadcast_to(each[:, None], values.shape).ravel() for each in (rewards.multipliers, grid_start)
        )

    def learn(self, reference: Floats, steps: Iterable[tuple[int, Bools, Ints, Floats]]) -> Floats:
        """Updates the values in place. References are over list price; returns the ones that it ends at."""
        rewards, (bands, rungs) = self.rewards, self.values.shape[-2:]
        rows, cells = self.values.reshape(-1, rungs), self.values.reshape(-1)
        first_row, first_cell = np.arange(0, len(rows), bands), np.arange(0, len(cells), rungs)
        scale, step = np.array(rewards.scale), np.array(STEP)
        best, point = first_cell + rows.argmax(axis=1), (reference * scale).astype(np.intp)
        row = first_row + rewards.band[point]
        for weekday, explores, tried, noise in steps:
            cell, start = best[row], first_cell[row]
            np.putmask(cell, explores, start + tried)
            at = self._grid_start[cell] + point
            reward = rewards.mean[weekday][at] + rewards.spread[weekday][at] * noise
            reference = rewards.shop.next_reference(reference, self._multiplier[cell])
            point = (reference * scale).astype(np.intp)
            following, old = first_row + rewards.band[point], cells[cell]
            cells[cell] = old + step * (reward + self.discount * cells[best[following]] - old)
            best[row] = start + rows.take(row, axis=0).argmax(axis=1)
            row = following
        return reference
