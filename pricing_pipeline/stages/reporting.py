"""From the stored results to the report, the plan as CSV, and the proposed experiment."""

import shutil
from pathlib import Path

import pandas as pd

from pricing_pipeline.core.contracts.decisions import VERDICT
from pricing_pipeline.core.contracts.spreadsheets import to_csv
from pricing_pipeline.demo.folder import read_answer_key
from pricing_pipeline.project import Project, replacing
from pricing_pipeline.report.changes import EARLIER, changes_since
from pricing_pipeline.report.page import render_report
from pricing_pipeline.report.results import OVERVIEW_QUERIES, QUERIES, Results
from pricing_pipeline.report.segments import overall_verdict
from pricing_pipeline.report.verdict import Verdict, verdict_of
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.stages import segment_files
from pricing_pipeline.version import code_version
from pricing_pipeline.warehouse.provenance import current_files, last_different_run
from pricing_pipeline.warehouse.store import Store

_OUR_PAGES = "*-" + "[0-9a-f]" * 8 + ".html"


def read_results(
    project: Project,
    store: Store,
    settings: Settings,
    origin: str,
    *,
    segment: str | None = None,
    is_bandit_study_current: bool = True,
) -> Results:
    segment_by = settings.model.segment_by
    queries = OVERVIEW_QUERIES if segment_by and segment is None else QUERIES
    return Results(
        {name: store.frame(query) for name, query in queries.items()},
        answer_key=None if segment_by else read_answer_key(project),
        title=project.title,
        currency=settings.report.currency,
        origin=origin,
        is_bandit_study_current=is_bandit_study_current,
        segment_by=segment_by,
        segment=segment,
    )


def write_outputs(project: Project, store: Store, results: Results, instructions: str) -> Verdict:
    verdict = overall_verdict(results) if results.segment_by else verdict_of(results)
    run_id = last_different_run(store, instructions)
    earlier = {name: store.frame(query, run_id) for name, query in EARLIER.items()}
    changes = changes_since(earlier, results, current_files(store), instructions, code_version())
    _write_segment_pages(project, segment_files.current_outputs(project, store) if results.segment_by else {})
    _write(project.report, render_report(results, verdict, changes))
    spells = store.frame("FROM plan_spells ORDER BY product_id, store_id, date")
    # With a byte order mark, so that Excel reads it as UTF-8.
    _write(project.plan_export, "\ufeff" + to_csv(spells) if len(spells) else None)
    _write(project.proposal, next(iter(results.proposal["settings"]), None))
    store.replace(VERDICT, pd.DataFrame([vars(verdict)]))
    return verdict


def _write_segment_pages(project: Project, outputs: dict[str, Path]) -> None:
    pages = {segment_files.page_of(project, segment): folder / "report.html" for segment, folder in outputs.items()}
    for page, source in pages.items():
        page.parent.mkdir(exist_ok=True)
        with replacing(page) as draft:
            shutil.copyfile(source, draft)
    for page in set(project.segment_pages.glob(_OUR_PAGES)).difference(pages):
        page.unlink()


def _write(path: Path, text: str | None) -> None:
    """With nothing to write the file goes, so that an old plan does not outlive its evidence."""
    if text is None:
        path.unlink(missing_ok=True)
    else:
        with replacing(path) as draft:
            draft.write_bytes(text.encode())
