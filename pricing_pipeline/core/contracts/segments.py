"""The tables of a shop that is modelled in segments. Its other results gain a `segment` column."""

from pricing_pipeline.core.contracts.columns import PRODUCT, STORE, count, day, flag, interval, number, table, text
from pricing_pipeline.core.contracts.decisions import VERDICT

SEGMENT = text("The value of the segment_by column.")
NO_SEGMENT = "(none)"

SEGMENT_SERIES = table(
    "segment_series",
    "The segment of each series, and of each listed product that has no rows yet.",
    product_id=PRODUCT,
    store_id=STORE,
    segment=SEGMENT,
)

SEGMENTS = table(
    "segments",
    "Each segment's conclusion.",
    tone=VERDICT.columns["tone"],
    headline=VERDICT.columns["headline"],
    reason=text("Why it has no plan.", nullable=True),
    next_step=VERDICT.columns["next_step"],
    rows=count("Rows of logs."),
    products=count("Products among them."),
    last_date=day("Its last period."),
    evidence=text("randomised or observational, if it has a fit.", nullable=True),
    long_run=number("Its average long-run slope.", nullable=True),
    **interval("that slope", "long_run_", nullable=True),
    planned=flag("Whether it has a plan."),
    gain=number("What the model expects of its plan, beyond the rule.", nullable=True),
    **interval("that gain", "gain_", nullable=True),
    page=text("Its own report, relative to the project."),
)
