"""Where each series stands when the logs end: its level of demand, traffic and reference price.

Levels are refitted on the last weeks with the slopes held, so they take in today's popularity and
the usual effect of controls and dates.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, group_any, group_sum, ratio
from pricing_pipeline.core.demand.form import Form
from pricing_pipeline.core.demand.glm import fit_glm
from pricing_pipeline.core.demand.outcome import CERTAIN, Outcome
from pricing_pipeline.core.demand.sample import Sample, build_sample
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.calendar import WEEKDAYS
from pricing_pipeline.core.market.equation import PRICE_TERMS, next_reference, price_effect
from pricing_pipeline.core.market.ladder import charges
from pricing_pipeline.core.market.panel import Panel

RECENT_DAYS = 84
ON_SALE_DAYS = 28  # a series with no row this late has been withdrawn


@dataclass(frozen=True)
class Baseline:
    series: pd.DataFrame
    weekend: float = 0.0
    weekend_std_error: float | None = None
    shared_level_variance: float = 0.0


def baseline_of(
    panel: Panel,
    sales: Outcome,
    form: Form,
    pooled: dict[str, float],
    by_product: pd.DataFrame,
    fitted: Sample | None = None,
) -> Baseline:
    usable = panel.trusted & (sales.exposure > 0)
    wanted = (panel.period >= _start_of_last(panel, RECENT_DAYS)) & usable
    # History's sale weeks carry a marketing push that randomised slopes do not explain. So a series
    # uses its randomised rows, or else those at list price, where it has some.
    if panel.randomised.any() and (wanted & ~panel.randomised).any():
        for better in (panel.randomised, charges(panel.multiplier, 1.0, panel.list_price) | panel.randomised):
            wanted &= better | ~group_any(panel.series, wanted & better)[panel.series]
    means: dict[str, Floats] = {f"mean_{name}": np.zeros(panel.n_series) for name in (*PRICE_TERMS, "memory")}
    level = np.where(group_any(panel.series, wanted & (sales.units > 0)), CERTAIN, -CERTAIN)
    on_sale = (panel.period[panel.last_row] >= _start_of_last(panel, ON_SALE_DAYS)) & group_any(panel.series, wanted)

    def table(level_variance: Floats | float) -> pd.DataFrame:
        columns = {"on_sale": on_sale, "level": level, "level_variance": level_variance, **means}
        return pd.DataFrame(dict(panel.catalogue) | _standing(panel, sales, form) | columns)

    try:
        sample = build_sample(panel, sales, wanted, earlier=fitted)
    except NotIdentifiedError:
        return Baseline(table(0.0))

    prices = form.price_terms(sample)
    offset = price_effect({name: by_product[name].to_numpy()[sample.product] for name in prices}, prices)
    weekend = {name: values for name, values in sample.controls.items() if name == "weekend"}
    glm = fit_glm(sample.outcome, weekend, sample.effects, offset=offset)
    lift = glm.coefficients.get("weekend", 0.0)

    member = panel.series[sample.rows]
    weight = group_sum(member, glm.variance, panel.n_series)
    level[member] = glm.score - offset - lift * weekend.get("weekend", 0.0)
    for name, values in {**prices, "memory": form.memory_effect(sample, pooled)}.items():
        means[f"mean_{name}"] = ratio(group_sum(member, glm.variance * values, panel.n_series), weight)
    shared = sample.clusters.spread(glm.residual[None], np.ones((1, 1)))[0, 0] / weight.sum() ** 2
    std_error = float(np.sqrt(sample.covariance(glm, weekend)[0, 0])) if weekend else None
    return Baseline(table(ratio(np.array(sample.dispersion(glm)), weight)), lift, std_error, float(shared))


def _start_of_last(panel: Panel, days: int) -> int:
    return max(panel.n_periods - panel.calendar.periods_in(days), 0)


def _standing(panel: Panel, sales: Outcome, form: Form) -> dict[str, np.ndarray]:
    last = panel.last_row
    decay = form.memory ** (panel.n_periods - panel.period[last]).astype(float)
    return {
        "series": np.arange(panel.n_series),
        "list_price": panel.list_price[last],
        "unit_cost": panel.unit_cost[last],
        "price": panel.price[last],
        "reference": next_reference(form.anchor, decay, form.references(panel)[last], panel.price[last]),
        **{f"traffic_{name}": traffic for name, traffic in zip(WEEKDAYS, _traffic(panel, sales), strict=True)},
    }


def _traffic(panel: Panel, sales: Outcome) -> Floats:
    """(7, series): recent exposure per calendar day. A day without a row counts as none."""
    window = np.arange(_start_of_last(panel, RECENT_DAYS), panel.n_periods)
    rows = slice(panel.period.searchsorted(window[0]), None)
    series, count = panel.series[rows], panel.n_series
    known = ~np.isnan(sales.exposure[rows]) & panel.trusted[rows]
    exposure = np.where(known, sales.exposure[rows], 0.0)
    usual = ratio(group_sum(series, exposure, count), group_sum(series, known, count))
    cell = (panel.calendar.weekday_of(np.arange(panel.n_periods)) * count)[panel.period[rows]] + series
    totals = group_sum(cell, np.where(known, exposure, usual[series]), 7 * count).reshape(7, count)

    falls_on = panel.calendar.weekday_of(window) == np.arange(7)[:, None]
    logged = falls_on & (np.bincount(panel.period[rows])[window] > 0)
    # A date missing from a weekday that is nearly always logged is a hole in the feed, not a closed shop.
    is_regular = 3 * logged.sum(axis=1, keepdims=True) >= 2 * falls_on.sum(axis=1, keepdims=True)
    from_each_period = np.where(is_regular, logged, falls_on)[:, ::-1].cumsum(axis=1)[:, ::-1]
    launched = panel.period[panel.first_row]
    days = from_each_period[:, np.maximum(launched - window[0], 0)].astype(float)
    is_open = logged.any(axis=1, keepdims=True) | ~falls_on.any(axis=1, keepdims=True)
    return np.where(days > 0, ratio(totals, days), usual * is_open)
