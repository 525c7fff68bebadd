"""What a user may fix about the model. Left as None, the data decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

from pricing_pipeline.core.errors import InputError, did_you_mean
from pricing_pipeline.core.market.equation import ANCHORS, Anchor
from pricing_pipeline.core.market.panel import Panel


@dataclass(frozen=True)
class ModelOptions:
    controls: Sequence[str] = ()
    anchor: Anchor | None = None
    memory: float | None = None
    pooled: bool | None = None
    time_effects: bool | None = None

    def __post_init__(self) -> None:
        if isinstance(self.controls, str):
            raise InputError(f'controls must be a list of column names, such as ["{self.controls}"].')
        if self.anchor is not None and self.anchor not in ANCHORS:
            raise InputError(
                f"anchor must be one of {', '.join(ANCHORS)}, not '{self.anchor}'."
                + did_you_mean(str(self.anchor), ANCHORS)
            )
        if self.memory is not None and not (isinstance(self.memory, Real) and 0 <= self.memory < 1):
            raise InputError(f"memory must be at least 0 and below 1, such as 0.9, not {self.memory!r}.")

    def for_panel(self, panel: Panel) -> "ModelOptions":
        """Visitors who each drew a price show nothing of what past or neighbouring prices do."""
        return replace(self, anchor="none", memory=None, pooled=True) if panel.has_repeated_key else self
