"""Which rows give the price effect, and whether each date gets an intercept."""

from contextlib import suppress

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, distinct_count
from pricing_pipeline.core.demand.glm import ROUGH, Glm
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.demand.outcome import Outcome
from pricing_pipeline.core.demand.sample import Sample, build_sample, sales_of
from pricing_pipeline.core.errors import NotIdentifiedError, some_of
from pricing_pipeline.core.market.logged_prices import STATIC, usual_form
from pricing_pipeline.core.market.panel import Panel

_COST_OF_A_DATE = 3.0  # in dispersion-adjusted deviance: chance gains 1, and all but never 3
_MOST_FIXED_CHANCES = 20  # distinct ones; a bandit logs far more, and its prices do drift together
_BEYOND_CHANCE = 3.0  # times the share of variation in price that draws have in common by chance
_LEAST_VARIATION_LEFT = 0.1  # by date effects, of the variation in price


def evidence_sample(panel: Panel, options: ModelOptions) -> tuple[Outcome, Sample]:
    """The randomised rows alone where they can give a price effect; otherwise every row."""
    if panel.randomised.any() and not panel.randomised.all():
        with suppress(NotIdentifiedError):
            return sample_of(panel, panel.randomised, options)
    return sample_of(panel, np.ones_like(panel.randomised), options)


def sample_of(panel: Panel, wanted: Bools, options: ModelOptions) -> tuple[Outcome, Sample]:
    """The wanted rows, with date effects where they fit better and leave the price effect in sight."""
    sales = sales_of(panel, wanted)
    plain = build_sample(panel, sales, wanted)
    if options.time_effects is not False:
        try:
            dated = build_sample(panel, sales, wanted, time_effects=True, earlier=plain)
            _require_price_variation(dated)
            left = 1.0 if options.time_effects else _price_variation(dated) / _price_variation(plain)
            if options.time_effects or (left >= _LEAST_VARIATION_LEFT and _move_together_unduly(plain, left)):
                return sales, dated.with_effects(dated.effects, has_free_dates=True)
            if left >= _LEAST_VARIATION_LEFT and _dates_help(plain, dated, options):
                # In a shop of one category, free dates would absorb the response to the category's prices.
                is_free = not dated.is_randomised and panel.category_of_product.any()
                return sales, dated.with_effects(dated.effects, has_free_dates=bool(is_free))
            return sales, plain
        except NotIdentifiedError:
            if options.time_effects:
                _require_price_variation(plain)  # the plainer reason first
                raise
    _require_price_variation(plain)
    return sales, plain


def _require_price_variation(sample: Sample) -> None:
    if sample.identifies(STATIC):
        return
    if sample.varies(sample.price_terms(STATIC)):
        raise NotIdentifiedError(
            f"Prices move only together with {some_of(sample.controls)}, so the two effects cannot be told "
            "apart. Randomise prices, product by product."
        )
    if sample.effects.dates is not None:
        raise NotIdentifiedError(
            "Prices change only sitewide, so date effects absorb them. Randomise prices product by "
            "product, or set time_effects = false."
        )
    raise NotIdentifiedError(
        "There is no variation in price: no product's price moves against its list price. "
        "Randomise prices for some weeks."
    )


def _move_together_unduly(plain: Sample, left: float) -> bool:
    """Draws with fixed probabilities seldom move together. An unlogged rise in list prices does, and is no evidence."""
    is_fixed_split = plain.is_randomised and len(pd.unique(plain.panel.probability[plain.rows])) <= _MOST_FIXED_CHANCES
    return is_fixed_split and 1 - left > _BEYOND_CHANCE / distinct_count(plain.product)


def _dates_help(plain: Sample, dated: Sample, options: ModelOptions) -> bool:
    usual = usual_form(plain.panel, options.memory)
    form = usual if options.anchor != "none" and dated.identifies(usual) else STATIC
    without, with_dates = plain.fit(form, ROUGH), dated.fit(form, ROUGH)
    # Deviances, because date effects drop the dates on which nothing sold, which they fit exactly.
    gain = _deviance(plain, without) - _deviance(dated, with_dates)
    added = with_dates.parameters - without.parameters
    return gain / max(1.0, with_dates.dispersion()) > _COST_OF_A_DATE * max(added, 1)


def _deviance(sample: Sample, glm: Glm) -> float:
    return float(sample.outcome.deviance(sample.outcome.units - glm.residual).sum())


def _price_variation(sample: Sample) -> float:
    return float(np.sum(sample.effects.partial_out(sample.latest_prices.log_price[None]) ** 2))
