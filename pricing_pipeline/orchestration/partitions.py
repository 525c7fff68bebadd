"""The date partitions of a project: daily or weekly, from its first date on."""

import json
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Self

import dagster as dg
import numpy as np

from pricing_pipeline.core.market.calendar import WEEKDAYS, Calendar
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.project import Project, replacing
from pricing_pipeline.warehouse.staging import staged_dates, waiting_dates

# Dagster's own tags for a run over a range of partitions.
_RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")
# On a run that also loads whatever changed outside its range.
CATCH_UP_TAG = "pricing/catch_up"


@dataclass(frozen=True)
class Partitions:
    first: date
    last: date  # the last that has data; the partitions go on to today
    period_days: int

    @classmethod
    def of(cls, session: Session) -> Self:
        """From the staged lines. They are also noted in a file, for a code location that finds the project busy."""
        settings = session.settings.input
        dates = staged_dates(session.store) or [date.today()]
        period_days = Calendar.of(np.array(dates, "datetime64[D]")).period_days
        first = dates[0]
        if settings.period == "week":
            first, period_days = (
                first - timedelta((first.weekday() - WEEKDAYS.index(settings.week_starts)) % 7),
                7,
            )
        with replacing(session.project.private / "partitions.json") as draft:
            draft.write_text(json.dumps([str(first), str(dates[-1]), period_days]))
        return cls(first, dates[-1], period_days)

    @classmethod
    def last_noted(cls, project: Project) -> Self:
        path = project.private / "partitions.json"
        if not path.exists():
            return cls(date.today(), date.today(), 1)
        first, last, period_days = json.loads(path.read_text())
        return cls(date.fromisoformat(first), date.fromisoformat(last), period_days)

    def definition(self) -> dg.TimeWindowPartitionsDefinition:
        # Dagster shows only finished periods, and logs may hold today's rows or later ones.
        ahead = max((self.last - date.today()).days, 0) // self.period_days + 3
        if self.period_days == 1:
            return dg.DailyPartitionsDefinition(start_date=str(self.first), end_offset=ahead)
        return dg.WeeklyPartitionsDefinition(
            start_date=str(self.first), day_offset=self.first.isoweekday() % 7, end_offset=ahead
        )

    def range_tags(self, first: date, last: date) -> dict[str, str]:
        """For a run over the partitions that hold these dates, or else the nearest ones."""
        latest = max(self.last, date.today())
        offsets = ((min(max(day, self.first), latest) - self.first).days for day in (first, last))
        keys = (self.first + timedelta(offset - offset % self.period_days) for offset in offsets)
        return dict(zip(_RANGE_TAGS, map(str, keys), strict=True))

    def catch_up_tags(self, session: Session) -> dict[str, str]:
        """For a run that loads every changed date."""
        waiting = waiting_dates(session.store) or [self.last]
        return {**self.range_tags(waiting[0], waiting[-1]), CATCH_UP_TAG: "true"}
