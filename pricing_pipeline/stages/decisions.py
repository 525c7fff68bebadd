"""Stages that plan prices, and ask what could go wrong."""

import pandas as pd

from pricing_pipeline.core.checks.identification import doubts_about
from pricing_pipeline.core.contracts.decisions import (
    EXPLORATION_COSTS,
    PLAN_PRODUCTS,
    PLAN_SPELLS,
    PLAN_STATUS,
    POLICY_REGRETS,
    PRICE_PLAN,
    PROMOTION_TRAP,
    ROBUSTNESS,
    RULE_COSTS,
    SENSITIVITY,
)
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.evaluation.simulator import run_policy
from pricing_pipeline.core.studies.exploration import exploration_costs, promotion_trap
from pricing_pipeline.core.studies.plan import plan_by_series, plan_spells, plan_status, plan_table, reason_to_withhold
from pricing_pipeline.core.studies.rule_costs import rule_costs
from pricing_pipeline.core.studies.scenarios import scenarios_of
from pricing_pipeline.core.studies.sensitivity import study_sensitivity
from pricing_pipeline.stages.analysis import Analysis
from pricing_pipeline.stages.stage import Made, stage

_CONFLICTS_LISTED = 500


@stage(
    SENSITIVITY,
    POLICY_REGRETS,
    ROBUSTNESS,
    EXPLORATION_COSTS,
    PROMOTION_TRAP,
    deps=["policy_values"],
    group="decisions",
)
def sensitivity(analysis: Analysis) -> Made:
    lineup, settings = analysis.lineup, analysis.settings
    scenarios = scenarios_of(
        analysis.panel, lineup.fit, lineup.scope, settings.model.options, settings.simulator.start == "list"
    )
    tables = study_sensitivity(lineup, list(scenarios))
    tables |= {
        "exploration_costs": exploration_costs(lineup, settings.ladder),
        "promotion_trap": promotion_trap(lineup),
    }
    return Made(
        tables, {"evidence": lineup.fit.model.evidence, "worst_regret": float(tables["sensitivity"]["regret"].max())}
    )


@stage(
    PRICE_PLAN,
    PLAN_STATUS,
    PLAN_PRODUCTS,
    PLAN_SPELLS,
    RULE_COSTS,
    deps=["demand_parameters"],
    group="decisions",
    checks={"rules": "The rules leave every product a price."},
)
def price_plan(analysis: Analysis) -> Made:
    settings = analysis.settings.plan
    try:
        lineup = analysis.lineup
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
        "rule_costs": rule_costs(scope, analysis.settings.ladder).assign(evidence=evidence),
    }
    conflicts = [
        Finding("rules", "warning", message, product_id=product) for product, message in scope.conflicts.items()
    ]
    return Made(tables, {"evidence": evidence, "gain": float(by_series["gain"].sum())}, conflicts[:_CONFLICTS_LISTED])


def _withheld(reason: str) -> Made:
    return Made({"plan_status": pd.DataFrame({"planned": [False], "reason": [reason]})}, {"withheld": reason})
