"""A model to plan experiments with, before there is any evidence, and the logs that it would give."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.demand.baseline import baseline_of
from pricing_pipeline.core.demand.form import STATIC, usual_form
from pricing_pipeline.core.demand.glm import ROUGH, fit_glm
from pricing_pipeline.core.demand.result import DemandFit, Model
from pricing_pipeline.core.demand.sample import build_sample, sales_of
from pricing_pipeline.core.demand.working import linearise
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.recorded import Recorded
from pricing_pipeline.core.market.shop import Shop

ASSUMED_SLOPES = {"long_run": -1.6, "short_run": -2.5, "loss_extra": 0.0}


def assumed_fit(panel: Panel) -> DemandFit:
    """The shop's own sales, traffic and prices, with typical slopes in place of fitted ones."""
    form, sales = usual_form(panel), sales_of(panel, np.ones_like(panel.trusted))
    products = panel.products[["product_id"]].assign(**ASSUMED_SLOPES)
    baseline = baseline_of(panel, sales, form, ASSUMED_SLOPES, products)
    model = Model(
        family=sales.family,
        anchor=form.anchor,
        memory=form.memory,
        memory_source="settings",
        pooled=True,
        time_effects=False,
        evidence="observational",
        lacks_zeros=False,
        rows=0,
        draws=0,
        degrees_of_freedom=1,
        weekend=baseline.weekend,
        shared_level_variance=0.0,
        lowest_multiplier=1.0,
        highest_multiplier=1.0,
        next_date=pd.Timestamp(panel.calendar.date_of(np.array(panel.n_periods))),
        period_days=panel.calendar.period_days,
    )
    return DemandFit(model, pd.DataFrame(), pd.DataFrame(), pd.DataFrame(), products, baseline.series)


def planning_shop(panel: Panel, fit: DemandFit | None) -> tuple[Shop, str]:
    """The series on sale, and whether its slopes are fitted or assumed. Slopes from history would mislead."""
    if fit and fit.model.evidence == "randomised" and not fit.has_positive_slope:
        return fit.shop, "fitted"
    shop = assumed_fit(panel).shop
    if shop.ids.empty:
        raise NotIdentifiedError("No product has usable rows at the end of the logs.")
    return shop, "assumed"


def noise_of(panel: Panel, fit: DemandFit | None) -> tuple[float, float]:
    """The dispersion of the latest half year's rows, and the variance of products' weekly shocks."""
    wanted = panel.period >= panel.n_periods - panel.calendar.periods_in(182)
    form = replace(usual_form(panel), anchor=fit.anchor, memory=fit.model.memory) if fit else STATIC
    with suppress(NotIdentifiedError):
        sample = build_sample(panel, sales_of(panel, wanted), wanted, time_effects=panel.n_series > 2)
        prices = form.price_terms(sample)
        prices = {name: prices[name] for name in sample.independent(prices)}
        working = linearise(
            sample, fit_glm(sample.outcome, prices | sample.controls, sample.effects, tolerance=ROUGH), prices
        )
        return working.dispersion, working.shock
    return 1.0, 0.0


def simulated_panel(
    shop: Shop, prices: Floats, units: Floats, sessions: Floats, probability: Floats, hold: int
) -> Panel:
    """From (periods, series) arrays. Each series is a product of its own."""
    periods, count = prices.shape
    series, period = np.tile(np.arange(count), periods), np.arange(periods).repeat(count)
    catalogue = shop.ids.reset_index(drop=True).assign(
        product_id=pd.array([f"{number:06d}" for number in range(count)], "str"),
        min_price=np.nan,
        max_price=np.nan,
        list_price_inferred=False,
    )
    unknown = np.full(prices.size, np.nan)
    return Panel(
        calendar=shop.calendar,
        catalogue=catalogue,
        series=series,
        period=period,
        price=prices.ravel(),
        list_price=shop.list_price[series],
        unit_cost=(shop.unit_cost if shop.measure == "margin" else np.zeros(count))[series],
        units=units.ravel(),
        sessions=sessions.ravel() if shop.family == "binomial" else unknown,
        proxy=unknown,
        probability=probability.ravel(),
        assignment=period // hold * count + series,
        recorded=Recorded(np.full(prices.size, -1), np.zeros((0, 1)), np.zeros((0, 1))),
        supplied_reference=unknown,
        controls={},
        trusted=np.ones(prices.size, bool),
    )
