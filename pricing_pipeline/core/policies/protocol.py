"""What a policy is: from the state of the shop to probabilities over prices, for every series at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, Ints
from pricing_pipeline.core.errors import InputError, PricingError

_CERTAIN = np.ones((1, 1))


class State(NamedTuple):
    """Arrays have an entry per series, in the order of `ids`."""

    period: int  # 0 is the first one that the policy prices
    day: int  # days from that period to this one
    date: np.datetime64
    weekday: int  # 0 is Monday
    ids: pd.DataFrame  # product_id, store_id, category
    list_price: Floats
    reference: Floats
    last_price: Floats
    held: Ints  # periods for which the last price has stood
    sold: Floats | None = None  # last period's units; only for a policy that learns
    sessions: Floats | None = None
    today_price: Floats | None = None  # in the simulator

    @property
    def today(self) -> Floats | float:
        """Today's price as a multiplier. In the logs' past, list price stands for it."""
        return 1.0 if self.today_price is None else self.today_price / self.list_price

    def of_series(self, series: Ints) -> "State":
        """A copy, with these series alone."""
        parts = [value[series] if isinstance(value, np.ndarray) else value for value in self]
        return State._make(parts)._replace(ids=self.ids.iloc[series])


class Choice(NamedTuple):
    """Both arrays broadcast to (rungs, series), and each series' probabilities sum to 1."""

    multipliers: Floats
    probabilities: Floats
    redraw: bool = True  # False keeps the last period's random numbers, and so holds a drawn price

    @staticmethod
    def certain(multiplier: Floats | float) -> "Choice":
        """One multiplier for all series, or one for each."""
        return Choice(np.array(multiplier, float, ndmin=2, copy=None), _CERTAIN)

    def rung(self, uniform: Floats) -> Ints:
        """The rung that each series draws, given a uniform number for each."""
        ends = np.cumsum(np.broadcast_to(self.probabilities, (len(self.multipliers), len(uniform))), axis=0)
        return np.sum(uniform * ends[-1] >= ends[:-1], axis=0)

    def draw(self, uniform: Floats) -> Floats:
        if len(self.multipliers) == 1:
            return self.multipliers[0]
        multipliers = np.broadcast_to(self.multipliers, (len(self.multipliers), len(uniform)))
        return multipliers[self.rung(uniform), np.arange(len(uniform))]


class Policy(Protocol):
    """One that sets `learns = True` is told its sales, and is copied afresh for each run."""

    @property
    def name(self) -> str: ...

    def choose(self, state: State) -> Choice: ...


def learns(policy: Policy) -> bool:
    return bool(getattr(policy, "learns", False))


def require_sound(choice: Choice, name: str, series: int) -> Choice:
    """For a policy that we did not write."""
    try:
        multipliers, probabilities = (np.array(part, float, ndmin=2) for part in choice[:2])
        shape = (len(multipliers), series)
        totals = np.broadcast_to(probabilities, shape).sum(axis=0)
        is_sound = (np.broadcast_to(multipliers, shape) > 0).all() and np.isfinite(multipliers).all()
        if is_sound and (probabilities >= 0).all() and np.allclose(totals, 1):
            return Choice(multipliers, probabilities, choice.redraw)
    except (TypeError, ValueError, AttributeError, IndexError):
        pass
    raise InputError(
        f"The policy '{name}' must return a Choice whose arrays are (rungs, series), with multipliers above 0 "
        "and probabilities that sum to 1. For one price each, use Choice.certain(multipliers)."
    )


@dataclass(frozen=True)
class Custom:
    """A user's policy, or a function from state to multipliers, with its answers checked."""

    source: Policy | Callable[[State], object]
    name: str

    @property
    def learns(self) -> bool:
        return learns(self.source)  # type: ignore[arg-type]

    def choose(self, state: State) -> Choice:
        choose: Any = getattr(self.source, "choose", self.source)
        try:
            answer = choose(state.of_series(np.arange(len(state.ids))))  # a copy, which it cannot spoil for us
            choice = answer if isinstance(answer, Choice) else Choice.certain(answer)
        except PricingError:
            raise
        except Exception as error:
            raise InputError(f"The policy '{self.name}' failed on {state.date}: {error!r}") from error
        return require_sound(choice, self.name, len(state.ids))


@dataclass(frozen=True)
class OnSeries:
    """A policy for some of the series. The others stay at list."""

    policy: Policy
    series: Ints

    @property
    def name(self) -> str:
        return self.policy.name

    def choose(self, state: State) -> Choice:
        choice = self.policy.choose(state.of_series(self.series))
        shape = (len(choice.multipliers), len(state.ids))
        multipliers, probabilities = np.ones(shape), np.full(shape, 1 / shape[0])
        multipliers[:, self.series], probabilities[:, self.series] = choice.multipliers, choice.probabilities
        return Choice(multipliers, probabilities, choice.redraw)
