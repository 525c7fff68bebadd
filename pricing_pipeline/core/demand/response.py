"""How demand responds to prices: the slopes, and all that their columns depend on."""

from dataclasses import dataclass, field, replace

import numpy as np

from pricing_pipeline.core.arrays import Floats, Ints
from pricing_pipeline.core.market.logged_prices import NUDGE, Form, LoggedPrices
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.prices import Prices
from pricing_pipeline.core.market.terms import (
    ANCHOR_TERMS,
    CROSS_SHORT_RUN,
    MEMORY,
    price_effect,
    term_named,
)


@dataclass(frozen=True)
class Response:
    form: Form
    slopes: dict[str, Floats]  # by term, for each product
    weight: Floats | None = None  # of each series in its category's price index
    controls: dict[str, float] = field(default_factory=dict)

    def prices(self, panel: Panel, rows: Ints, charged: Floats | None = None) -> LoggedPrices:
        return LoggedPrices(panel, rows, self.form, self.weight, charged)

    def effect(self, prices: Prices, product: Ints, *, on_visits: bool = False) -> Floats:
        """On the score of rows of these products, or on their log visits."""
        own = {name: each[product] for name, each in self.slopes.items() if term_named(name).on_visits == on_visits}
        return price_effect(own, prices, on_visits=on_visits)

    def column(self, name: str, prices: Prices, product: Ints) -> Floats:
        """Of a term, or of the memory."""
        if name == MEMORY and isinstance(prices, LoggedPrices):
            return self.memory_column(prices, product)
        return term_named(name).column(prices)

    def memory_column(self, prices: LoggedPrices, product: Ints) -> Floats:
        """The derivative of the score in the memory."""
        terms = [
            term.name for term in (*ANCHOR_TERMS[self.form.anchor][1:], CROSS_SHORT_RUN) if term.name in self.slopes
        ]
        part = replace(self, slopes={name: self.slopes[name] for name in terms})
        moved = part.effect(prices.under(prices.form.nudged()), product) - part.effect(prices, product)
        return np.broadcast_to(moved / NUDGE, len(product))
