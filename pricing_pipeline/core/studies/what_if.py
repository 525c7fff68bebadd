"""What a change of prices or costs would do, against today's prices."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_any, group_codes, group_sum
from pricing_pipeline.core.contracts.tables import EVIDENCE, interval, number, table, text
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.core.evaluation.simulator import Uncertainty
from pricing_pipeline.core.market.shop import Shop
from pricing_pipeline.core.policies.paths import price_paths
from pricing_pipeline.core.policies.preset import PriceChange, Promotions
from pricing_pipeline.core.policies.protocol import Policy
from pricing_pipeline.core.policies.rules import ROUNDING
from pricing_pipeline.core.studies.scope import by_size

WHAT_IF = table(
    "what_if",
    "A change, against today's prices.",
    outcome=text("What is counted.", among=("units", "revenue", "margin")),
    baseline=number("What the shop should have at today's prices and costs."),
    change=number("What the change adds to that, neighbours included."),
    **interval("the change"),
    neighbours=number("The part of it that falls on products whose prices stay."),
    evidence=EVIDENCE,
    warning=text("Why the figures may be further off than the interval says.", nullable=True),
)
_SERIES_DRAWN, _GROUPS_DRAWN, _DRAWS = 60, 15, 120
_OFF_BY = 0.1  # of what a category's series gain and lose; what it takes to hold in benchmarks.what_if
_SAME = 1e-9


def value_change(fit: DemandFit, policy: Policy, days: int, cost_change: float = 0.0) -> pd.DataFrame:
    """Costs change for the series that a PriceChange names, or else for all."""
    shop = fit.revenue_shop
    periods, today = shop.calendar.periods_in(days), shop.today_price
    prices = price_paths(shop, policy, periods) * (today if isinstance(policy, Promotions) else shop.list_price)
    is_moved: Bools = np.abs(prices - today).max(axis=(0, 1)) > _SAME
    prices = np.where(is_moved, prices, today)
    is_dearer = (policy.covers(shop.ids) if isinstance(policy, PriceChange) else True) & bool(cost_change)
    cost = shop.unit_cost * (1 + cost_change * is_dearer)
    outcomes = ["units", "revenue", *["margin"] * bool(np.isfinite(cost).any())]

    baseline = _totals(shop, np.broadcast_to(today, (periods, 1, len(today))), shop.unit_cost)[:, 0]
    change, low, high = np.zeros_like(baseline), *np.zeros((2, len(baseline)))
    is_felt = group_any(shop.groups.group, is_moved)[shop.groups.group] if shop.has("category") else is_moved
    if (felt := np.flatnonzero(is_felt | is_dearer)).size:
        change[:, felt] = _totals(shop.only(felt), prices[..., felt], cost[felt]).mean(axis=1) - baseline[:, felt]
        series, weight = _sample(shop.groups.group[felt], is_moved[felt], baseline[1, felt] + _SAME)
        sample, series = shop.only(felt).sample(series, weight), felt[series]
        shops = Uncertainty(fit).draw(sample, _DRAWS, is_whole=2 * len(felt) > len(today))
        steady, path = np.broadcast_to(today[series], (periods, 1, len(series))), prices[:, :1, series]
        by_draw, at_fit = (
            (_totals(each, path, cost[series]) - _totals(each, steady, sample.unit_cost)) @ weight
            for each in (shops, sample)
        )
        low, high = np.quantile(by_draw - at_fit, [0.025, 0.975], axis=1)
        # No category responds just as the model's terms say, and the more its sales shift, the more that matters.
        shifted = np.linalg.norm(
            group_sum(shop.groups.group, np.abs(change)) if shop.has("category") else change, axis=1
        )
        doubt = _OFF_BY * shifted * is_moved.any()
        low, high = -np.hypot(low, doubt), np.hypot(high, doubt)
        if shop.supply and shop.supply.adds_up[felt].any() and np.ptp(prices, axis=0).any():
            # The model spreads stock evenly over the horizon, but a short cut may sell all that has piled up.
            free = replace(shop.only(felt), supply=None)
            steady = np.broadcast_to(today[felt], (periods, 1, len(felt)))
            gap = (_totals(free, prices[..., felt], cost[felt]) - _totals(free, steady, free.unit_cost)).mean(axis=1)
            gap = gap.sum(axis=1) - change.sum(axis=1)
            low, high = low + gap.clip(max=0), high + gap.clip(min=0)
    total = change.sum(axis=1)
    figures = {"baseline": baseline.sum(axis=1), "change": total, "ci_low": total + low, "ci_high": total + high}
    figures["neighbours"] = change[:, ~(is_moved | is_dearer)].sum(axis=1)
    rows = pd.DataFrame(figures).head(len(outcomes))
    return rows.assign(outcome=outcomes, evidence=fit.model.evidence, warning=_warning(fit, shop, prices, is_moved))


def _totals(shop: Shop, prices: Floats, cost: Floats) -> Floats:
    """Units, revenue and margin, each by run or draw and by series. A series with no cost adds no margin."""
    units, margin = shop.units_along(prices), np.nan_to_num(replace(shop, unit_cost=cost).unit_margin(prices))
    return np.array([units.sum(axis=0), (units * prices).sum(axis=0), (units * margin).sum(axis=0)])


def _sample(group: Ints, is_moved: Bools, size: Floats) -> tuple[Ints, Floats]:
    """Some whole groups, and of each some series that move and some that stay; with how many each stands for."""
    if len(group) <= _SERIES_DRAWN:
        return np.arange(len(group)), np.ones(len(group))
    group = group_codes(group)
    groups, stands_for = by_size(group_sum(group, size * (is_moved + 1e-3)), _GROUPS_DRAWN)
    parts = [
        (np.flatnonzero((group == each) & (is_moved == moves)), weight)
        for each, weight in zip(groups, stands_for, strict=True)
        for moves in (True, False)
    ]
    parts = [(series, weight) for series, weight in parts if len(series)]
    picks = [(series, weight, *by_size(size[series], max(_SERIES_DRAWN // len(parts), 2))) for series, weight in parts]
    return np.concatenate([series[at] for series, _, at, _ in picks]), np.concatenate(
        [weight * own for _, weight, _, own in picks]
    )


def _warning(fit: DemandFit, shop: Shop, prices: Floats, is_moved: Bools) -> str | None:
    slack = ROUNDING * shop.list_price
    is_outside = ((prices < shop.lowest_tested - slack) | (prices > shop.highest_tested + slack)).any(axis=(0, 1))
    untested = shop.ids["product_id"][is_outside & is_moved].unique()
    doubts = {
        "This rests on observational evidence: no price was drawn at random, so it may be far off, even in sign.": (
            fit.model.evidence == "observational"
        ),
        "In these logs sales rise with price, so the figures cannot be trusted.": fit.has_positive_slope,
        str(fit.selection_bias): bool(fit.selection_bias),
        "The model fails a check on the drawn prices; see the report.": bool(len(fit.misfits)),
        f"The new prices lie outside those tested for {counted(len(untested), 'product')} ({some_of(untested, 3)}), "
        "so their effect is a guess.": bool(len(untested)),
        "Margin leaves out the products that have no cost.": 0 < np.isnan(shop.unit_cost).mean() < 1,
    }
    return " ".join(doubt for doubt, applies in doubts.items() if applies) or None
