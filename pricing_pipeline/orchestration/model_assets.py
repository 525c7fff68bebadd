"""Assets that fit demand and value policies."""

from contextlib import suppress

import numpy as np

from pricing_pipeline.checks.results import check_agreement, check_backtest, check_candidate_support
from pricing_pipeline.contracts.demand import BACKTEST, CALIBRATION, FIT_COMPARISON, FIT_TABLES
from pricing_pipeline.contracts.policies import (
    POLICY_ESTIMATES,
    POLICY_PATHS,
    POLICY_PRODUCTS,
    POLICY_VALUES,
    Q_LEARNING_PRICES,
)
from pricing_pipeline.errors import NotIdentifiedError
from pricing_pipeline.evaluation.off_policy import estimate_policies
from pricing_pipeline.evaluation.rewards import Reward
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.step import Made, table_asset
from pricing_pipeline.policies.preset import Constant
from pricing_pipeline.policies.protocol import Policy
from pricing_pipeline.policies.rules import EndedRung
from pricing_pipeline.studies import backtest as backtesting
from pricing_pipeline.studies.fit_comparison import compare_fits
from pricing_pipeline.studies.lineup import LEARNED
from pricing_pipeline.studies.policy_comparison import beside_the_logs, compare_policies


@table_asset(*FIT_TABLES, deps=["checked_logs"], group="demand")
def demand_parameters(session: Session) -> Made:
    fit = session.audit.fit
    if fit is None:
        raise NotIdentifiedError("See the identification check.")
    estimates = dict(zip(fit.parameters["term"], fit.parameters["estimate"].tolist(), strict=True))
    return Made(fit.tables(), {**estimates, "evidence": fit.model.evidence, "anchor": fit.anchor})


@table_asset(FIT_COMPARISON, deps=["demand_parameters"], group="demand")
def fit_comparison(session: Session) -> Made:
    return Made({"fit_comparison": compare_fits(session.panel, session.require_fit(), session.settings.model.options)})


@table_asset(
    BACKTEST,
    CALIBRATION,
    deps=["demand_parameters"],
    group="demand",
    checks={"backtest": "On weeks that it has not seen, the model is no worse than one that ignores price."},
)
def backtest(session: Session) -> Made:
    scores, calibration = backtesting.backtest(session.panel, session.require_fit(), session.settings.model.options)
    figures = {"improvement": float(scores["improvement"].iloc[0])}
    return Made({"backtest": scores, "calibration": calibration}, figures, check_backtest(scores))


@table_asset(
    POLICY_ESTIMATES,
    deps=["demand_parameters"],
    group="policies",
    checks={"zero_propensity": "Each candidate needs only prices that could have been drawn."},
)
def policy_estimates(session: Session) -> Made:
    panel, policies = session.panel, _candidates_for_logs(session)
    has_cost = ~np.isnan(panel.unit_cost)
    reward: Reward = "revenue"
    if session.settings.plan.aim == "margin" and has_cost[panel.randomised | ~panel.randomised.any()].any():
        panel, reward = panel.trusting(panel.trusted & has_cost), "margin"
    table = estimate_policies(panel, session.fit, policies, reward, LEARNED)
    sustained = table[(table["estimator"] == "sustained") & table["percent"].notna()]
    figures = {f"{row.policy} sustained %": float(row.percent) for row in sustained.itertuples()}
    named = ["rule", *LEARNED, *(policy.name for policy in session.candidates)]
    return Made({"policy_estimates": table}, figures, check_candidate_support(table, named))


@table_asset(
    POLICY_VALUES,
    POLICY_PATHS,
    POLICY_PRODUCTS,
    Q_LEARNING_PRICES,
    deps=["demand_parameters", "policy_estimates"],
    group="policies",
    checks={"simulator_agreement": "At each policy's prices, the logs earned what the model expects."},
)
def policy_values(session: Session) -> Made:
    tables, estimates = compare_policies(session.lineup), session.store.read(POLICY_ESTIMATES)
    values = tables["policy_values"] = beside_the_logs(
        tables["policy_values"], estimates, not session.lineup.plan.is_high_low
    )
    figures = {f"{row.policy} {row.measure}": float(getattr(row, row.measure)) for row in values.itertuples()}
    return Made(tables, {"evidence": values["evidence"].iloc[0], **figures}, check_agreement(estimates))


def _candidates_for_logs(session: Session) -> list[Policy]:
    settings = session.settings
    with_defaults = settings.simulator.default_candidates or not settings.candidates
    asked_for = {each.policy for each in settings.candidates}
    ladder, endings = settings.ladder, settings.rules.price_endings
    policies: list[Policy] = [
        EndedRung(rung, ladder, endings) if endings else Constant(rung) for rung in ladder if with_defaults
    ]
    if session.panel.randomised.any():
        with suppress(NotIdentifiedError):
            policies += [policy for policy in session.lineup.for_logs() if with_defaults or policy.name in asked_for]
    return [*policies, *session.candidates] or [Constant(1.0)]
