"""What every part of the settings has in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Multiplier = Annotated[float, Field(gt=0, le=10)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
