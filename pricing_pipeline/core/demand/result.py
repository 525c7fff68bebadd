"""A fitted demand model, held as plain tables so that it can be stored and read back whole."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, Ints, t_quantile
from pricing_pipeline.core.market.calendar import WEEKDAYS, Calendar
from pricing_pipeline.core.market.equation import PRICE_TERMS, Anchor, Family
from pricing_pipeline.core.market.shop import STANDING, Measure, Shop

Evidence = Literal["randomised", "observational"]
MemorySource = Literal["estimated", "settings", "reference_price", "unused"]
SHARED_TERMS = [*PRICE_TERMS, "memory"]


@dataclass(frozen=True)
class Model:
    """The facts that hold for the whole shop."""

    family: Family
    anchor: Anchor
    memory: float
    memory_source: MemorySource
    pooled: bool
    time_effects: bool
    evidence: Evidence
    lacks_zeros: bool
    rows: int
    draws: int
    degrees_of_freedom: int
    weekend: float
    shared_level_variance: float
    lowest_multiplier: float
    highest_multiplier: float
    next_date: pd.Timestamp
    period_days: int


@dataclass(frozen=True)
class DemandFit:
    model: Model
    parameters: pd.DataFrame
    covariance: pd.DataFrame  # term, other_term, covariance
    anchors: pd.DataFrame
    products: pd.DataFrame
    series: pd.DataFrame

    @property
    def anchor(self) -> Anchor:
        return self.model.anchor

    @property
    def long_run(self) -> pd.Series:
        """The row of `summary()` for the long-run slope."""
        return self.parameters.set_index("term").loc["long_run"]

    @property
    def first_response(self) -> tuple[float, float]:
        """The slope on the first day of a new price, and the reach of its 95% interval."""
        terms = ["long_run", "short_run"]
        reach = t_quantile(self.model.degrees_of_freedom) * np.sqrt(max(self.covariance_of(terms).sum(), 0))
        return float(self.products[terms].mean().sum()), float(reach)

    @cached_property
    def has_positive_slope(self) -> bool:
        """At once, or surely in the long run. Long memory can leave that slope above zero by chance alone."""
        return bool(self.first_response[0] >= 0 or self.long_run["ci_low"] > 0)

    def summary(self) -> pd.DataFrame:
        """The catalogue's average of each term, with its 95% interval."""
        return self.parameters.copy()

    def by_product(self) -> pd.DataFrame:
        """Each product's slopes."""
        return self.products[["product_id", *PRICE_TERMS, "long_run_std_error", "evidence"]].copy()

    def covariance_of(self, terms: list[str]) -> Floats:
        """Zero for a term that was not estimated."""
        matrix = self.covariance.pivot(index="term", columns="other_term", values="covariance")
        return matrix.reindex(index=terms, columns=terms, fill_value=0.0).to_numpy()

    def own_covariance_of(self, product_ids: pd.Series | pd.Index) -> Floats:
        """(products, 2, 2): of each one's departures in long_run and short_run."""
        own = self.products.set_index("product_id").loc[product_ids]
        entries = ["own_long_run_variance", "own_covariance", "own_covariance", "own_short_run_variance"]
        return own[entries].to_numpy().reshape(-1, 2, 2)

    def slopes_of(self, product: Ints) -> dict[str, Floats]:
        """For products by their position."""
        return {name: self.products[name].to_numpy()[product] for name in PRICE_TERMS}

    @cached_property
    def shop(self) -> Shop:
        """The series on sale, from the day after the logs end. If any have costs, those alone, by margin."""
        has_cost = self.series["on_sale"] & self.series["unit_cost"].notna()
        return self.shop_of(self.series.index[has_cost], "margin") if has_cost.any() else self.revenue_shop

    @property
    def revenue_shop(self) -> Shop:
        return self.shop_of(self.series.index[self.series["on_sale"]], "revenue")

    def shop_of(self, numbers: pd.Index, measure: Measure) -> Shop:
        model, series = self.model, self.series.loc[numbers]
        slopes = self.products.set_index("product_id").loc[series["product_id"]]
        return Shop(
            calendar=Calendar(np.datetime64(model.next_date, "D"), model.period_days),
            ids=series[["product_id", "store_id", "category"]],
            measure=measure,
            family=model.family,
            anchor=model.anchor,
            memory=model.memory,
            weekend=model.weekend,
            slopes={name: slopes[name].to_numpy() for name in PRICE_TERMS},
            traffic=np.array([series[f"traffic_{name}"] for name in WEEKDAYS], dtype=float),
            **{name: series[name].to_numpy() for name in STANDING},
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        frames = {field.name: getattr(self, field.name) for field in fields(self)}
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
