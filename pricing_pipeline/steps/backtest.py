"""Test the fit: against simpler ones, and on weeks that it has not seen."""

from collections.abc import Iterator

import pandas as pd

from pricing_pipeline.core.contracts.demand import DEMAND_PARAMETERS
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.tables import EVIDENCE, count, day, interval, number, table, text
from pricing_pipeline.core.studies.validation import backtest as predict_unseen_weeks
from pricing_pipeline.core.studies.validation import compare_fits
from pricing_pipeline.graph.segment import Inputs
from pricing_pipeline.graph.step import Result, segment_step

FIT_COMPARISON = table(
    "fit_comparison",
    "The naive, history and experiment fits side by side.",
    fit=text("Which rows, and whether products have intercepts.", among=("naive", "history", "experiment")),
    **DEMAND_PARAMETERS.columns,
)

BACKTEST = table(
    "backtest",
    "How well a fit without the last weeks predicts them, beside a baseline that ignores price.",
    first_date=day("The first period held out."),
    rows=count("Rows held out."),
    model_deviance=number("Per row."),
    baseline_deviance=number("Per row."),
    model_error=number("Mean absolute error in units."),
    baseline_error=number("Mean absolute error in units."),
    improvement=number("The share of the baseline's deviance that the model removes."),
    **interval("that share", "improvement_", nullable=True),
    evidence=EVIDENCE,
)

CALIBRATION = table(
    "calibration",
    "The held-out rows, in bins of the change that the model expected price to make.",
    rows=count("In the bin."),
    predicted=number("Units relative to the baseline's, less 1."),
    observed=number("The same for the units sold."),
    **interval("the observed change", nullable=True),
    evidence=EVIDENCE,
)


@segment_step(FIT_COMPARISON, deps=["segment_files", "held_out_rows", "demand_parameters"], group="demand", aside=True)
def fit_comparison(inputs: Inputs) -> Result:
    return Result({"fit_comparison": compare_fits(inputs.panel, inputs.require_fit(), inputs.settings.model.options)})


@segment_step(
    BACKTEST,
    CALIBRATION,
    deps=["segment_files", "held_out_rows", "demand_parameters"],
    group="demand",
    aside=True,
    checks={"backtest": "On weeks that it has not seen, the model is no worse than one that ignores price."},
)
def backtest(inputs: Inputs) -> Result:
    scores, calibration = predict_unseen_weeks(inputs.panel, inputs.require_fit(), inputs.settings.model.options)
    figures = {"deviance removed by knowing the price (%)": 100 * float(scores["improvement"].iloc[0])}
    return Result({"backtest": scores, "calibration": calibration}, figures, check_backtest(scores))


def check_backtest(backtest: pd.DataFrame) -> Iterator[Finding]:
    for row in backtest[backtest["improvement_ci_high"] < 0].itertuples():
        yield Finding(
            "backtest",
            "warning",
            f"From {row.first_date:%Y-%m-%d}, on rows that it had not seen, the model predicted sales worse than one "
            "that ignores price. The response to price may have changed: randomise again before relying on it.",
            row.first_date,
        )
