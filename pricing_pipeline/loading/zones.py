"""The shop's own date for a time that says its offset from UTC."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc

from pricing_pipeline.core.market.calendar import Days
from pricing_pipeline.loading.cells import Column
from pricing_pipeline.loading.grid import Cells

_ZONED = (
    r"(?i)[T ](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)? *(?P<half>[ap]m)? *"
    r"(?:z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)$"
)
_PLAUSIBLE = np.array(["1900-01-01", "2200-01-01"], "datetime64[D]")


@dataclass
class ZoneTally:
    zone: str
    has_times: bool = False  # a column with only midnights is one of dates, whatever zone it names

    def read(self, column: Column, days: Days) -> Days:
        """`days` has each distinct text's date as written, under each order."""
        found = pc.extract_regex(column.texts, _ZONED)
        is_zoned = found.is_valid().to_numpy(zero_copy_only=False)
        if not is_zoned.any():
            return days
        hour, minute, second, hours, minutes = (
            pc.utf8_lpad(found.field(name), 1, "0").cast(pyarrow.int64()).fill_null(0).to_numpy()
            for name in ("hour", "minute", "second", "hours", "minutes")
        )
        half, sign = (pc.utf8_lower(found.field(name)).to_numpy(zero_copy_only=False) for name in ("half", "sign"))
        time = 60 * np.where(half == "", hour, hour % 12 + 12 * (half == "pm")) + minute
        self.has_times |= bool((time + second)[is_zoned].any())
        in_utc = time - np.where(sign == "-", -1, 1) * (60 * hours + minutes)
        moves = is_zoned[:, None] & (days > _PLAUSIBLE[0]) & (days < _PLAUSIBLE[1])
        moments = pd.DatetimeIndex((days + in_utc[:, None].astype("timedelta64[m]"))[moves], tz="UTC")
        local = days.copy()
        local[moves] = moments.tz_convert(self.zone).tz_localize(None).to_numpy()
        return local


def with_offsets(cells: Cells) -> Cells:
    """Typed times that have a zone become text, as they would otherwise be cut to their dates."""
    if isinstance(cells, list):
        return [cell.isoformat() if isinstance(cell, datetime) and cell.tzinfo else cell for cell in cells]
    if pyarrow.types.is_timestamp(cells.type) and cells.type.tz:
        return pc.strftime(cells, "%Y-%m-%dT%H:%M:%S%z")
    return cells
