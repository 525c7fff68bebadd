"""Put the results where people read them: each segment's page, the report, and the warehouse."""

import shutil
from pathlib import Path

import pandas as pd

from pricing_pipeline import last_run
from pricing_pipeline.core.contracts.spreadsheets import to_csv
from pricing_pipeline.core.contracts.stored import RUNS
from pricing_pipeline.core.contracts.tables import count, day, flag, interval, number, table, text
from pricing_pipeline.core.experiments.rollout import KEYS, can_hold_out
from pricing_pipeline.demo import read_answer_key
from pricing_pipeline.graph.segment import Inputs
from pricing_pipeline.graph.segment_folder import PAGE, Segment, current_segments
from pricing_pipeline.graph.session import Session
from pricing_pipeline.graph.step import (
    EVERY_RESULT,
    ProjectStep,
    Result,
    SegmentStep,
    Step,
    is_result,
    project_step,
    segment_step,
)
from pricing_pipeline.project import Project, replacing
from pricing_pipeline.report.changes import EARLIER, changes_since
from pricing_pipeline.report.overview import overall_verdict, segment_row
from pricing_pipeline.report.page import dates_of, render_report, render_segment
from pricing_pipeline.report.results import Results
from pricing_pipeline.report.verdict import VERDICT, verdict_of
from pricing_pipeline.report.watching import in_the_light_of_events, standing_advice
from pricing_pipeline.storage import splitting
from pricing_pipeline.storage.access import publish
from pricing_pipeline.storage.layout import FORMAT_VERSION
from pricing_pipeline.storage.provenance import PLAN_NOW, current_files, last_different_run, record_run
from pricing_pipeline.storage.rollouts import keep_fits
from pricing_pipeline.version import code_version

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
    change=number("What the model expects of its plan, beyond today's prices.", nullable=True),
    **interval("that change", "change_", nullable=True),
    gain=number("What the model expects of its plan, beyond the rule.", nullable=True),
    **interval("that gain", "gain_", nullable=True),
    page=text("Its own report, relative to the project."),
)
_OF_THE_ROLLOUT = "FROM rollouts SEMI JOIN rollout_status USING (start)"
_PRICES_TO = {
    "stop": f"SELECT DISTINCT product_id, store_id, today_price AS price {_OF_THE_ROLLOUT} ORDER BY ALL",
    "adopt": f"""
        SELECT product_id, store_id, date, until, plan_price AS price {_OF_THE_ROLLOUT} WHERE washout_days IS NULL
        UNION SELECT product_id, store_id, NULL, NULL, plan_price {_OF_THE_ROLLOUT} WHERE washout_days > 0 ORDER BY ALL
    """,
}
_OUR_PAGES = "*-" + "[0-9a-f]" * 8 + ".html"


@segment_step(SEGMENTS, deps=["segment_files", EVERY_RESULT], group="outputs")
def segments(inputs: Inputs) -> Result:
    project, settings, segment = inputs.project, inputs.settings, inputs.segment
    origin = f"Code {segment.code_version}"
    sections = [step.section for step in inputs.steps.values() if step.section and is_result(step)]
    results = Results(inputs.query, project.title, settings, origin, sections, segment=segment.name)
    verdict = verdict_of(results)
    # The page of a shop that is one segment is the report itself.
    pages = {PAGE: render_segment(results, verdict)} if settings.model.segment_by else {}
    page = (segment.page(project) if pages else project.report).relative_to(project.folder)
    return Result({"segments": segment_row(results, verdict).assign(page=page.as_posix())}, pages=pages)


