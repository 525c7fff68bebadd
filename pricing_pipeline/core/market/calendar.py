"""Daily and weekly periods."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pricing_pipeline.core.arrays import Bools, Ints

Days = NDArray[np.datetime64]
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
SATURDAY = WEEKDAYS.index("sat")
WEEKS_A_YEAR = 52


@dataclass(frozen=True)
class Calendar:
    """Period 0 begins on `start`, and each period lasts `period_days`."""

    start: np.datetime64
    period_days: int

    @classmethod
    def of(cls, dates: Days) -> Self:
        """Weekly if there are several dates and all fall on one weekday; otherwise daily."""
        days = pd.unique(dates).astype("datetime64[D]")
        offsets = (days - days.min()).astype(int)
        return cls(days.min(), 7 if offsets.any() and not (offsets % 7).any() else 1)

    def periods_in(self, days: int) -> int:
        return -(-days // self.period_days)

    def period_of(self, dates: Days) -> Ints:
        return (dates - self.start) // np.timedelta64(self.period_days, "D")

    def date_of(self, periods: Ints) -> Days:
        return self.start + (periods * self.period_days).astype("timedelta64[D]")

    def weekday_of(self, periods: Ints) -> Ints:
        """0 is Monday."""
        return (self.start.astype(int) + 3 + periods * self.period_days) % 7  # 1970-01-01 was a Thursday

    def is_weekend(self, periods: Ints) -> Bools:
        return (self.weekday_of(periods) >= SATURDAY) & (self.period_days == 1)
