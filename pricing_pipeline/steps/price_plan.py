"""Plan prices, or say why the evidence allows no plan."""

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import group_codes, group_first, group_sum
from pricing_pipeline.core.checks.identification import doubts_about
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.tables import (
    BASIS,
    EVIDENCE,
    POSITIVE,
    PRODUCT,
    STORE,
    count,
    day,
    flag,
    interval,
    number,
    table,
    text,
)
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.evaluation.simulator import run_policy
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.studies.plan import (
    plan_by_series,
    plan_spells,
    plan_status,
    plan_table,
    reason_to_withhold,
    rule_costs,
)
from pricing_pipeline.graph.segment import Inputs
from pricing_pipeline.graph.step import Result, segment_step

_CONFLICTS_LISTED = 500

PRICE_PLAN = table(
    "price_plan",
    "The price to charge in each period of the horizon. Empty where the evidence does not allow a plan.",
    date=day("The period."),
    product_id=PRODUCT,
    store_id=STORE,
    multiplier=number("Of list price.", POSITIVE),
    price=number("To charge.", POSITIVE),
    evidence=EVIDENCE,
)

PLAN_SPELLS = table(
    "plan_spells",
    "The plan, in a row for each spell at one price, as in price_plan.csv.",
    date=day("The spell's first day."),
    until=day("Its last."),
    **{name: PRICE_PLAN.columns[name] for name in ("product_id", "store_id", "multiplier", "price", "evidence")},
)

PLAN_PRODUCTS = table(
    "plan_products",
    "The plan, in a row per series.",
    product_id=PRODUCT,
    store_id=STORE,
    category=text("The product's category.", nullable=True),
    list_price=number("Its list price."),
    today_price=number("Its regular price today."),
    last_price=number("The last price charged, which may have been drawn or on sale."),
    first_price=number("The plan's first price."),
    final_price=number("Its last."),
    is_cycled=flag("Whether it goes both up and down."),
    lowest_price=number("Its lowest."),
    highest_price=number("Its highest."),
    mean_multiplier=number("Over the horizon."),
    changes=count("Changes of price after the first period."),
    edge=text("top or bottom, if it settles at an end of the ladder: the best price may lie beyond.", nullable=True),
    earned=number("What the model expects over the horizon."),
    change=number("Beyond today's prices."),
    neighbours=number("What its new price adds to the rest of its category, whose own rows count that."),
    gain=number("Beyond the rule."),
    **BASIS,
)

TESTED_PRICES = table(
    "tested_prices",
    "What each product sold at each price that was drawn for it, over all its stores.",
    product_id=PRODUCT,
    multiplier=number("Of list price, to the nearest 0.01."),
    price=number("The mean charged."),
    periods=count("Rows of logs."),
    units=number("The mean sold in one."),
)

PLAN_STATUS = table(
    "plan_status",
    "Whether there is a plan, and of what kind, in one row.",
    planned=flag("Whether price_plan has rows."),
    reason=text("Why not, and what would change that.", nullable=True),
    style=text("constant, unless high_low wins by more than the noise.", nullable=True),
    high_low_lead=number("What the optimal calendar earns beyond constant prices.", nullable=True),
    **interval("that lead", "lead_", nullable=True),
    lead_chance=number("The share of parameter draws in which it leads.", nullable=True),
    high_low_lead_percent=number("The lead, as a percentage.", nullable=True),
)

RULE_COSTS = table(
    "rule_costs",
    "What the optimal calendar would gain if one rule were lifted.",
    rule=text("The rule."),
    cost=number("Over the horizon."),
    series_affected=count("Series whose prices it changes."),
    **BASIS,
)


@segment_step(
    PRICE_PLAN,
    PLAN_STATUS,
    PLAN_PRODUCTS,
    PLAN_SPELLS,
    RULE_COSTS,
    TESTED_PRICES,
    deps=["segment_files", "held_out_rows", "demand_parameters"],
    group="decisions",
    checks={"rules": "The rules leave every product a price."},
)
def price_plan(inputs: Inputs) -> Result:
    settings = inputs.settings.plan
    try:
        lineup = inputs.lineup
    except NotIdentifiedError as error:
        return _withheld(str(error))
    scope, evidence = lineup.scope, lineup.fit.model.evidence
    doubts = doubts_about(lineup.fit)
    if reason := reason_to_withhold(scope, evidence, doubts, settings.aim, settings.allow_observational):
        return _withheld(reason)
    by_series = plan_by_series(
        scope, lineup.plan, run_policy(scope.shop, lineup.rule(scope), scope.periods).earned, evidence
    )
    tables = {
        "price_plan": plan_table(scope, lineup.plan, evidence),
        "plan_spells": plan_spells(scope, lineup.plan, evidence),
        "plan_status": plan_status(lineup.plan),
        "plan_products": by_series,
        "tested_prices": _tested_prices(inputs.panel),
        "rule_costs": rule_costs(scope, inputs.settings.ladder).assign(evidence=evidence),
    }
    conflicts = [
        Finding("rules", "warning", message, product_id=product) for product, message in scope.conflicts.items()
    ]
    gain = f"gain over today's prices ({inputs.money(by_series['measure'].iloc[0])}, over {settings.days} days)"
    return Result(tables, {"evidence": evidence, gain: float(by_series["change"].sum())}, conflicts[:_CONFLICTS_LISTED])


def _tested_prices(panel: Panel) -> pd.DataFrame:
    rows = np.flatnonzero(panel.randomised & panel.trusted)
    product, cents = (
        panel.product_of_series[panel.series[rows]],
        np.rint(100 * panel.drawn_multiplier[rows]).astype(int),
    )
    cell = group_codes(product, cents)
    first, periods = group_first(cell), np.bincount(cell)
    means = {name: group_sum(cell, getattr(panel, name)[rows]) / periods for name in ("price", "units")}
    return panel.products.iloc[product[first]].assign(multiplier=cents[first] / 100, periods=periods, **means)


def _withheld(reason: str) -> Result:
    return Result({"plan_status": pd.DataFrame({"planned": [False], "reason": [reason]})}, {"withheld": reason})
