"""Settings for drawing prices, and for designing the next experiment."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from pricing_pipeline.core.experiments.options import DrawOptions, Strategy
from pricing_pipeline.settings.section import Multiplier, Section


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
    weeks: Annotated[int, Field(ge=1)] | None = None
    automate: bool = False

    @model_validator(mode="after")
    def _are_sound(self) -> Self:
        _ = self.options
        return self

    @property
    def options(self) -> DrawOptions:
        return DrawOptions(**self.model_dump(exclude={"weeks", "automate"}))


class DesignSettings(Section):
    precision: Annotated[float, Field(gt=0)] = 0.5
    budget: Annotated[float, Field(gt=0)] | None = None
