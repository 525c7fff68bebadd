"""Stages that fit demand and value policies."""

from contextlib import suppress

import numpy as np

from pricing_pipeline.core.checks.model_fit import cut_by_segments
from pricing_pipeline.core.checks.results import check_agreement, check_backtest, check_candidate_support
from pricing_pipeline.core.contracts.demand import BACKTEST, CALIBRATION, FIT_COMPARISON, FIT_TABLES
from pricing_pipeline.core.contracts.policies import (
    POLICY_ESTIMATES,
    POLICY_PATHS,
    POLICY_PRODUCTS,
    POLICY_VALUES,
    Q_LEARNING_PRICES,
)
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.evaluation.off_policy import estimate_policies
from pricing_pipeline.core.evaluation.rewards import Reward
from pricing_pipeline.core.policies.preset import Constant, require_known_names
from pricing_pipeline.core.policies.protocol import Policy
from pricing_pipeline.core.policies.rules import EndedRung
from pricing_pipeline.core.studies import backtest as backtesting
from pricing_pipeline.core.studies.fit_comparison import compare_fits
from pricing_pipeline.core.studies.lineup import LEARNED
from pricing_pipeline.core.studies.policy_comparison import beside_the_logs, compare_policies
from pricing_pipeline.stages.analysis import Analysis
from pricing_pipeline.stages.stage import Made, stage


@stage(*FIT_TABLES, deps=["checked_logs"], group="demand")
def demand_parameters(analysis: Analysis) -> Made:
    fit = analysis.audit.fit
    if fit is None:
        raise NotIdentifiedError("See the identification check.")
    estimates = dict(zip(fit.parameters["term"], fit.parameters["estimate"].tolist(), strict=True))
    return Made(fit.tables(), {**estimates, "evidence": fit.model.evidence, "anchor": fit.anchor})


@stage(FIT_COMPARISON, deps=["demand_parameters"], group="demand")
def fit_comparison(analysis: Analysis) -> Made:
    return Made(
        {"fit_comparison": compare_fits(analysis.panel, analysis.require_fit(), analysis.settings.model.options)}
    )


@stage(
    BACKTEST,
    CALIBRATION,
    deps=["demand_parameters"],
    group="demand",
    checks={"backtest": "On weeks that it has not seen, the model is no worse than one that ignores price."},
)
def backtest(analysis: Analysis) -> Made:
    scores, calibration = backtesting.backtest(analysis.panel, analysis.require_fit(), analysis.settings.model.options)
    figures = {"improvement": float(scores["improvement"].iloc[0])}
    return Made({"backtest": scores, "calibration": calibration}, figures, check_backtest(scores))


@stage(
    POLICY_ESTIMATES,
    deps=["demand_parameters"],
    group="policies",
    checks={"zero_propensity": "Each candidate needs only prices that could have been drawn."},
)
def policy_estimates(analysis: Analysis) -> Made:
    panel, policies = analysis.panel, _candidates_for_logs(analysis)
    for candidate in analysis.candidates if analysis.is_whole_shop else ():
        require_known_names(candidate, panel.products)
    has_cost = ~np.isnan(panel.unit_cost)
    reward: Reward = "revenue"
    if analysis.settings.plan.aim == "margin" and has_cost[panel.randomised | ~panel.randomised.any()].any():
        panel, reward = panel.trusting(panel.trusted & has_cost), "margin"
    table = estimate_policies(panel, analysis.fit, policies, reward, LEARNED)
    if analysis.cut_categories:
        table.loc[table["status"] == "ok", ["status", "reason"]] = (
            "unreliable",
            cut_by_segments(analysis.cut_categories),
        )
    sustained = table[(table["estimator"] == "sustained") & table["percent"].notna()]
    figures = {f"{row.policy} sustained %": float(row.percent) for row in sustained.itertuples()}
    named = ["rule", *LEARNED, *(policy.name for policy in analysis.candidates)]
    return Made({"policy_estimates": table}, figures, check_candidate_support(table, named))


@stage(
    POLICY_VALUES,
    POLICY_PATHS,
    POLICY_PRODUCTS,
    Q_LEARNING_PRICES,
    deps=["demand_parameters", "policy_estimates"],
    group="policies",
    checks={"simulator_agreement": "At each policy's prices, the logs earned what the model expects."},
)
def policy_values(analysis: Analysis) -> Made:
    tables, estimates = compare_policies(analysis.lineup), analysis.store.read(POLICY_ESTIMATES)
    values = tables["policy_values"] = beside_the_logs(
        tables["policy_values"], estimates, not analysis.lineup.plan.is_high_low
    )
    figures = {f"{row.policy} {row.measure}": float(getattr(row, row.measure)) for row in values.itertuples()}
    return Made(tables, {"evidence": values["evidence"].iloc[0], **figures}, check_agreement(estimates))


def _candidates_for_logs(analysis: Analysis) -> list[Policy]:
    settings = analysis.settings
    with_defaults = settings.simulator.default_candidates or not settings.candidates
    asked_for = {each.policy for each in settings.candidates}
    ladder, endings = settings.ladder, settings.rules.price_endings
    policies: list[Policy] = [
        EndedRung(rung, ladder, endings) if endings else Constant(rung) for rung in ladder if with_defaults
    ]
    if analysis.panel.randomised.any():
        with suppress(NotIdentifiedError):
            policies += [policy for policy in analysis.lineup.for_logs() if with_defaults or policy.name in asked_for]
    return [*policies, *analysis.candidates] or [Constant(1.0)]
