"""Value each candidate from the logs."""

from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from pricing_pipeline.core.checks.model_fit import cut_by_segments
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.tables import flag, interval, number, table, text
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.evaluation.off_policy import estimate_policies
from pricing_pipeline.core.evaluation.rewards import Reward
from pricing_pipeline.core.policies.preset import Constant
from pricing_pipeline.core.policies.protocol import Policy
from pricing_pipeline.core.policies.rules import EndedRung
from pricing_pipeline.core.studies.lineup import LEARNED
from pricing_pipeline.graph.segment import Inputs
from pricing_pipeline.graph.step import Result, segment_step

POLICY_ESTIMATES = table(
    "policy_estimates",
    "What each candidate would have earned per randomised row, from the logs.",
    policy=text("The policy."),
    estimator=text("How it was estimated.", among=("ips", "snips", "direct", "doubly_robust", "sustained")),
    estimate=number("Mean reward per row; null if unsupported.", nullable=True),
    **interval("the estimate", nullable=True),
    effective_sample_size=number("In draws."),
    status=text("How far to trust it.", among=("ok", "unreliable", "unsupported")),
    reason=text("Why it is not ok.", nullable=True),
    horizon=text("one_step values charging the price for a moment; sustained, holding it."),
    largest_weight=number("Of any row.", nullable=True),
    logged_value=number("The mean reward of the prices that were charged.", nullable=True),
    difference=number("The estimate, less the logged value.", nullable=True),
    **interval("the difference", "difference_", nullable=True),
    percent=number("The difference, as a percentage of the logged value.", nullable=True),
    **interval("the percentage", "percent_", nullable=True),
    logs_less_model=number("What the logs earned at these prices, beyond the model's expectation.", nullable=True),
    logs_less_model_reach=number("Half the width of its 95% interval.", nullable=True),
    reward=text("What is averaged."),
    anchor=text("The anchor that the estimate relies on, if any.", nullable=True),
    in_sample=flag("Whether the policy was learned from these logs, so that they cannot confirm it."),
)


@segment_step(
    POLICY_ESTIMATES,
    deps=["segment_files", "held_out_rows", "demand_parameters"],
    group="policies",
    checks={"zero_propensity": "Each candidate needs only prices that could have been drawn."},
)
def policy_estimates(inputs: Inputs) -> Result:
    panel, policies = inputs.panel, _candidates_for_logs(inputs)
    has_cost = ~np.isnan(panel.unit_cost)
    reward: Reward = "revenue"
    if inputs.settings.plan.aim == "margin" and has_cost[panel.randomised | ~panel.randomised.any()].any():
        panel, reward = panel.trusting(panel.trusted & has_cost), "margin"
    table = estimate_policies(panel, inputs.fit, policies, reward, LEARNED)
    if inputs.segment.cut_categories:
        table.loc[table["status"] == "ok", ["status", "reason"]] = (
            "unreliable",
            cut_by_segments(inputs.segment.cut_categories),
        )
    sustained = table[(table["estimator"] == "sustained") & table["percent"].notna()]
    figures = {f"{row.policy}, held (% of logged {reward})": float(row.percent) for row in sustained.itertuples()}
    named = ["rule", *LEARNED, *(policy.name for policy in inputs.candidates)]
    return Result({"policy_estimates": table}, figures, check_candidate_support(table, named))


def _candidates_for_logs(inputs: Inputs) -> list[Policy]:
    settings = inputs.settings
    with_defaults = settings.simulator.default_candidates or not settings.candidates
    asked_for = {each.policy for each in settings.candidates}
    ladder, endings = settings.ladder, settings.rules.price_endings
    policies: list[Policy] = [
        EndedRung(rung, ladder, endings) if endings else Constant(rung) for rung in ladder if with_defaults
    ]
    if inputs.panel.randomised.any():
        with suppress(NotIdentifiedError):
            policies += [policy for policy in inputs.lineup.for_logs() if with_defaults or policy.name in asked_for]
    return [*policies, *inputs.candidates] or [Constant(1.0)]


def check_candidate_support(estimates: pd.DataFrame, names: Collection[str]) -> Iterator[Finding]:
    """For the named candidates; held_out_rows has spoken for the rungs."""
    for row in estimates[estimates["policy"].isin(names) & (estimates["estimator"] == "ips")].itertuples():
        if row.status == "unsupported" and "could not draw" in row.reason:
            yield Finding(
                "zero_propensity",
                "info" if row.in_sample or row.policy == "rule" else "warning",
                f"'{row.policy}' cannot be valued from the logs. {row.reason} Add those prices to the next experiment.",
            )
