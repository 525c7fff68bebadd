"""Each segment's conclusion, and its own page."""

from pricing_pipeline.core.contracts.columns import count, day, flag, interval, number, table, text
from pricing_pipeline.graph.segment import Inputs
from pricing_pipeline.graph.segment_folder import PAGE
from pricing_pipeline.graph.step import EVERY_RESULT, Result, segment_step
from pricing_pipeline.report.overview import segment_row
from pricing_pipeline.report.page import render_segment
from pricing_pipeline.report.results import Results
from pricing_pipeline.report.verdict import VERDICT, verdict_of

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


@segment_step(SEGMENTS, deps=["segment_files", EVERY_RESULT], group="outputs")
def segments(inputs: Inputs) -> Result:
    project, settings, segment = inputs.project, inputs.settings, inputs.segment
    origin = f"Code {segment.code_version}"
    sections = [step.section for step in inputs.steps.values() if step.section and not step.on_request]
    results = Results(inputs.query, project.title, settings, origin, sections, segment=segment.name)
    verdict = verdict_of(results)
    # The page of a shop that is one segment is the report itself.
    pages = {PAGE: render_segment(results, verdict)} if settings.model.segment_by else {}
    page = (segment.page(project) if pages else project.report).relative_to(project.folder)
    return Result({"segments": segment_row(results, verdict).assign(page=page.as_posix())}, pages=pages)
