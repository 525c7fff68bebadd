"""Tests of the model that need no model.

A drawn price is independent of everything else, so under a right model the residuals cannot depend on it: not on the
row's own draw, nor its neighbours', nor its earlier ones. Each test regresses the series' weekly residuals on one of
those. A failure shows that the model is wrong, in which direction, and by how much for a price that is held.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pricing_pipeline.core.arrays import Floats, Ints, group_sum, ratio
from pricing_pipeline.core.market.groups import Groups
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.prices import discount

COLUMNS = ["test", "message", "multiplier", "effect", "std_error"]
_FALSE_ALARM_RATE = 0.0003  # of each test; there are about twenty, on sales and on visits
_WORTH_SAYING = 0.02  # of demand, at some rung
_TEN_PERCENT = 0.1  # in logs, either way
_FEWEST_CLUSTERS = 6
_EARLIER_WEEKS = {"a week": (1,), "two weeks": (2,), "three or four weeks": (3, 4), "five to eight weeks": (5, 6, 7, 8)}


@dataclass(frozen=True)
class Residuals:
    what: str  # in words, such as "sales"
    rows: Ints
    residual: Floats
    mean: Floats


def find_misfits(panel: Panel, rungs: Sequence[float], sources: Sequence[Residuals]) -> pd.DataFrame:
    """For each failed test, a row per rung: how far log demand at that held price lies above the model's."""
    draws, rows = _Draws(panel, np.array(rungs)), []
    for source in sources if len(rungs) > 1 else ():
        for test, message, effect, std_error in draws.failures(source):
            if np.abs(effect).max() >= _WORTH_SAYING:
                rows += [
                    (f"{source.what}: {test}", message, *each) for each in zip(rungs, effect, std_error, strict=True)
                ]
    return pd.DataFrame(rows, columns=COLUMNS)


