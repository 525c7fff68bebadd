"""Policies made from other policies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pricing_pipeline.core.arrays import Ints
from pricing_pipeline.core.errors import InputError, PricingError
from pricing_pipeline.core.policies.protocol import Choice, Policy, State, learns, require_sound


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
