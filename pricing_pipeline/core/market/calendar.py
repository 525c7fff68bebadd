"""Daily and weekly periods."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pricing_pipeline.core.arrays import Bools, Ints
from pricing_pipeline.core.errors import InputError

Days = NDArray[np.datetime64]
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
SATURDAY = WEEKDAYS.index("sat")
WEEKS_A_YEAR = 52


def require_days_or_weeks(dates: Days | Sequence[date]) -> None:
    """Read as days, months would give holds, weekends and plans that make no sense."""
    days = pd.DatetimeIndex(np.sort(np.array(dates, "datetime64[D]")))
    if len(days) > 2 and (days.day.nunique() == 1 or days.is_month_end.all()) and days.day_of_week.nunique() > 1:
        raise InputError(
            f"The logs have a row a month, from {days[0]:%B %Y} to {days[-1]:%B %Y}, and months are not supported: a "
            "month hides the changes of price within it. Export the sales by day or by week, or as order lines."
        )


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
