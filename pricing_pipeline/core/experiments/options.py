"""How prices are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from pricing_pipeline.core.contracts.inputs import MOST_RUNGS, ROUNDED_SUM
from pricing_pipeline.core.errors import refuse_first
from pricing_pipeline.core.market.ladder import STANDARD_LADDER
from pricing_pipeline.core.policies.rules import LONGEST_HOLD_DAYS

Strategy = Literal["split", "epsilon_greedy", "ucb1", "beta_thompson", "model_thompson"]
UNIT_COLUMNS = {"product": "product_id", "category": "category", "store": "store_id"}
_LISTS = [prefix + name for name in ("products", "categories", "stores") for prefix in ("", "exclude_")]


@dataclass(frozen=True)
class DrawOptions:
    strategy: Strategy | None = None  # None is model_thompson, or a split where there are no costs
    ladder: Sequence[float] = STANDARD_LADDER
    probabilities: Sequence[float] | None = None  # of the split; None is even
    hold_days: int = 7
    product_count: int | None = None  # how many take part; None is all
    floor: float = 0.02
    ceiling: float = 0.8
    epsilon: float = 0.1
    discount: float = 1.0  # what a day leaves of a row's weight
    window_days: int | None = None
    reward_delay_days: int = 0
    seed: int = 0
    unit: str = "series"  # what shares a draw: that, one of UNIT_COLUMNS, or a column of the user's own
    category_share: float = 0.0  # the chance that a category draws as one
    products: Sequence[str] = ()  # a series takes part if each list that is given names it
    categories: Sequence[str] = ()
    stores: Sequence[str] = ()
    exclude_products: Sequence[str] = ()
    exclude_categories: Sequence[str] = ()
    exclude_stores: Sequence[str] = ()

    @property
    def can_split_categories(self) -> bool:
        return self.unit in ("series", "product")

    @property
    def own_column(self) -> str | None:
        return None if self.unit in ("series", *UNIT_COLUMNS) else self.unit

    def __post_init__(self) -> None:
        ladder, split = list(self.ladder), self.probabilities
        faults = {
            f"strategy must be one of {', '.join(get_args(Strategy))}": self.strategy
            not in (None, *get_args(Strategy)),
            "ladder must be up to 100 rising multipliers above 0": not (
                0 < len(ladder) <= MOST_RUNGS and ladder[0] > 0 and ladder == sorted(set(ladder))
            ),
            "probabilities must have one entry above 0 for each rung, and sum to 1": split is not None
            and (len(split) != len(ladder) or min(split) <= 0 or abs(sum(split) - 1) > ROUNDED_SUM),
            f"hold_days must be from 1 to {LONGEST_HOLD_DAYS}": not 1 <= self.hold_days <= LONGEST_HOLD_DAYS,
            "floor must be at least 0 and at most the ceiling, which is at most 1": not 0
            <= self.floor
            <= self.ceiling
            <= 1,
            "category_share must be from 0 to 1": not 0 <= self.category_share <= 1,
            "epsilon must be from 0 to 1": not 0 <= self.epsilon <= 1,
            "discount must be above 0 and at most 1": not 0 < self.discount <= 1,
            "product_count and window_days must be 1 or more": any(
                each is not None and each < 1 for each in (self.product_count, self.window_days)
            ),
            "reward_delay_days and seed must not be negative": min(self.reward_delay_days, self.seed) < 0,
        }
        for name in _LISTS:
            faults[f"{name} must be a list of names"] = isinstance(getattr(self, name), str)
            object.__setattr__(self, name, tuple(map(str, getattr(self, name))))
        refuse_first(faults)
