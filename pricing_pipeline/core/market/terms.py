"""The terms of the demand equation. Each knows its column, its prior and its meaning in words.

To add a term, define it here and list it in `optional_terms`. The fit, the simulator, the estimates, the plan and
the report find it by name. Every column is zero in a shop that has always charged list price.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Literal

import numpy as np

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.market.equation import Anchor
from pricing_pipeline.core.market.prices import Prices, discount

Topic = Literal["price", "reference", "curve", "category", "earlier"]
_ON_VISITS, _STEP = "visits_", "step_"


@dataclass(frozen=True)
class Term:
    name: str
    topic: Topic
    meaning: str
    column: Callable[[Prices], Floats]
    chance: float = 1.0  # that a shop has it, before any evidence
    scale: float = np.inf  # of a large slope, in a shop that has it
    mean: float = 0.0  # before any evidence, of a term that is certain
    on_visits: bool = False

    @property
    def is_step(self) -> bool:
        return self.name.removeprefix(_ON_VISITS).startswith(_STEP)

    def is_one_of(self, *terms: "Term") -> bool:
        """On sales or on visits."""
        return self.name.removeprefix(_ON_VISITS) in [term.name for term in terms]

    def for_visits(self) -> "Term":
        """No term is certain to move visits, and all but the price itself seldom do."""
        chance = 0.5 if self.topic == "price" else min(self.chance, 0.5) / 3
        meaning = f"Visits: {self.meaning[0].lower()}{self.meaning[1:]}"
        return replace(
            self, name=_ON_VISITS + self.name, meaning=meaning, chance=chance, scale=min(self.scale, 3), on_visits=True
        )


def _category_spread(prices: Prices) -> Floats:
    return prices.category_mean("square") - prices.category_mean("log_price") ** 2


def _category_skew(prices: Prices) -> Floats:
    mean = prices.category_mean("log_price")
    return prices.category_mean("cube") - mean * (3 * prices.category_mean("square") - 2 * mean**2)


def _stocking_up(name: str, when: str, column: Callable[[Prices], Floats], chance: float) -> Term:
    return Term(f"stocking_up_{name}", "earlier", f"The response to discounts {when}", column, chance, 1.5)


LONG_RUN = Term("long_run", "price", "The lasting response to the product's own price", lambda p: p.log_price)
SHORT_RUN = Term("short_run", "reference", "The extra response while a price is new", lambda p: p.gap)
LOSS_EXTRA = Term("loss_extra", "reference", "The further response to a new rise", lambda p: np.maximum(p.gap, 0.0))
CROSS = Term(
    "cross", "category", "The response to the category's prices", lambda p: p.category_mean("log_price"), 0.6, 3.0
)
CHANCE_OF_ONE_GROUP = 0.15  # of that term, in a shop with no categories
CROSS_SHORT_RUN = Term(
    "cross_short_run",
    "category",
    "The extra response while the category's prices are new",
    lambda p: p.category_mean("gap"),
    0.1,
    2.0,
)
# price_index.py says when these four are asked about.
CROSS_SPREAD = Term(
    "cross_spread", "category", "The response to gaps between the category's prices", _category_spread, 0.3, 4.0
)
CROSS_SKEW = Term("cross_skew", "category", "The response to one price far from its category's", _category_skew)
CROSS_BEND = Term(
    "cross_bend",
    "category",
    "A bend that cancels when the whole category moves",
    lambda p: p.square * (p.category_mean("square") > 0) - p.category_mean("square"),
    0.7,
    4.0,
)
CROSS_FAR = Term(
    "cross_far", "category", "A bend in the response to the category", lambda p: p.category_mean("log_price") ** 2
)
# Without an anchor, it keeps the door open for a reference effect too weak to have been chosen.
CARRY_OVER = Term(
    "carry_over", "earlier", "The response to recent prices", lambda p: p.moving_average("log_price", 0.9), 0.2, 1.5
)
BEND = Term("bend", "curve", "How the response steepens or flattens with price", lambda p: p.square, 0.3, 5.0)
_BENDS = (
    BEND,
    Term("discount_extra", "curve", "The extra response to a price below list", lambda p: p.discount, 0.1, 2.0),
)
_EARLIER = (
    Term("last_week", "earlier", "The response to the price a week before", lambda p: p.earlier(7), 0.08, 1.5),
    _stocking_up("1_week", "a week before", lambda p: discount(p.earlier(7)), 0.15),
    _stocking_up("2_weeks", "two weeks before", lambda p: discount(p.earlier(14)), 0.08),
    _stocking_up(
        "4_weeks", "three and four weeks before", lambda p: discount(p.earlier(21)) + discount(p.earlier(28)), 0.04
    ),
    _stocking_up("days", "over the last days", lambda p: p.moving_average("discount", 0.85), 0.08),
    _stocking_up("weeks", "over the last weeks", lambda p: p.moving_average("discount", 0.95), 0.04),
)
HIGHER_ORDER = (CROSS_SPREAD, CROSS_SKEW, CROSS_BEND, CROSS_FAR)
_BY_NAME = {
    term.name: term
    for term in (
        LONG_RUN,
        SHORT_RUN,
        LOSS_EXTRA,
        CROSS,
        CROSS_SHORT_RUN,
        CARRY_OVER,
        *HIGHER_ORDER,
        *_BENDS,
        *_EARLIER,
    )
}

ANCHOR_TERMS: dict[Anchor, tuple[Term, ...]] = {
    "none": (LONG_RUN,),
    "average": (LONG_RUN, SHORT_RUN),
    "loss_averse": (LONG_RUN, SHORT_RUN, LOSS_EXTRA),
    "lowest": (LONG_RUN, SHORT_RUN),
}
PRICE_TERMS = tuple(term.name for term in ANCHOR_TERMS["loss_averse"])
MEMORY = "memory"  # no term, but to first order it acts as one, whose column is the derivative in it


def optional_terms(anchor: Anchor, rungs: Sequence[float]) -> list[Term]:
    """Those that the data may or may not show."""
    steps = [step(low, high) for low, high in pairwise(rungs)]
    return [CROSS, CARRY_OVER if anchor == "none" else CROSS_SHORT_RUN, *_BENDS, *steps, *_EARLIER]


def step(low: float, high: float) -> Term:
    """A threshold somewhere between two rungs. The ramp stops short of both, which rounded prices miss by a little."""
    start, width = low + 0.2 * (high - low), 0.6 * (high - low)

    def height(multiplier: Floats | float) -> Floats:
        return np.clip((multiplier - start) / width, 0, 1)

    meaning = f"A step between {low:.2f} and {high:.2f} of list price"
    return Term(f"{_STEP}{low:.2f}_{high:.2f}", "curve", meaning, lambda p: height(p.multiplier) - height(1), 0.06, 0.3)


@cache
def term_named(name: str) -> Term:
    if name.startswith(_ON_VISITS):
        return term_named(name.removeprefix(_ON_VISITS)).for_visits()
    return step(*map(float, name.split("_")[1:])) if name.startswith(_STEP) else _BY_NAME[name]


def is_term_name(name: str) -> bool:
    try:
        term_named(name)
    except (KeyError, TypeError, ValueError):
        return False
    return True


def ways_to_differ(terms: Sequence[Term]) -> list[dict[Term, float]]:
    """The directions in which products' or categories' slopes may depart from the shop's."""
    ways = [{term: 1.0} for term in terms if not term.is_one_of(*HIGHER_ORDER)]
    pair = [term for term in terms if term.is_one_of(LONG_RUN, CROSS)]
    # More switching, with the same response to the whole category's price.
    return [*ways, dict(zip(pair, (-1.0, 1.0), strict=True))] if len(pair) == 2 else ways


def columns_of(terms: Iterable[Term], prices: Prices) -> dict[str, Floats]:
    return {term.name: term.column(prices) for term in terms}


def price_effect(slopes: Mapping[str, Floats | float], prices: Prices, *, on_visits: bool = False) -> Floats:
    """On the score, or on log visits."""
    terms = (term for term in map(term_named, slopes) if term.on_visits == on_visits)
    total = np.zeros(())
    for term in terms:
        part = np.asarray(slopes[term.name] * term.column(prices))
        total = np.add(total, part, out=part if part.shape == total.shape else None) if total.ndim or total else part
    return total
