"""A fitted demand model, held as plain tables so that it can be stored and read back whole."""

from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, t_quantile
from pricing_pipeline.core.demand.equation_fit import CLEAR, LIKELY
from pricing_pipeline.core.demand.response import Response
from pricing_pipeline.core.market.calendar import WEEKDAYS, Calendar
from pricing_pipeline.core.market.equation import Anchor, Family, Supply
from pricing_pipeline.core.market.groups import Groups, group_of, shares_within
from pricing_pipeline.core.market.logged_prices import Form
from pricing_pipeline.core.market.overrides import BIASED_BY_OVERRIDES
from pricing_pipeline.core.market.panel import ZEROS_ABSENT
from pricing_pipeline.core.market.prices import REMEMBERED_DAYS, HeldPrices
from pricing_pipeline.core.market.shop import STANDING, Measure, Shop
from pricing_pipeline.core.market.terms import CROSS, MEMORY, PRICE_TERMS, term_named

Evidence = Literal["randomised", "observational"]
MemorySource = Literal["estimated", "settings", "reference_price", "unused"]
_USUAL_CROSS_ERROR = 0.35


@dataclass(frozen=True)
class Model:
    """The facts that hold for the whole shop."""

    family: Family
    anchor: Anchor
    memory: float
    memory_source: MemorySource
    plain: bool
    pooled: bool
    separates_switching: bool
    cross_shrinkage: float
    cross_variance_saved: float
    time_effects: bool
    evidence: Evidence
    lacks_zeros: bool
    biased_by_overrides: bool
    rows: int
    draws: int
    degrees_of_freedom: int
    weekend: float
    shock: float
    shared_level_variance: float
    lowest_multiplier: float
    highest_multiplier: float
    next_date: pd.Timestamp
    period_days: int


