"""Logs and products as arrays: the form in which every model reads them."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_first, group_sum, ratio
from pricing_pipeline.core.market.calendar import Calendar
from pricing_pipeline.core.market.equation import Anchor, next_reference
from pricing_pipeline.core.market.groups import group_of
from pricing_pipeline.core.market.ladder import Recorded
from pricing_pipeline.core.market.list_prices import Rows
from pricing_pipeline.core.market.shelves import empty_run_lengths

ZEROS_ABSENT = (
    "Periods without a sale are absent, so the fit never sees a price at which nothing sold, and understates the "
    'response to price. If every period without a row sold nothing, set roll_up = "orders" under [input], which fills '
    "them in. Their prices must be known too, so keep the draws in assignments/."
)
_DAYS_TO_STAND_ABOVE_LIST, _DAYS_TO_STAND_BELOW = 7, 21  # a shorter cut may be a promotion
_SAME_PRICE = 0.005  # as a share
_BEARABLE_BIAS = 0.05
_STRAY_ZEROS = 0.25  # of those that seem to be missing


@dataclass(frozen=True)
class Panel:
    """Each array has an entry per log row, in order of period and then series. NaN is unknown."""

    calendar: Calendar
    catalogue: pd.DataFrame  # a row per series: ids, the products' columns as of today, and list_price_inferred
    series: Ints
    period: Ints
    price: Floats
    list_price: Floats  # what the model's multipliers are of
    regular_price: Floats  # what promotions were off at the time
    unit_cost: Floats
    units: Floats
    sessions: Floats
    stock: Floats
    proxy: Floats
    probability: Floats
    assigned: Floats  # the multiplier drawn, where that is known apart from the price; infinite if it was another
    assignment: Ints  # -1 where the log names no draw
    recorded: Recorded
    supplied_reference: Floats
    controls: dict[str, Floats]
    trusted: Bools  # rows whose sales may be learned from; the others still move the reference
    is_shared: Bools | None = None  # by `assignment`: whether it is known to be one draw for several series
    recency_weight: Floats | None = None  # what each row still counts for, where old evidence is discounted
    abandoned: Bools | None = None  # dates and series whose draws were mostly overridden; None with no override
    looks_empty: Bools | None = None  # rows taken as sold out though no stock is logged
    as_logged: Floats | float = 1.0  # times units or sessions, where a price per visitor has had them evened out
    pasts: dict[tuple[str, float | None], Floats] = field(default_factory=dict, repr=False)  # kept for LoggedPrices
    _earlier: dict[int, Ints] = field(default_factory=dict, repr=False)

    @property
    def n_series(self) -> int:
        return len(self.catalogue)

    @property
    def n_periods(self) -> int:
        return int(self.period[-1]) + 1

    @property
    def has_repeated_key(self) -> bool:
        return bool(((self.series[1:] == self.series[:-1]) & (self.period[1:] == self.period[:-1])).any())

    @cached_property
    def product_of_series(self) -> Ints:
        return pd.factorize(self.catalogue["product_id"])[0]

    @cached_property
    def products(self) -> pd.DataFrame:
        """The catalogue's first row for each product."""
        return self.catalogue.drop_duplicates("product_id", ignore_index=True)

    @cached_property
    def category_of_product(self) -> Ints:
        return pd.factorize(self.products["category"], use_na_sentinel=False)[0]

    @cached_property
    def group_of_series(self) -> Ints:
        return group_of(self.catalogue)

    @cached_property
    def group_period(self) -> Ints:
        """Numbers the rows that share a category, a store and a period."""
        return group_codes(self.period, self.group_of_series[self.series])

    @cached_property
    def gap_fillers(self) -> tuple[Ints, Ints]:
        """For each period that a series skipped, in a gap of up to a week: its row before, and the `group_period`."""
        rows, nothing = self.by_series, np.zeros(0, np.intp)
        is_last = np.diff(self.series[rows], append=-1) != 0
        skipped = np.where(is_last, self.n_periods, np.roll(self.period[rows], -1)) - self.period[rows] - 1
        skipped *= (skipped > 0) & (skipped * self.calendar.period_days <= 7)
        if not skipped.any():
            return nothing, nothing
        row, groups = rows.repeat(skipped), len(self.group_of_series)
        period = self.period[row] + np.arange(len(row)) - (np.cumsum(skipped) - skipped).repeat(skipped) + 1
        first = group_first(self.group_period)
        keys = pd.Index(self.period[first] * groups + self.group_of_series[self.series[first]])
        cell = keys.get_indexer(period * groups + self.group_of_series[self.series[row]])
        return row[cell >= 0], cell[cell >= 0]

    @cached_property
    def by_series(self) -> Ints:
        """The rows, in order of series and then period."""
        return np.argsort(self.series.astype(np.min_scalar_type(self.n_series)), kind="stable")

    @property
    def sold_out(self) -> Bools:
        return self.stock == 0 if self.looks_empty is None else (self.stock == 0) | self.looks_empty

    @cached_property
    def empty_run(self) -> Ints:
        """Per row: the periods in its run of zeros, if that looks like an empty shelf and no stock is logged."""
        lengths: Ints = np.zeros(len(self.units), np.int16)
        could_sell = np.isnan(self.stock) & (self.sessions != 0)
        if (could_sell & (self.units == 0)).any():
            rows = self.by_series
            lengths[rows] = empty_run_lengths(self.series[rows], self.period[rows], self.units[rows], could_sell[rows])
        return lengths

    @cached_property
    def has_supplied_reference(self) -> bool:
        return not np.isnan(self.supplied_reference).all()

    @cached_property
    def multiplier(self) -> Floats:
        return self.price / self.list_price

    @cached_property
    def randomised(self) -> Bools:
        return self.probability < 1

    @cached_property
    def drawn_multiplier(self) -> Floats:
        """Before any rounding or override. That of the price, where nothing was drawn."""
        is_unknown = ~np.isfinite(self.assigned)
        return self.multiplier if is_unknown.all() else np.where(is_unknown, self.multiplier, self.assigned)

    @cached_property
    def overridden(self) -> Bools:
        return ~self.randomised & ~np.isnan(self.assigned)

    @cached_property
    def amid_draws(self) -> Bools:
        """Rows that were not drawn, though their series was in an experiment."""
        rows = Rows(self.calendar, self.catalogue["product_id"], self.series, self.period)
        return self.overridden | (rows.experiments(self.randomised)[1] & ~self.randomised)

    @cached_property
    def first_row(self) -> Ints:
        return group_first(self.series)

    @cached_property
    def last_row(self) -> Ints:
        """Each series' latest row."""
        last = np.zeros(self.n_series, np.intp)
        np.maximum.at(last, self.series, np.arange(len(self.series)))
        return last

    def periods(self) -> Iterator[tuple[int, slice]]:
        """Each period that has rows, with those rows."""
        bounds = np.searchsorted(self.period, np.arange(self.n_periods + 1)).tolist()
        return ((period, slice(a, b)) for period, (a, b) in enumerate(pairwise(bounds)) if b > a)

    def reference_prices(self, anchor: Anchor, memory: float, prices: Floats | None = None) -> Floats:
        """The reference that each row's customers held. Through a gap, the last price stays."""
        if anchor == "none":
            return self.list_price
        return self.remembered(anchor, memory, self.price if prices is None else prices, self.list_price)

    def remembered(self, anchor: Anchor, memory: float, values: Floats, opening: Floats) -> Floats:
        """Any values, averaged over each series' earlier periods as a reference is."""
        reference, decay = opening.copy(), memory ** np.arange(self.n_periods)
        for rows, before, elapsed in self._steps:
            reference[rows] = next_reference(anchor, decay[elapsed], reference[before], values[before])
        return reference

    def rows_before(self, periods: int) -> Ints:
        """For each row, its series' latest that is at least so many periods older, or -1."""
        if periods not in self._earlier:
            found = np.arange(len(self.series), dtype=np.int32) - periods * self.n_series
            if len(found) != self.n_series * self.n_periods or self.has_repeated_key:
                found[self.by_series] = self.rows_at(self.series[self.by_series], self.period[self.by_series] - periods)
            self._earlier[periods] = np.maximum(found, -1)
        return self._earlier[periods]

    def rows_at(self, series: Ints, period: Ints) -> Ints:
        """Each series' latest row up to that period, or -1."""
        keys = (self.series * self.n_periods + self.period)[self.by_series]
        position = keys.searchsorted(series * self.n_periods + period, "right") - 1
        row = self.by_series[position]
        return np.where((position >= 0) & (self.series[row] == series), row, -1)

    def trusting(self, rows: Bools) -> "Panel":
        """With only these rows trusted."""
        return self._with(trusted=rows)

    def with_empty_shelves(self) -> "Panel":
        """With suspect runs under a week long taken as sold out, from the day before. Longer ones may be faults."""
        is_empty = (self.empty_run > 0) & (self.empty_run * self.calendar.period_days < 7)
        if not is_empty.any():
            return self
        is_empty[self.rows_before(1)[is_empty]] = True
        return self._with(looks_empty=is_empty)

    def _with(self, **fields: Bools) -> "Panel":
        """Nothing that is cached depends on these, so it is kept."""
        other = copy(self)
        vars(other).update(fields)
        return other

    @cached_property
    def _steps(self) -> list[tuple[Ints | slice, Ints | slice, Ints | int]]:
        """Per period: the rows whose series was seen before, those earlier rows, and periods since."""
        latest = np.full(self.n_series, -1)
        steps: list[tuple[Ints | slice, Ints | slice, Ints | int]] = []
        last_period, last_span = 0, slice(0)
        for period, span in self.periods():
            rows, before = np.arange(span.start, span.stop), latest[self.series[span]]
            if np.array_equal(self.series[span], self.series[last_span]):
                steps.append((span, last_span, period - last_period))
            else:
                seen = before >= 0
                steps.append((rows[seen], before[seen], period - self.period[before[seen]]))
            latest[self.series[span]], last_period, last_span = rows, period, span
        return steps


