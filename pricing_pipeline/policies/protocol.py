"""What a policy is: from the state of the shop to probabilities over prices, for every series at once."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from pricing_pipeline.arrays import Floats


@dataclass(frozen=True)
class State:
    period: int  # 0 is the first one that the policy prices
    list_price: Floats  # (series,)
    reference: Floats  # (series,)


@dataclass(frozen=True)
class Choice:
    """Both arrays broadcast to (rungs, series), and each series' probabilities sum to 1."""

    multipliers: Floats
    probabilities: Floats

    @classmethod
    def certain(cls, multiplier: Floats | float) -> Self:
        return cls(np.atleast_2d(multiplier), np.ones((1, 1)))

    def draw(self, uniform: Floats) -> Floats:
        """A multiplier per series, given a uniform number for each."""
        rung = (uniform >= np.cumsum(self.probabilities, axis=0)[:-1]).sum(axis=0)
        multipliers = np.broadcast_to(self.multipliers, (len(self.multipliers), len(uniform)))
        return multipliers[rung, np.arange(len(uniform))]


class Policy(Protocol):
    @property
    def name(self) -> str: ...

    def choose(self, state: State) -> Choice: ...
