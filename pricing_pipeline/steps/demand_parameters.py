"""Fit demand, and check what the fit can be trusted for."""

from pricing_pipeline.core.checks.audit import FIT_CHECKS, check_fit
from pricing_pipeline.core.checks.model_fit import cut_by_segments
from pricing_pipeline.core.contracts.demand import FIT_TABLES
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.errors import counted
from pricing_pipeline.graph.segment import Inputs
from pricing_pipeline.graph.step import Result, segment_step
from pricing_pipeline.report.results import slope_scale


@segment_step(*FIT_TABLES, deps=["segment_files", "held_out_rows"], group="demand", checks=FIT_CHECKS)
def demand_parameters(inputs: Inputs) -> Result:
    fit, findings = check_fit(inputs.panel, inputs.settings.model.options)
    if days := inputs.segment.days_behind:
        message = (
            f"The segment's logs end {counted(days, 'day')} before the shop's, so any plan for it "
            "starts that much earlier. Check that its feed is up to date."
        )
        findings.append(Finding("assumptions", "warning", message))
    if categories := inputs.segment.cut_categories:
        findings.append(Finding("switching", "warning", cut_by_segments(categories)))
    if fit is None:
        return Result(figures={"skipped": "See the identification check."}, findings=findings)
    tables = fit.tables()
    scale, slopes = slope_scale(tables["demand_model"]), fit.parameters.set_index("term")["estimate"]
    figures = {
        f"{term} ({scale} per list price)": float(slopes[term]) for term in ("long_run", "short_run") if term in slopes
    }
    return Result(tables, {**figures, "evidence": fit.model.evidence, "anchor": fit.anchor}, findings)
