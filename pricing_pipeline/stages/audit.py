"""The stage that checks the logs, and settles which rows the models may learn from."""

import numpy as np

from pricing_pipeline.core.checks.audit import CHECKS
from pricing_pipeline.core.checks.model_fit import cut_by_segments
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.gate import DAILY_SALES, HELD_OUT_ROWS, PRICE_COVERAGE
from pricing_pipeline.core.errors import counted
from pricing_pipeline.core.studies.overview import daily_sales, price_coverage
from pricing_pipeline.stages.analysis import Analysis
from pricing_pipeline.stages.stage import Made, stage


@stage(HELD_OUT_ROWS, DAILY_SALES, PRICE_COVERAGE, deps=["logs", "products"], group="checks", checks=CHECKS)
def checked_logs(analysis: Analysis) -> Made:
    panel, findings = analysis.audit.panel, list(analysis.audit.findings)
    rows = np.flatnonzero(~panel.trusted)
    held_out = panel.catalogue.iloc[panel.series[rows]].assign(date=panel.calendar.date_of(panel.period[rows]))
    tables = {
        "held_out_rows": held_out,
        "daily_sales": daily_sales(panel),
        "price_coverage": price_coverage(panel, analysis.settings.ladder),
    }
    if analysis.days_behind:
        message = (
            f"The segment's logs end {counted(analysis.days_behind, 'day')} before the shop's, so any plan for it "
            "starts that much earlier. Check that its feed is up to date."
        )
        findings.append(Finding("assumptions", "warning", message))
    if analysis.cut_categories:
        findings.append(Finding("switching", "warning", cut_by_segments(analysis.cut_categories)))
    return Made(tables, {"rows_held_out": len(rows)}, findings)
