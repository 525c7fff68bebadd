"""Assets that fit demand and value policies."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pricing_pipeline.checks.identification import doubts_about
from pricing_pipeline.contracts.demand import FIT_COMPARISON, FIT_TABLES
from pricing_pipeline.contracts.results import (
    PLAN_STATUS,
    POLICY_ESTIMATES,
    POLICY_PATHS,
    POLICY_VALUES,
    PRICE_PLAN,
    SENSITIVITY,
)
from pricing_pipeline.errors import NotIdentifiedError
from pricing_pipeline.evaluation.off_policy import estimate_policies
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import Figures, Tables, table_asset
from pricing_pipeline.policies.preset import Constant
from pricing_pipeline.studies.fit_comparison import compare_fits
from pricing_pipeline.studies.plan import plan_prices, reason_to_withhold
from pricing_pipeline.studies.policy_comparison import compare_policies
from pricing_pipeline.studies.sensitivity import sensitivity_of


@table_asset(*FIT_TABLES, deps=["checked_logs"], group="demand")
def demand_parameters(session: Session) -> tuple[Tables, Figures]:
    fit = session.audit.fit
    if fit is None:
        return {}, {}
    estimates = dict(zip(fit.parameters["term"], fit.parameters["estimate"].tolist(), strict=True))
    return fit.tables(), {"evidence": fit.model.evidence, "anchor": fit.anchor, **estimates}


@table_asset(FIT_COMPARISON, deps=["demand_parameters"], group="demand")
def fit_comparison(session: Session) -> tuple[Tables, Figures]:
    if session.fit is None:
        return {}, {}
    return {"fit_comparison": compare_fits(session.panel, session.fit, session.settings.model.options)}, {}


@table_asset(POLICY_ESTIMATES, deps=["checked_logs"], group="policies")
def policy_estimates(session: Session) -> tuple[Tables, Figures]:
    panel, plan = session.panel, session.settings.plan
    candidates, has_cost = [Constant(rung) for rung in plan.ladder], ~np.isnan(panel.unit_cost)
    if plan.aim == "margin" and has_cost[panel.randomised | ~panel.randomised.any()].any():
        table = estimate_policies(replace(panel, trusted=panel.trusted & has_cost), candidates, "margin")
    else:
        table = estimate_policies(panel, candidates, "revenue")
    return {"policy_estimates": table}, {"supported": table.loc[table["status"] != "unsupported", "policy"].nunique()}


@table_asset(POLICY_VALUES, POLICY_PATHS, deps=["demand_parameters"], group="policies")
def policy_values(session: Session) -> tuple[Tables, Figures]:
    try:
        fit, scope = session.simulation()
    except NotIdentifiedError as error:
        return {}, {"skipped": str(error)}
    values, paths = compare_policies(session.panel, fit, scope)
    figures = {f"{row.policy}_{row.measure}": float(getattr(row, row.measure)) for row in values.itertuples()}
    return {"policy_values": values, "policy_paths": paths}, {"evidence": fit.model.evidence, **figures}


@table_asset(SENSITIVITY, deps=["policy_values"], group="decisions")
def sensitivity(session: Session) -> tuple[Tables, Figures]:
    try:
        fit, scope = session.simulation()
    except NotIdentifiedError as error:
        return {}, {"skipped": str(error)}
    table = sensitivity_of(scope, fit.model.evidence)
    return {"sensitivity": table}, {
        "evidence": fit.model.evidence,
        "worst_regret": float(table["regret"].max()),
    }


@table_asset(PRICE_PLAN, PLAN_STATUS, deps=["demand_parameters"], group="decisions")
def price_plan(session: Session) -> tuple[Tables, Figures]:
    plan = session.settings.plan
    try:
        fit, scope = session.simulation()
        doubts = doubts_about(session.panel, fit)
        reason = reason_to_withhold(scope, fit.model.evidence, doubts, plan.aim, plan.allow_observational)
    except NotIdentifiedError as error:
        reason = str(error)
    status = {"plan_status": pd.DataFrame({"planned": [reason is None], "reason": [reason]})}
    if reason:
        return status, {"withheld": reason}
    return status | {"price_plan": plan_prices(scope, fit.model.evidence)}, {"evidence": fit.model.evidence}


MODEL_ASSETS = [demand_parameters, fit_comparison, policy_estimates, policy_values, sensitivity, price_plan]
