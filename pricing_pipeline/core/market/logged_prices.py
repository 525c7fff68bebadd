"""What the demand terms ask about prices, answered on the rows of the logs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints, group_sum, ratio
from pricing_pipeline.core.market.equation import Anchor
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.prices import POWERS, Averaged, Moment, Prices, discount, power

_USUAL_DAILY_MEMORY = 0.9
NUDGE = 1e-5  # for numerical derivatives


@dataclass(frozen=True)
class Form:
    """What it takes to turn prices into columns."""

    anchor: Anchor
    memory: float

    def references(self, panel: Panel, prices: Floats | None = None) -> Floats:
        """As logged, or had these prices been charged."""
        built = panel.reference_prices(self.anchor, self.memory, prices)
        if not panel.has_supplied_reference:
            return built
        moved = 1.0 if prices is None else built / panel.reference_prices(self.anchor, self.memory)
        return np.where(np.isnan(panel.supplied_reference), built, panel.supplied_reference * moved)

    def nudged(self) -> "Form":
        return replace(self, memory=self.memory + NUDGE)


STATIC = Form("none", 0.0)


def usual_form(panel: Panel, memory: float | None = None) -> Form:
    """A stand-in for work that comes before the choice."""
    return Form("average", _USUAL_DAILY_MEMORY**panel.calendar.period_days if memory is None else memory)


@dataclass
class LoggedPrices(Prices):
    """On some of a panel's rows, in their order."""

    panel: Panel
    rows: Ints
    form: Form
    weight: Floats | None = None  # per series, in its category's price index
    charged: Floats | None = None  # other prices, for every row of the panel

    def __post_init__(self) -> None:
        self._means: dict[Moment, Floats] = {}  # by group and period
        # Pasts are costly and large, so those of the logged prices are kept once, by the panel.
        self._pasts = self.panel.pasts if self.charged is None else {}

    def under(self, form: Form, weight: Floats | None = None) -> "LoggedPrices":
        """Sharing all that the change leaves as it is."""
        other = replace(self, form=form, weight=self.weight if weight is None else weight)
        kept = {"multiplier", "log_price", "_pasts", *(("_weights", "_totals") if weight is None else ())}
        kept |= {"_gaps", "gap", *(("_means",) if weight is None else ())} if form == self.form else set()
        vars(other).update({name: value for name, value in vars(self).items() if name in kept})
        return other

    def for_a_moment(self, multiplier: Floats) -> Prices:
        """Had each row charged this instead, with its past and its neighbours as logged."""
        return _Momentary(self, multiplier)

    @cached_property
    def multiplier(self) -> Floats:  # type: ignore[override]
        return self._multipliers(self._span)[self._positions]

    def _gap(self) -> Floats:
        return self._gaps[self._positions]

    def earlier(self, days: int) -> Floats:
        before = self.panel.rows_before(days // self.panel.calendar.period_days)[self._span][self._positions]
        return np.where(before >= 0, self._past("log_price", None)[before], np.zeros(1))

    def moving_average(self, what: Averaged, daily_memory: float) -> Floats:
        return self._past(what, daily_memory)[self._span][self._positions].astype(float)

    def category_mean(self, what: Moment) -> Floats:
        if what not in self._means:
            values = self._gaps if what == "gap" else power(np.log(self._multipliers(self._span)), POWERS[what])
            self._means[what] = ratio(self._by_cell(self._weights * values), self._totals)
        return self._means[what][self._cell[self._positions]]

    @property
    def share(self) -> Floats:
        return ratio(self._weights, self._totals[self._cell])[self._positions]

    def _past(self, what: Averaged, daily_memory: float | None) -> Floats:
        """On every row of the panel: the value itself, or its average over the periods before."""
        if (what, daily_memory) not in self._pasts:
            panel, values = self.panel, np.log(self._multipliers(slice(None)))
            values = discount(values) if what == "discount" else values
            if daily_memory is not None:
                memory = daily_memory**panel.calendar.period_days
                values = panel.remembered("average", memory, values, np.zeros(len(values)))
            self._pasts[what, daily_memory] = values.astype(np.float32)
        return self._pasts[what, daily_memory]

    def _by_cell(self, values: Floats) -> Floats:
        """Sums by group and period. A series that skipped a period was still on sale, at its last price."""
        (row, cell), span = self.panel.gap_fillers, self._span
        sums, is_near = group_sum(self._cell, values), (row >= span.start) & (row < span.stop)
        return sums + group_sum(cell[is_near], values[row[is_near] - span.start], len(sums))[: len(sums)]

    @cached_property
    def _weights(self) -> Floats:
        return self.weight[self.panel.series[self._span]]  # type: ignore[index]

    @cached_property
    def _totals(self) -> Floats:
        return self._by_cell(self._weights)

    @cached_property
    def _gaps(self) -> Floats:
        price = self.panel.price if self.charged is None else self.charged
        return np.log(price[self._span] / self.form.references(self.panel, self.charged)[self._span])

    @property
    def _cell(self) -> Ints:
        return self.panel.group_period[self._span]

    def _multipliers(self, rows: slice) -> Floats:
        return self.panel.multiplier[rows] if self.charged is None else self.charged[rows] / self.panel.list_price[rows]

    @cached_property
    def _span(self) -> slice:
        """Every row of the periods that the rows cover."""
        period = self.panel.period
        return slice(period.searchsorted(period[self.rows[0]]), period.searchsorted(period[self.rows[-1]], "right"))

    @property
    def _positions(self) -> Ints | slice:
        span = self._span
        return slice(None) if span.stop - span.start == len(self.rows) else self.rows - span.start


@dataclass
class _Momentary(Prices):
    logged: LoggedPrices
    multiplier: Floats

    def _gap(self) -> Floats:
        return self.logged.gap + self.log_price - self.logged.log_price

    def earlier(self, days: int) -> Floats:
        return self.logged.earlier(days)

    def moving_average(self, what: Averaged, daily_memory: float) -> Floats:
        return self.logged.moving_average(what, daily_memory)

    def category_mean(self, what: Moment) -> Floats:
        return self.logged.category_mean(what) + self.logged.share * (getattr(self, what) - getattr(self.logged, what))
