"""Run a policy through a model of the shop.

Sales are expectations, not samples. For a policy that neither draws its prices nor learns, one pass
is exact. For the others it is the mean over sampled paths of prices.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.paths import price_paths
from pricing_pipeline.core.policies.protocol import Policy

LONGEST_HORIZON_DAYS = 1100


@dataclass(frozen=True)
class Run:
    shop: Shop
    paths: Floats  # (periods, runs, series) multipliers

    @cached_property
    def figures(self) -> dict[str, Floats]:
        """Each is (periods, series)."""
        price = self.paths * self.shop.list_price
        units = self.shop.units_along(price)
        by_run = {
            "multiplier": self.paths,
            "price": price,
            "units": units,
            "revenue": units * price,
            "margin": units * self.shop.unit_margin(price),
        }
        return {name: values[:, 0] if values.shape[1] == 1 else values.mean(axis=1) for name, values in by_run.items()}

    @property
    def earned(self) -> Floats:
        """By series, in the shop's measure."""
        return self.figures[self.shop.measure].sum(axis=0)

    def table(self, **labels: str) -> pd.DataFrame:
        """A row per period and series."""
        return calendar_table(self.shop, self.figures, labels)


def run_policy(shop: Shop, policy: Policy, periods: int) -> Run:
    return Run(shop, price_paths(shop, policy, periods))


def calendar_table(shop: Shop, columns: dict[str, Floats], labels: dict[str, str]) -> pd.DataFrame:
    """From (periods, series) arrays."""
    periods, count = next(iter(columns.values())).shape
    series = np.tile(np.arange(count), periods)
    keys = {
        "date": shop.calendar.date_of(np.arange(periods)).astype("datetime64[ns]").repeat(count),
        **{name: shop.ids[name].array.take(series) for name in ("product_id", "store_id")},
    }
    figures = {name: values.ravel() for name, values in columns.items()}
    texts = {name: pd.array([text], "str").take(np.zeros_like(series)) for name, text in labels.items()}
    return pd.DataFrame(keys | figures | texts, copy=False)
