"""A model to plan experiments with, before there is any evidence, and the logs that it would give."""

from contextlib import suppress

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats
from pricing_pipeline.core.demand.baseline import Baseline
from pricing_pipeline.core.demand.fit import slope_table
from pricing_pipeline.core.demand.glm import ROUGH, fit_glm
from pricing_pipeline.core.demand.linearised import Cells, linearise
from pricing_pipeline.core.demand.response import Response
from pricing_pipeline.core.demand.result import DemandFit, Model
from pricing_pipeline.core.demand.sample import build_sample, sales_of
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.market.ladder import Recorded
from pricing_pipeline.core.market.logged_prices import STATIC, usual_form
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.shop import Shop

ASSUMED_SLOPES = {"long_run": -1.6, "short_run": -2.5}


def assumed_fit(panel: Panel) -> DemandFit:
    """The shop's own sales, traffic and prices, with typical slopes in place of fitted ones."""
    form, sales = usual_form(panel), sales_of(panel, np.ones_like(panel.trusted))
    slopes = {name: np.full(len(panel.products), slope) for name, slope in ASSUMED_SLOPES.items()}
    baseline = Baseline(panel, sales, Response(form, slopes))
    model = Model(
        family=sales.family,
        anchor=form.anchor,
        memory=form.memory,
        memory_source="settings",
        plain=True,
        pooled=True,
        separates_switching=False,
        cross_shrinkage=0.0,
        cross_variance_saved=0.0,
        time_effects=False,
        evidence="observational",
        lacks_zeros=False,
        biased_by_overrides=False,
        rows=0,
        draws=0,
        degrees_of_freedom=1,
        weekend=baseline.levels.weekend,
        shock=0.0,
        shared_level_variance=0.0,
        lowest_multiplier=1.0,
        highest_multiplier=1.0,
        next_date=pd.Timestamp(panel.calendar.date_of(np.array(panel.n_periods))),
        period_days=panel.calendar.period_days,
    )
    tables = slope_table(baseline), baseline.series(), baseline.outlook.table(), baseline.recent_prices()
    return DemandFit(model, panel.products, *tables)


def planning_shop(panel: Panel, fit: DemandFit | None) -> tuple[Shop, str]:
    """The series on sale, and whether its slopes are fitted or assumed. Slopes from history would mislead."""
    if fit and fit.model.evidence == "randomised" and not fit.has_positive_slope:
        return fit.shop.beyond_evidence(), "fitted"
    shop = assumed_fit(panel).shop
    if shop.ids.empty:
        raise NotIdentifiedError("No product has usable rows at the end of the logs.")
    return shop, "assumed"


def noise_of(panel: Panel, fit: DemandFit | None) -> tuple[float, float]:
    """The dispersion of the latest half year's rows, and the variance of products' weekly shocks."""
    wanted = panel.period >= panel.n_periods - panel.calendar.periods_in(182)
    form = fit.response.form if fit else STATIC
    with suppress(NotIdentifiedError):
        sample = build_sample(panel, sales_of(panel, wanted), wanted, time_effects=panel.n_series > 2)
        prices = sample.price_terms(form)
        prices = {name: prices[name] for name in sample.independent(prices)}
        # Drawn prices have shown how products differ, which would otherwise pass for noise.
        is_known = fit and fit.model.evidence == "randomised"
        offset = (
            fit.response.effect(fit.response.prices(panel, sample.rows), sample.product) if fit and is_known else 0.0
        )
        glm = fit_glm(sample.outcome, prices | sample.controls, sample.effects, offset=offset, tolerance=ROUGH)
        linearised = linearise(Cells(sample), glm)
        return linearised.dispersion, linearised.shock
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
        list_price=shop.list_price,
        list_price_inferred=False,
        unit_cost=shop.unit_cost if shop.measure == "margin" else 0.0,
        tax_rate=shop.tax_rate if shop.measure == "margin" else 0.0,
    )
    unknown = np.full(prices.size, np.nan)
    return Panel(
        calendar=shop.calendar,
        catalogue=catalogue,
        series=series,
        period=period,
        price=prices.ravel(),
        list_price=shop.list_price[series],
        regular_price=shop.list_price[series],
        unit_cost=catalogue["unit_cost"].to_numpy()[series],
        units=units.ravel(),
        sessions=sessions.ravel() if shop.family == "binomial" else unknown,
        stock=unknown,
        proxy=unknown,
        probability=probability.ravel(),
        assigned=unknown,
        assignment=period // hold * count + series,
        recorded=Recorded(np.full(prices.size, -1), np.zeros((0, 1)), np.zeros((0, 1))),
        supplied_reference=unknown,
        controls={},
        trusted=np.ones(prices.size, bool),
    )
