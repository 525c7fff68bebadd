"""A fitted demand model, held as plain tables so that it can be stored and read back whole."""

from dataclasses import asdict, dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from pricing_pipeline.arrays import Floats
from pricing_pipeline.market.calendar import WEEKDAYS, Calendar
from pricing_pipeline.market.equation import PRICE_TERMS, Anchor, Family
from pricing_pipeline.market.shop import Measure, Shop

Evidence = Literal["randomised", "observational"]


@dataclass(frozen=True)
class Model:
    """The facts that hold for the whole shop."""

    family: Family
    anchor: Anchor
    memory: float
    memory_source: Literal["estimated", "settings", "reference_price", "unused"]
    pooled: bool
    time_effects: bool
    evidence: Evidence
    rows: int
    degrees_of_freedom: int
    weekend: float
    shared_level_variance: float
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

    def shop(self, measure: Measure | None = None) -> Shop:
        """The series on sale, from the day after the logs end. Margin covers those with a cost."""
        model = self.model
        series = self.series[self.series["on_sale"]]
        has_cost = series["unit_cost"].notna()
        measure = measure or ("margin" if has_cost.any() else "revenue")
        series = series[has_cost] if measure == "margin" else series
        slopes = self.products.set_index("product_id").loc[series["product_id"]]
        standing = ("level", "list_price", "unit_cost", "min_price", "max_price", "reference")
        return Shop(
            calendar=Calendar(np.datetime64(model.next_date, "D"), model.period_days),
            ids=series[["product_id", "store_id"]],
            measure=measure,
            family=model.family,
            anchor=model.anchor,
            memory=model.memory,
            weekend=model.weekend,
            slopes={name: slopes[name].to_numpy() for name in PRICE_TERMS},
            traffic=np.array([series[f"traffic_{name}"] for name in WEEKDAYS], dtype=float),
            **{name: series[name].to_numpy() for name in standing},
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        frames = {**vars(self), "model": pd.DataFrame([asdict(self.model)])}
        return {f"demand_{name}": frame for name, frame in frames.items()}

    @classmethod
    def from_tables(cls, tables: dict[str, pd.DataFrame]) -> Self:
        frames = {name.removeprefix("demand_"): frame for name, frame in tables.items()}
        frames["series"] = frames["series"].set_index("series", drop=False).rename_axis(None).sort_index()
        return cls(model=Model(**frames.pop("model").to_dict("records")[0]), **frames)

    def __repr__(self) -> str:
        model = self.model
        return f"DemandFit({model.family}, anchor={model.anchor})\n{self.parameters.to_string(index=False)}"