@dataclass(frozen=True)
class DemandFit:
    """Each field but the model is the table of that name, after `demand_`."""

    model: Model
    products: pd.DataFrame
    slopes: pd.DataFrame
    series: pd.DataFrame
    outlook: pd.DataFrame
    recent_prices: pd.DataFrame
    parameters: pd.DataFrame = field(default_factory=pd.DataFrame)
    terms: pd.DataFrame = field(default_factory=pd.DataFrame)
    covariance: pd.DataFrame = field(default_factory=pd.DataFrame)
    departures: pd.DataFrame = field(default_factory=pd.DataFrame)
    anchors: pd.DataFrame = field(default_factory=pd.DataFrame)
    misfits: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def anchor(self) -> Anchor:
        return self.model.anchor

    @property
    def long_run(self) -> pd.Series:
        """The row of `summary()` for the long-run slope."""
        return self.parameters.set_index("term").loc["long_run"]

    @property
    def memory_days(self) -> float:
        """How long customers remember a price, on average."""
        return 0.0 if self.anchor == "none" else self.model.period_days / (1 - self.model.memory)

    @cached_property
    def first_response(self) -> tuple[float, float]:
        """The slope on the first day of one product's new price, and the half-width of its 95% interval."""
        return self.slope_across_evidence(is_new=True)

    def slope_across_evidence(self, *, is_new: bool = False, with_category: bool = False) -> tuple[float, float]:
        """Of score and log visits together, from the lowest price to the highest; and its 95% half-width."""
        ends = np.array([self.model.lowest_multiplier, self.model.highest_multiplier])
        prices = HeldPrices(ends, 1.0 if is_new else ends, float(with_category), {}, is_new)
        slopes = self.response.slopes
        weights = np.array([np.diff(term_named(name).column(prices))[0] for name in slopes])
        weights /= max(np.diff(prices.log_price)[0], 1e-9)
        variance = max(weights @ self.covariance_of(list(slopes)) @ weights, 0)
        slope = weights @ [each.mean() for each in slopes.values()]
        return float(slope), t_quantile(self.model.degrees_of_freedom) * float(np.sqrt(variance))

    @cached_property
    def has_positive_slope(self) -> bool:
        """At once, or surely in the long run. Long memory can leave that slope above zero by chance alone."""
        slope, half_width = self.slope_across_evidence()
        return self.first_response[0] >= 0 or slope - half_width > 0

    @property
    def selection_bias(self) -> str | None:
        """Why the rows that were fitted are not a fair sample, if they are not."""
        if self.model.lacks_zeros:
            return ZEROS_ABSENT
        return BIASED_BY_OVERRIDES if self.model.biased_by_overrides else None

    @property
    def has_cross_effects(self) -> bool:
        """Whether products clearly respond to their category's prices."""
        return any(term_named(name).is_one_of(CROSS) for name in self.terms.loc[self.terms["chance"] >= CLEAR, "term"])

    @property
    def unseen_switching(self) -> float:
        """How much steeper than fitted the cross slope may well be, beyond what a usual experiment leaves open.

        With no categories it is nearly always that open, so there it counts only once the draws point to switching.
        """
        is_suspected = (self.terms.loc[self.terms["term"] == CROSS.name, "chance"] >= LIKELY).any()
        if self.products["category"].isna().all() and not is_suspected:
            return 0.0
        variance = self.covariance_of([CROSS.name])[0, 0]
        return float(np.sqrt(max(variance - _USUAL_CROSS_ERROR**2, 0)))

    def summary(self) -> pd.DataFrame:
        """The catalogue's average of each term that the shop clearly has, with its 95% interval."""
        return self.parameters.copy()

    def by_product(self) -> pd.DataFrame:
        """Each product's slopes, for those terms."""
        clear = set(self.parameters["term"]).difference(PRICE_TERMS)
        table = self.products[["product_id", *PRICE_TERMS, "long_run_std_error", "evidence"]]
        return table.assign(**{name: slope for name, slope in self.response.slopes.items() if name in clear})

    def covariance_of(self, terms: list[str]) -> Floats:
        """Zero for a term that was not estimated."""
        row, column = (pd.Index(terms).get_indexer(self.covariance[name]) for name in ("term", "other_term"))
        matrix = np.zeros((len(terms) + 1,) * 2)  # the last row and column take the other terms
        matrix[row, column] = self.covariance["covariance"]
        return matrix[:-1, :-1]

    def per_product(self, column: str) -> dict[str, Floats]:
        """A column of `slopes`, by term."""
        (term, names), ids = pd.factorize(self.slopes["term"]), pd.Index(self.products["product_id"])
        values = np.zeros((len(names), len(ids)))
        values[term, ids.get_indexer(self.slopes["product_id"])] = self.slopes[column]
        return dict(zip(names, values, strict=True))

    @cached_property
    def response(self) -> Response:
        model, slopes = self.model, self.per_product("slope")
        slopes = {name: slope for name, slope in slopes.items() if name != MEMORY}
        return Response(Form(model.anchor, model.memory), slopes, self.series["share"].to_numpy())

    @cached_property
    def shop(self) -> Shop:
        """The series on sale, from the day after the logs end. If any have costs, those alone, by margin."""
        has_cost = self.series["on_sale"] & self.series["unit_cost"].notna()
        return self.shop_of(self.series.index[has_cost], "margin") if has_cost.any() else self.revenue_shop

    @property
    def revenue_shop(self) -> Shop:
        return self.shop_of(self.series.index[self.series["on_sale"]], "revenue")

    def shop_of(self, numbers: pd.Index, measure: Measure) -> Shop:
        model, everything = self.model, self.series
        series, calendar = everything.loc[numbers], Calendar(np.datetime64(model.next_date, "D"), model.period_days)
        product = pd.Index(self.products["product_id"]).get_indexer(series["product_id"])
        share = shares_within(group_of(everything), (everything["share"] * everything["on_sale"]).to_numpy())
        curves = np.ones((self.outlook["week"].max() + 1, self.outlook["season"].max() + 1))
        curves[self.outlook["week"], self.outlook["season"]] = self.outlook["factor"]
        supply = Supply.of(series, model.shock)
        is_limited = series["supply"].notna().any() or (series["availability"] != 1).any()
        return Shop(
            calendar=calendar,
            ids=series[["product_id", "store_id", "category"]],
            measure=measure,
            family=model.family,
            anchor=model.anchor,
            memory=model.memory,
            weekend=model.weekend,
            slopes={name: slope[product] for name, slope in self.response.slopes.items()},
            groups=Groups.of(series, share[numbers]),
            traffic=np.array([series[f"traffic_{name}"] for name in WEEKDAYS], dtype=float),
            outlook=curves[:, series["season"]] * series["today"].to_numpy(),
            before=self._before(calendar.periods_in(REMEMBERED_DAYS))[:, numbers],
            supply=supply if is_limited else None,
            **{name: series[name].to_numpy() for name in STANDING},
        )

    def _before(self, periods: int) -> Floats:
        """(periods, series) log multipliers."""
        changes, table = self.recent_prices, np.full((periods, len(self.series)), np.nan)
        table[periods - changes["periods_ago"], changes["series"]] = np.log(changes["multiplier"])
        table[0] = np.nan_to_num(table[0])
        for period in range(1, periods):
            table[period] = np.where(np.isnan(table[period]), table[period - 1], table[period])
        return table

    def tables(self) -> dict[str, pd.DataFrame]:
        frames = {each.name: getattr(self, each.name) for each in fields(self)}
        frames["model"] = pd.DataFrame([asdict(self.model)])
        return {f"demand_{name}": frame for name, frame in frames.items()}

    @classmethod
    def from_tables(cls, tables: dict[str, pd.DataFrame]) -> Self:
        frames = {name.removeprefix("demand_"): frame for name, frame in tables.items()}
        frames["products"] = frames["products"].sort_values("product_id", ignore_index=True)
        frames["series"] = frames["series"].set_index("series", drop=False).rename_axis(None).sort_index()
        return cls(model=Model(**frames.pop("model").to_dict("records")[0]), **frames)

    def __repr__(self) -> str:
        model = self.model
        return f"DemandFit({model.family}, anchor={model.anchor})\n{self.parameters.to_string(index=False)}"
