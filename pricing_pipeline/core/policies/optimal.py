"""The best calendar of prices, by backward induction over the reference price.

With reference x, a price that must be held for k more periods is worth

    U_k(t, rung, x) = earned(t, rung, x) + U_(k-1)(t + 1, rung, next reference)

and a free choice after `last` is worth U_0(t, last, x) = the best of staying, U_1(t, last, x), and
of moving to a rung within the largest step, U_hold(t, rung, x). Values are kept on a grid of
references and interpolated. The induction starts well past the horizon, so the plan never ends by
spending the reference price on a closing sale.

Each series is solved on its own, as `Shop.earned` values it: beside its neighbours' given prices.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pricing_pipeline.core.arrays import Floats, Ints
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.preset import Schedule
from pricing_pipeline.core.policies.rules import Menu
from pricing_pipeline.core.threads import in_threads

_GRID_POINTS = 37  # puts each rung of the standard ladder on a point
_VALUES_AT_ONCE = 7_000_000  # bounds memory: series are solved in blocks
_FORGOTTEN = 0.002  # what may be left of today's reference at the end of the induction
_LONGEST_TAIL = 300


@dataclass(frozen=True)
class Grid:
    low: Floats  # (series,)
    step: Floats

    @property
    def points(self) -> Floats:
        return self.low + self.step * np.arange(_GRID_POINTS)[:, None]

    def locate(self, reference: Floats) -> tuple[Ints, Floats]:
        """The point below each reference, and the share of the way to the next."""
        position = (reference - self.low) / self.step
        below = np.clip(position.astype(np.intp), 0, _GRID_POINTS - 2)
        return below, position - below

    def read(self, values: Floats, reference: Floats) -> Floats:
        """From (rungs or 1, points, series) values, at (rungs, series) references."""
        below, share = self.locate(reference)
        rung, series = np.arange(len(values))[:, None], np.arange(len(self.low))
        at = (rung * _GRID_POINTS + below) * len(series) + series
        return (1 - share) * values.take(at) + share * values.take(at + len(series))


@dataclass(frozen=True)
class Optimum:
    policy: Schedule
    grid: Grid
    future: Floats  # (points, series): what the periods after the horizon can earn

    def left_behind(self, shop: Shop, multipliers: Floats) -> Floats:
        """Per series: what the reference at the end of this path is worth, beyond a reference at list."""
        ends = np.array([shop.references_along(multipliers * shop.list_price)[-1], shop.list_price])
        after_path, after_list = self.grid.read(self.future[None], ends)
        return after_path - after_list


def solve(shop: Shop, menu: Menu, periods: int, tail: int | None = None) -> Optimum:
    """`tail` is how far to look past the horizon: by default, until the reference has faded."""
    if tail is None:
        fading = np.log(_FORGOTTEN) / np.log(shop.memory) if shop.memory else 0
        tail = min(int(fading), _LONGEST_TAIL) + 2 * menu.hold + len(menu.multipliers) * menu.has_memory
    per_series = periods * _GRID_POINTS * (2 * len(menu.multipliers) if menu.has_memory else 1)
    size = int(np.clip(_VALUES_AT_ONCE // per_series, 8, 1024))
    blocks = [slice(start, start + size) for start in range(0, len(shop.list_price), size)]
    parts = in_threads(lambda block: _solve_block(shop.only(block), menu.only(block), periods, tail), blocks)
    path, low, step, future = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
    return Optimum(Schedule("optimal", path), Grid(low, step), future)


def _solve_block(shop: Shop, menu: Menu, periods: int, tail: int) -> tuple[Floats, Floats, Floats, Floats]:
    prices = menu.multipliers * shop.list_price
    low, high = np.minimum(prices.min(axis=0), shop.reference), np.maximum(prices.max(axis=0), shop.reference)
    grid = Grid(low, np.maximum(high - low, 1e-3 * low) / (_GRID_POINTS - 1))
    values = _induct(shop, menu, grid, periods, tail)
    return _follow(shop, menu, grid, values), grid.low, grid.step, values[-1][0].max(axis=0)


def _induct(shop: Shop, menu: Menu, grid: Grid, periods: int, tail: int) -> list[tuple[Floats, Floats]]:
    """After each period: the value if free to choose, and if the price was set in that period."""
    prices = (menu.multipliers * shop.list_price)[:, None]
    weekdays = shop.weekdays(periods + tail).tolist()
    earned = {day: shop.earned(day, prices, grid.points) for day in set(weekdays)}
    shape = (len(prices), *grid.points.shape)
    onward = _transition(grid, shop.next_reference(grid.points, prices), by_rung=menu.has_memory)
    barred = np.where(menu.allowed, 0, -np.inf)[:, None]
    moves = np.where(menu.allowed & menu.within_step(menu.multipliers, menu.multipliers[:, None]), 0, -np.inf)

    by_hold = [np.zeros(shape if menu.has_memory else (1, *shape[1:]))] * menu.hold
    kept: list[tuple[Floats, Floats]] = []
    for period in reversed(range(periods + tail)):
        if period < periods:
            kept.append((by_hold[0], by_hold[-1]))
        held = [(onward @ value.ravel()).reshape(shape) for value in by_hold]
        for value in held:
            value += earned[weekdays[period]]
        if menu.rules.max_step is None:
            free = np.max(held[-1] if menu.allowed.all() else held[-1] + barred, axis=0, keepdims=True)
        else:
            free = np.max(held[-1] + moves[:, :, None], axis=1)
        by_hold = [np.maximum(free, held[0]) if menu.has_memory else free, *held[:-1]]
    return kept[::-1]


def _transition(grid: Grid, following: Floats, *, by_rung: bool) -> sparse.csr_array:
    """The matrix that reads flattened values at the (rungs, points, series) references that follow."""
    rungs, points, count = following.shape
    below, share = grid.locate(following)
    first = below * count + np.arange(count) + np.arange(rungs)[:, None, None] * points * count * by_rung
    columns, weights = np.stack([first, first + count], axis=-1), np.stack([1 - share, share], axis=-1)
    size = (following.size, following.size if by_rung else points * count)
    starts = np.arange(0, columns.size + 1, 2, dtype=np.int32)
    return sparse.csr_array((weights.ravel(), columns.ravel().astype(np.int32), starts), size)


def _follow(shop: Shop, menu: Menu, grid: Grid, values: list[tuple[Floats, Floats]]) -> Floats:
    """Forward from today, at the true reference and not at a grid point."""
    prices, series = menu.multipliers * shop.list_price, np.arange(len(shop.list_price))
    rungs = np.arange(len(prices))[:, None]
    reference, last_price, rung, owed = shop.reference, shop.price, np.full(len(series), -1), np.zeros(len(series))
    path = np.empty((len(values), len(series)))
    for period, weekday in enumerate(shop.weekdays(len(values)).tolist()):
        (if_free, if_set), following = values[period], shop.next_reference(reference, prices)
        later = grid.read(if_free, following)
        if menu.hold > 1:
            later = np.where(rungs == rung, later, grid.read(if_set, following))
        best = menu.best(shop.earned(weekday, prices, reference) + later, menu.open_after(last_price))
        moves = (owed <= 0) & (best != rung)
        rung, owed = np.where(moves, best, rung), np.where(moves, menu.hold, owed) - 1
        path[period], last_price, reference = menu.at(rung), prices[rung, series], following[rung, series]
    return path
