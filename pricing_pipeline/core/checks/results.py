"""Checks on the estimates and the plan, once there are some."""

from collections.abc import Collection, Iterator

import pandas as pd

from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.evaluation.model_assisted import CLEAR_OF_NOISE

_WORTH_SAYING = 0.02


def check_candidate_support(estimates: pd.DataFrame, names: Collection[str]) -> Iterator[Finding]:
    """For the named candidates; the gate has spoken for the rungs."""
    for row in estimates[estimates["policy"].isin(names) & (estimates["estimator"] == "ips")].itertuples():
        if row.status == "unsupported" and "could not draw" in row.reason:
            yield Finding(
                "zero_propensity",
                "info" if row.in_sample or row.policy == "rule" else "warning",
                f"'{row.policy}' cannot be valued from the logs. {row.reason} Add those prices to the next experiment.",
            )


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


def check_backtest(backtest: pd.DataFrame) -> Iterator[Finding]:
    for row in backtest[backtest["improvement_ci_high"] < 0].itertuples():
        yield Finding(
            "backtest",
            "warning",
            f"From {row.first_date:%Y-%m-%d}, on rows that it had not seen, the model predicted sales worse than one "
            "that ignores price. The response to price may have changed: randomise again before relying on it.",
            row.first_date,
        )
