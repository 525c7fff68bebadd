"""Policies whose prices are settled in advance."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from pricing_pipeline.arrays import Floats, Ints
from pricing_pipeline.errors import InputError
from pricing_pipeline.market.panel import Panel
from pricing_pipeline.policies.protocol import Choice, State

_YEAR_DAYS = 364


@dataclass(frozen=True)
class Constant:
    """Every product at one multiple of its list price."""

    multiplier: float

    def __post_init__(self) -> None:
        if not (isinstance(self.multiplier, Real) and 0 < self.multiplier < np.inf):
            raise InputError(f"A multiplier must be a number above 0, such as 1.10, not {self.multiplier!r}.")

    @property
    def name(self) -> str:
        return f"constant_{np.format_float_positional(round(self.multiplier, 6), min_digits=2)}"

    def choose(self, state: State) -> Choice:
        return Choice.certain(float(self.multiplier))


@dataclass(frozen=True)
class Schedule:
    """A (periods, series) table of multipliers, repeated when it runs out."""

    name: str
    multipliers: Floats

    def choose(self, state: State) -> Choice:
        return Choice.certain(self.multipliers[state.period % len(self.multipliers)])


def incumbent_rule(panel: Panel, series: Ints, periods: int) -> Schedule:
    """Business as usual: each series repeats its last year of history, or stays at list if it has none."""
    history = np.flatnonzero(~panel.randomised)
    history = history[np.argsort(panel.series[history], kind="stable")]
    logged = np.bincount(panel.series[history], minlength=panel.n_series)
    end, length = np.cumsum(logged)[series], np.minimum(logged, panel.calendar.periods_in(_YEAR_DAYS))[series]
    position = end - length + np.arange(periods)[:, None] % np.maximum(length, 1)
    return Schedule("rule", np.append(panel.multiplier[history], 1.0)[np.where(length > 0, position, -1)])
