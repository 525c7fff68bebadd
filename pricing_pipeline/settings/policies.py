"""Settings for whatever sets prices: rules, the incumbent, candidates, the simulator and experiments."""

import re
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from pricing_pipeline.core.experiments.options import UNIT_COLUMNS, DrawOptions, Strategy
from pricing_pipeline.core.policies.preset import Promotions, RandomMix
from pricing_pipeline.core.policies.rules import Rules

Name = Annotated[str, Field(coerce_numbers_to_str=True)]
Multiplier = Annotated[float, Field(gt=0, le=10)]
OwnPolicy = Literal["rule", "greedy", "fixed", "optimal", "q_learning"]
_RESERVED = r"(rule|greedy|fixed|optimal|plan|q_learning.*|constant_[\d.]+|best_for_.*)"
_KINDS = ("multiplier", "categories", "price_list", "promotions", "mix", "python", "policy")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class RuleSettings(Section):
    min_margin: float | None = None
    max_step: float | None = None
    min_hold_days: int = 1
    price_endings: tuple[float, ...] = ()
    exclude: tuple[str, ...] = ()
    below_cost: bool = False

    @model_validator(mode="after")
    def _are_sound(self) -> Self:
        self.rules()
        return self

    def rules(self) -> Rules:
        return Rules(**dict(self))


class PromotionSettings(Section):
    multiplier: Multiplier = 0.85
    every_weeks: Annotated[int, Field(ge=1)] = 5
    days: Annotated[int, Field(ge=1)] = 7
    dates: tuple[tuple[date, date], ...] = ()

    def policy(self, name: str) -> Promotions:
        return Promotions(**dict(self), name=name)


class SimulatorSettings(Section):
    rule: PromotionSettings | None = None
    start: Literal["today", "list"] = "today"
    q_learning: bool = True
    default_candidates: bool = True


class Candidate(Section):
    name: Annotated[str, Field(min_length=1, max_length=60)] | None = None
    multiplier: Multiplier | None = None
    categories: dict[str, Multiplier] | None = None
    price_list: str | None = None
    promotions: PromotionSettings | None = None
    mix: dict[Multiplier, float] | None = None
    hold_days: Annotated[int, Field(ge=1)] = 7
    python: Annotated[str, Field(pattern=r"^.+:\w+$")] | None = None
    policy: OwnPolicy | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError(f"each needs exactly one of {', '.join(_KINDS)}")
        if self.name and (self.policy or re.fullmatch(_RESERVED, self.name)):
            raise ValueError(f"the name '{self.name}' cannot be used: the pipeline names its own policies")
        if not self.name and not self.policy and self.multiplier is None:
            raise ValueError("each needs a name, unless it is a multiplier or a policy")
        if self.mix is not None:
            RandomMix(self.mix, name=self.name or "")
        return self

    @property
    def file(self) -> str | None:
        """The one that it reads, relative to the project."""
        module = (self.python or "").rpartition(":")[0]
        return self.price_list or (module if module.endswith(".py") else None)


class ExperimentSettings(Section):
    strategy: Strategy | None = None
    ladder: tuple[Multiplier, ...] = tuple(DrawOptions.ladder)
    probabilities: tuple[float, ...] | None = None
    hold_days: int = DrawOptions.hold_days
    product_count: int | None = None
    floor: float = DrawOptions.floor
    ceiling: float = DrawOptions.ceiling
    epsilon: float = DrawOptions.epsilon
    discount: float = DrawOptions.discount
    window_days: int | None = None
    reward_delay_days: int = 0
    seed: Annotated[int, Field(lt=2**63)] = 0
    unit: Annotated[str, Field(pattern=r"^[^\W_]", max_length=100)] = DrawOptions.unit
    category_share: float = DrawOptions.category_share
    products: tuple[Name, ...] = ()
    categories: tuple[Name, ...] = ()
    stores: tuple[Name, ...] = ()
    exclude_products: tuple[Name, ...] = ()
    exclude_categories: tuple[Name, ...] = ()
    exclude_stores: tuple[Name, ...] = ()
    weeks: Annotated[int, Field(ge=1)] | None = None
    automate: bool = False

    @field_validator("unit")
    @classmethod
    def _by_our_name(cls, unit: str) -> str:
        names = {"series": "series"} | {each: ours for ours, column in UNIT_COLUMNS.items() for each in (ours, column)}
        return names.get(unit.lower(), unit)

    @model_validator(mode="after")
    def _are_sound(self) -> Self:
        _ = self.options
        return self

    @property
    def options(self) -> DrawOptions:
        return DrawOptions(**self.model_dump(exclude={"weeks", "automate"}))


class DesignSettings(Section):
    precision: Annotated[float, Field(gt=0)] = 0.5
    gain_precision: Annotated[float, Field(gt=0)] | None = None
    budget: Annotated[float, Field(gt=0)] | None = None