@project_step(
    VERDICT,
    deps=["checked_logs", "segment_files", "store_tests", EVERY_RESULT],
    group="outputs",
    kinds=["html"],
    watches=lambda project: last_run.state_of(project.outputs()),
)
def report(session: Session) -> Result:
    """report.html: the verdict, and the evidence for it. With it come price_plan.csv and experiment.toml."""
    project, store, segment_by = session.project, session.store, session.settings.model.segment_by
    planned = store.frame("SELECT product_id, store_id, category FROM plan_products")
    results = Results(
        store.frame,
        project.title,
        session.settings,
        f"Run {session.run_id}, code {code_version()}",
        [step.section for step in session.steps.values() if _is_on_the_main_page(step, segment_by)],
        answer_key=None if segment_by else read_answer_key(project),
        leading=[
            step.section
            for step in reversed(list(session.steps.values()))
            if step.section and isinstance(step, ProjectStep)
        ],
        is_bandit_study_current=not session.behind("bandit_study"),
        can_hold_out=can_hold_out(planned.merge(splitting.units_of_series(store, session.settings), "left", KEYS)),
    )
    verdict = in_the_light_of_events(overall_verdict(results) if segment_by else verdict_of(results), results)
    run_id = last_different_run(store, session.instructions)
    earlier = {name: store.frame(query, run_id) for name, query in EARLIER.items()}
    now = {"files": current_files(store), "plan": store.frame(PLAN_NOW)}
    changes, dates = changes_since(earlier, now, results, session.instructions, code_version()), dates_of(results)
    _write_segment_pages(project, current_segments(store) if segment_by else [])
    _write(project.report, render_report(results, verdict, changes, dates))
    spells = store.frame("FROM plan_spells ORDER BY product_id, store_id, date")
    advice = standing_advice(results)
    _write_table(project.plan_export, spells if advice != "stop" else None)  # the holdout has refuted it
    for each, query in _PRICES_TO.items():
        _write_table(project.prices_to(each), store.frame(query) if each == advice else None)
    _write(project.proposal, next(iter(results.proposal["settings"]), None))
    store.replace(VERDICT, pd.DataFrame([vars(verdict) | {"dates": dates}]))
    return Result(figures={"verdict": verdict.headline, "path": project.report.resolve()}, outcome=project.report.name)


@project_step(
    RUNS,
    deps=["checked_logs", "assignments", "drawn_prices", "demand_parameters", "price_plan", "report"],
    group="outputs",
    kinds=["duckdb"],
    preview_order="ORDER BY finished_at DESC",
    watches=lambda project: last_run.state_of([project.snapshot]),
)
def warehouse(session: Session) -> Result:
    """warehouse.duckdb: a read-only snapshot of every table, swapped into place whole."""
    project = session.project
    record_run(session.store, session.run_id, session.instructions)
    planned = session.store.frame("FROM plan_status WHERE planned")
    names = set(planned.get("segment", [splitting.WHOLE_SHOP] * len(planned)))
    segments = (each for each in current_segments(session.store) if each.name in names)
    keep_fits(session.store, {each.name: each.folder(project, "demand_parameters") for each in segments})
    publish(project, session.store)
    figures = {"path": project.snapshot.resolve(), "format_version": FORMAT_VERSION}
    return Result(figures=figures, outcome=project.snapshot.name)


def _write_segment_pages(project: Project, segments: list[Segment]) -> None:
    pages = {segment.page(project): segment.folder(project, "segments") / PAGE for segment in segments}
    for page, source in pages.items():
        page.parent.mkdir(exist_ok=True)
        with replacing(page) as draft:
            shutil.copyfile(source, draft)
    for page in set(project.segment_pages.glob(_OUR_PAGES)).difference(pages):
        page.unlink()


def _is_on_the_main_page(step: Step, segment_by: str | None) -> bool:
    return bool(step.section) and isinstance(step, SegmentStep) and (step.on_request or not segment_by)


def _write_table(path: Path, rows: pd.DataFrame | None) -> None:
    """With a byte order mark, so that Excel reads it as UTF-8."""
    _write(path, None if rows is None or rows.empty else "\ufeff" + to_csv(rows))


def _write(path: Path, text: str | None) -> None:
    """With nothing to write the file goes, so that an old plan does not outlive its evidence."""
    if text is None:
        path.unlink(missing_ok=True)
    else:
        with replacing(path) as draft:
            draft.write_bytes(text.encode())