@dataclass(frozen=True)
class _Draws:
    """Tables are (weeks, series)."""

    panel: Panel
    rungs: Floats

    def failures(self, source: Residuals) -> Iterator[tuple[str, str, Floats, Floats]]:
        mean, residual = (self._table(source.rows, each) for each in (source.mean, source.residual))
        residual -= mean * ratio(residual.sum(axis=0), mean.sum(axis=0))
        log_rung = np.log(self.rungs)

        rung = np.searchsorted((log_rung[1:] + log_rung[:-1]) / 2, self._own)
        by_rung = [self._test(residual, mean, (rung == each) * 1.0, self._product) for each in range(len(log_rung))]
        if any(failed for *_, failed in by_rung):
            level = ratio(*(group_sum(rung.ravel(), each.ravel(), len(log_rung)) for each in (residual, mean)))
            level, at_list = np.log(np.maximum(1 + level, 0.05)), np.abs(log_rung).argmin()
            effect = level - level[at_list]
            worst = int(np.abs(effect).argmax())
            message = (
                f"At {self.rungs[worst]:.2f} of list price, {source.what} were {_beside_model(effect[worst])}, "
                f"measured against {self.rungs[at_list]:.2f}."
            )
            yield "own price", message, effect, np.array([error for _, error, _ in by_rung]) * (effect != 0)
        for test, whose, draws, clusters in self._others:
            # Stocking up answers only cuts, and a straight line would halve it.
            shapes = {"dearer": (draws, log_rung), "cheaper": (discount(draws), discount(log_rung))}
            found = {word: self._test(residual, mean, column, clusters) for word, (column, _) in shapes.items()}
            word = max(found, key=lambda word: abs(found[word][0]) / (found[word][1] or np.inf))
            (slope, std_error, failed), held = found[word], shapes[word][1]
            if failed:
                message = f"When {whose} was 10% {word}, {source.what} were {_beside_model(slope * _TEN_PERCENT)}."
                yield test, message, slope * held, std_error * np.abs(held)

    @cached_property
    def _others(self) -> list[tuple[str, str, Floats, Ints]]:
        """Each test but the rung's: its name, whose draws they are, those draws, and the clusters of series."""
        panel, own = self.panel, self._own
        category = panel.category_of_product[self._product]
        store = pd.factorize(panel.catalogue["store_id"], use_na_sentinel=False)[0]

        def total(group: Ints, values: Floats) -> Floats:
            return Groups(group, np.ones(len(group)), np.ones(len(group))).total(values)

        def mean_of_others(group: Ints, beside: Ints | None = None) -> Floats:
            both = np.array([own, self._is_drawn])
            others = total(group, both) - (both if beside is None else total(beside, both))
            return ratio(others[0], others[1].round())

        def earlier(draws: Floats, weeks: Sequence[int]) -> Floats:
            padded = np.pad(draws, [(max(weeks), 0), (0, 0)])
            return np.mean([padded[max(weeks) - each :][: len(draws)] for each in weeks], axis=0)

        neighbours, product = mean_of_others(panel.group_of_series), self._product
        tests = [
            ("neighbours", "the rest of the category", neighbours, category),
            ("neighbours earlier", "the rest of the category, a week before,", earlier(neighbours, (1,)), category),
            ("other categories", "the rest of the store", mean_of_others(store, panel.group_of_series), store),
            ("other stores", "the same product in other stores", mean_of_others(product), product),
        ]
        for words, weeks in _EARLIER_WEEKS.items():
            tests.append((f"{words} earlier", f"the product, {words} before,", earlier(own, weeks), product))
        return [each for each in tests if each[2].any()]

    def _test(self, residual: Floats, mean: Floats, draws: Floats, unit: Ints) -> tuple[float, float, bool]:
        """The slope, its standard error and whether it is clear. The error is the larger by week and by unit."""
        draws = draws - ratio(np.sum(mean * draws, axis=0), mean.sum(axis=0))
        information = mean * draws**2
        if (total := information.sum()) < 1e-9:
            return 0.0, 0.0, False
        scores = residual * draws
        slope, half_width, std_error = scores.sum() / total, 0.0, 0.0
        both = np.array([scores - slope * information, information])
        for left, weight in (both.sum(axis=2), group_sum(unit, both.sum(axis=1))):
            clusters = total**2 / (weight @ weight)
            if clusters >= _FEWEST_CLUSTERS:
                error = np.sqrt(left @ left * clusters / (clusters - 1)) / total
                std_error, half_width = (
                    max(std_error, error),
                    max(half_width, error * -stdtrit(clusters - 1, _FALSE_ALARM_RATE / 2)),
                )
        return float(slope), float(std_error), bool(abs(slope) > half_width > 0)

    def _table(self, rows: Ints, values: Floats) -> Floats:
        panel, week = self.panel, self._week
        cell = week[panel.period[rows]] * panel.n_series + panel.series[rows]
        return group_sum(cell, values, (week[-1] + 1) * panel.n_series).reshape(-1, panel.n_series)

    @cached_property
    def _week(self) -> Ints:
        """Of each period, from the first draw to the last."""
        first, last = self.panel.period[self._rows[[0, -1]]]
        return np.maximum(np.arange(last + 1) - first, 0) * self.panel.calendar.period_days // 7

    @cached_property
    def _rows(self) -> Ints:
        return np.flatnonzero(self.panel.randomised)

    @cached_property
    def _count(self) -> Floats:
        return self._table(self._rows, np.ones(len(self._rows)))

    @property
    def _is_drawn(self) -> Floats:
        return (self._count > 0) * 1.0

    @cached_property
    def _own(self) -> Floats:
        """The mean log multiplier that was drawn."""
        return ratio(self._table(self._rows, np.log(self.panel.multiplier[self._rows])), self._count)

    @property
    def _product(self) -> Ints:
        return self.panel.product_of_series


def _beside_model(effect: float) -> str:
    return f"{abs(np.expm1(effect)):.0%} {'higher' if effect > 0 else 'lower'} than the model expects"
