"""What the demand terms ask about prices, answered on the rows of the logs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints, group_codes, group_sum, ratio
from pricing_pipeline.core.market.equation import Anchor
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.prices import Fading, Moment, Prices, discount

_USUAL_DAILY_MEMORY = 0.9
NUDGE = 1e-5  # for derivatives in a shape


@dataclass(frozen=True)
class Form:
    """What it takes to turn prices into columns."""

    anchor: Anchor
    memory: float
    curvature: float = 0.0

    def references(self, panel: Panel, prices: Floats | None = None) -> Floats:
        """As logged, or had these prices been charged."""
        built = panel.reference_prices(self.anchor, self.memory, prices)
        if not panel.has_supplied_reference:
            return built
        moved = 1.0 if prices is None else built / panel.reference_prices(self.anchor, self.memory)
        return np.where(np.isnan(panel.supplied_reference), built, panel.supplied_reference * moved)

    def nudged(self, shape: str) -> "Form":
        return replace(self, **{shape: getattr(self, shape) + NUDGE})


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
    # What no form or weight changes. Copies made by `under` share it.
    _known: dict[object, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.curvature = self.form.curvature
        self.multiplier = self._once("multiplier", lambda: self._multipliers[self.rows])
        self._means: dict[Moment, Floats] = {}

    def under(self, form: Form, weight: Floats | None = None) -> "LoggedPrices":
        other = replace(self, form=form, weight=self.weight if weight is None else weight)
        if (form.anchor, form.memory) == (self.form.anchor, self.form.memory):
            shared = ("_gaps", "gap", *(("_means", "_shares") if weight is None else ()))
            vars(other).update({name: value for name, value in vars(self).items() if name in shared})
        return other

    def for_a_moment(self, multiplier: Floats) -> Prices:
        """Had each row charged this instead, with its past and its neighbours as logged."""
        return _Momentary(self, multiplier, self.curvature)

    @cached_property
    def log_price(self) -> Floats:
        return self._once("log_price", lambda: np.log(self.multiplier))

    def _gap(self) -> Floats:
        return self._gaps[self._positions]

    def earlier(self, days: int) -> Floats:
        def find() -> Floats:
            before = self.panel.rows_before(days // self.panel.calendar.period_days)[self.rows]
            return np.where(before >= 0, np.log(self._multipliers[before]), 0.0)

        return self._once(days, find)

    def faded(self, what: Fading, daily_memory: float) -> Floats:
        def find() -> Floats:
            values, memory = np.log(self._multipliers), daily_memory**self.panel.calendar.period_days
            values = discount(values) if what == "discount" else values
            return self.panel.remembered("average", memory, values, np.zeros(len(values)))[self.rows]

        return self._once((what, daily_memory), find)

    def category_mean(self, what: Moment) -> Floats:
        if what not in self._means:
            values = self._gaps if what == "gap" else np.log(self._multipliers[self._span]) ** (1 + (what == "square"))
            self._means[what] = group_sum(self._cell, self._shares * values)[self._cell[self._positions]]
        return self._means[what]

    @property
    def share(self) -> Floats:
        return self._shares[self._positions]

    @cached_property
    def _shares(self) -> Floats:
        """Among the series that have a row in the period."""
        weight = self.weight[self.panel.series[self._span]]  # type: ignore[index]
        return ratio(weight, group_sum(self._cell, weight)[self._cell])

    @cached_property
    def _gaps(self) -> Floats:
        price = self.panel.price if self.charged is None else self.charged
        return np.log(price[self._span] / self.form.references(self.panel, self.charged)[self._span])

    @property
    def _cell(self) -> Ints:
        panel, span = self.panel, self._span
        return self._once("cell", lambda: group_codes(panel.period[span], panel.group_of_series[panel.series[span]]))  # type: ignore[return-value,arg-type]

    @property
    def _multipliers(self) -> Floats:
        if self.charged is None:
            return self.panel.multiplier
        return self._once("all", lambda: self.charged / self.panel.list_price)  # type: ignore[operator]

    @cached_property
    def _span(self) -> slice:
        """Every row of the periods that the rows cover."""
        period = self.panel.period
        return slice(period.searchsorted(period[self.rows[0]]), period.searchsorted(period[self.rows[-1]], "right"))

    @property
    def _positions(self) -> Ints | slice:
        span = self._span
        return slice(None) if span.stop - span.start == len(self.rows) else self.rows - span.start

    def _once(self, key: object, find: Callable[[], Floats]) -> Floats:
        if key not in self._known:
            self._known[key] = find()
        return self._known[key]


@dataclass
class _Momentary(Prices):
    logged: LoggedPrices
    multiplier: Floats
    curvature: Floats | float

    def _gap(self) -> Floats:
        return self.logged.gap + self.log_price - self.logged.log_price

    def earlier(self, days: int) -> Floats:
        return self.logged.earlier(days)

    def faded(self, what: Fading, daily_memory: float) -> Floats:
        return self.logged.faded(what, daily_memory)

    def category_mean(self, what: Moment) -> Floats:
        return self.logged.category_mean(what) + self.logged.share * (getattr(self, what) - getattr(self.logged, what))
