"""Plan prices, or say why the evidence allows no plan."""

import pandas as pd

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
    last_price=number("The price before the plan."),
    first_price=number("The plan's first price."),
    lowest_price=number("Its lowest."),
    highest_price=number("Its highest."),
    mean_multiplier=number("Over the horizon."),
    changes=count("Changes of price after the first period."),
    edge=text("top or bottom, if it settles at an end of the ladder: the best price may lie beyond.", nullable=True),
    earned=number("What the model expects over the horizon."),
    gain=number("Beyond the rule."),
    **BASIS,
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
        "rule_costs": rule_costs(scope, inputs.settings.ladder).assign(evidence=evidence),
    }
    conflicts = [
        Finding("rules", "warning", message, product_id=product) for product, message in scope.conflicts.items()
    ]
    gain = f"gain ({inputs.money(by_series['measure'].iloc[0])}, over {settings.days} days)"
    return Result(tables, {"evidence": evidence, gain: float(by_series["gain"].sum())}, conflicts[:_CONFLICTS_LISTED])


def _withheld(reason: str) -> Result:
    return Result({"plan_status": pd.DataFrame({"planned": [False], "reason": [reason]})}, {"withheld": reason})