def today_prices(panel: Panel) -> Floats:
    """Per series: its last price, once that has stood undrawn for long enough; or else its list price."""
    last, list_price = panel.price[panel.last_row], panel.catalogue["list_price"].to_numpy(float)
    days = np.where(last > list_price, _DAYS_TO_STAND_ABOVE_LIST, _DAYS_TO_STAND_BELOW)
    late = slice(panel.period.searchsorted(panel.n_periods - panel.calendar.periods_in(_DAYS_TO_STAND_BELOW)), None)
    series = panel.series[late]
    is_late = (panel.n_periods - panel.period[late] - 1) * panel.calendar.period_days < days[series]
    has_moved = (np.abs(panel.price[late] / last[series] - 1) > _SAME_PRICE) | (panel.randomised | panel.overridden)[
        late
    ]
    rows, moves = (group_sum(series, is_late & each, panel.n_series) for each in (True, has_moved))
    # A list price that was edited since the last row is newer than anything in the logs.
    return np.where(
        (rows > 0) & (moves == 0) & np.isclose(panel.regular_price[panel.last_row], list_price), last, list_price
    )


def share_absent(panel: Panel) -> Floats:
    """Per series: of the logged dates between its first row and its last."""
    rank = np.cumsum(np.r_[0, np.diff(panel.period) > 0])
    return 1 - np.bincount(panel.series) / (rank[panel.last_row] - rank[panel.first_row] + 1)


def lacks_zeros(panel: Panel) -> bool:
    """Whether periods that sold nothing are left out, often enough to flatten the slope.

    With Poisson sales and a chance p of none, leaving those out flattens it by -p log(p) / (1 - p).
    A series that seldom sells just one would seldom sell none, so its gaps have another cause.
    """
    rows = np.bincount(panel.series)
    zeros, ones = (group_sum(panel.series, each) / rows for each in (panel.units == 0, panel.units <= 1))
    chance = np.minimum(share_absent(panel), ones - zeros)
    chance *= zeros < _STRAY_ZEROS * chance  # a refund can leave one
    if panel.randomised.any() and (zeros.any() and (amid := panel.amid_draws & ~panel.overridden).any()):
        # Zeros that were filled in without their draw are left out of the experiment all the same.
        unsold, sold = (group_sum(panel.series, amid & each) for each in (panel.units == 0, panel.units > 0))
        chance += ratio(unsold, unsold + group_sum(panel.series, panel.randomised)) * (sold == 0)
    chance = np.clip(chance, 1e-12, 0.99)
    bias = -chance * np.log(chance) / (1 - chance)
    return bool(np.average(bias, weights=group_sum(panel.series, panel.units)) > _BEARABLE_BIAS)
