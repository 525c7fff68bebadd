"""Value each policy in the simulator."""

from collections.abc import Iterator

import pandas as pd

from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.tables import (
    EVIDENCE,
    MEASURE,
    PRODUCT,
    STORE,
    count,
    day,
    interval,
    number,
    table,
    text,
)
from pricing_pipeline.core.evaluation.model_assisted import CLEAR_OF_NOISE
from pricing_pipeline.core.studies.lineup import beside_the_logs, compare_policies
from pricing_pipeline.graph.segment import Inputs
from pricing_pipeline.graph.step import Result, segment_step

_WORTH_SAYING = 0.02  # of the estimate
_POLICY = text("The policy.")

_TOTALS = {
    "units": number("Expected units."),
    "revenue": number("Expected revenue."),
    "margin": number("Expected margin; null without costs.", nullable=True),
}

POLICY_VALUES = table(
    "policy_values",
    "What the fitted model expects each policy to earn over the horizon.",
    policy=_POLICY,
    **_TOTALS,
    measure=MEASURE,
    **interval("the measure"),
    baseline=number("The measure, were today's prices held."),
    change=number("The measure, less that."),
    **interval("the change", "change_"),
    gain=number("The measure, less the rule's."),
    **interval("the gain", "gain_"),
    chance_to_beat_rule=number("The share of parameter draws in which it gains.", nullable=True),
    left_behind=number("What its last reference prices are worth later, beyond ones at list.", nullable=True),
    mean_multiplier=number("Over series and periods."),
    days=count("The horizon."),
    series=count("Series simulated; fewer than the rule's where a sample was scaled up."),
    runs=count("1 where the value is exact; otherwise sampled paths of prices."),
    sustained_percent=number("From the logs: its sustained estimate, over the logged prices'.", nullable=True),
    **interval("that percentage", "sustained_percent_", nullable=True),
    sustained_status=text("That estimate's status.", nullable=True),
    basis=text("Always model: this is a statement about the fitted model."),
    evidence=EVIDENCE,
)

POLICY_PATHS = table(
    "policy_paths",
    "What the model expects of each policy, period by period.",
    policy=_POLICY,
    date=day("The period."),
    multiplier=number("The mean over series."),
    **_TOTALS,
    evidence=EVIDENCE,
)

POLICY_PRODUCTS = table(
    "policy_products",
    "What the model expects of each policy, series by series.",
    policy=_POLICY,
    product_id=PRODUCT,
    store_id=STORE,
    **_TOTALS,
    evidence=EVIDENCE,
)

Q_LEARNING_PRICES = table(
    "q_learning_prices",
    "What Q-learning charges in each state.",
    policy=_POLICY,
    product_id=PRODUCT,
    store_id=STORE,
    reference_from=number("The band of reference over list price; null is open.", nullable=True),
    reference_to=number("Its upper end.", nullable=True),
    multiplier=number("What it charges there."),
    evidence=EVIDENCE,
)


@segment_step(
    POLICY_VALUES,
    POLICY_PATHS,
    POLICY_PRODUCTS,
    Q_LEARNING_PRICES,
    deps=["segment_files", "held_out_rows", "demand_parameters", "policy_estimates"],
    group="policies",
    checks={"simulator_agreement": "At each policy's prices, the logs earned what the model expects."},
)
def policy_values(inputs: Inputs) -> Result:
    tables, estimates = compare_policies(inputs.lineup), inputs.query("FROM policy_estimates")
    values = tables["policy_values"] = beside_the_logs(
        tables["policy_values"], estimates, not inputs.lineup.plan.is_high_low
    )
    unit = f"{inputs.money(values['measure'].iloc[0])}, over {values['days'].iloc[0]} days"
    figures = {f"{row.policy} ({unit})": float(getattr(row, row.measure)) for row in values.itertuples()}
    return Result(tables, {"evidence": values["evidence"].iloc[0], **figures}, check_agreement(estimates))


def check_agreement(estimates: pd.DataFrame) -> Iterator[Finding]:
    """The sustained estimate is the simulator's over the same dates, plus what the logs add to it."""
    for row in estimates[(estimates["estimator"] == "sustained") & (estimates["status"] == "ok")].itertuples():
        gap = abs(row.logs_less_model)
        if gap > CLEAR_OF_NOISE * row.logs_less_model_reach and gap > _WORTH_SAYING * abs(row.estimate):
            yield Finding(
                "simulator_agreement",
                "warning",
                f"At the prices of '{row.policy}', the logs earned {gap / abs(row.estimate):.0%} "
                f"{'more' if row.logs_less_model > 0 else 'less'} than the model expects, so simulated figures for "
                "those prices are off. Go by the sustained estimate, and test those prices again.",
            )
