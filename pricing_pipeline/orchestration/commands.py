"""What the command line's commands do."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from types import ModuleType

from pricing_pipeline.core.contracts.decisions import VERDICT
from pricing_pipeline.core.errors import PricingError, RunFailedError, counted
from pricing_pipeline.orchestration.alerts import alert_failed_run
from pricing_pipeline.orchestration.intake import read_changed_files
from pricing_pipeline.orchestration.last_run import remember_run, state_of_files, state_of_inputs
from pricing_pipeline.orchestration.progress import NOTHING_NEW, Progress, Summary
from pricing_pipeline.orchestration.session import Session, open_session, require_project
from pricing_pipeline.project import Project
from pricing_pipeline.stages.draw import withdraw
from pricing_pipeline.warehouse.access import RESTORED, locked
from pricing_pipeline.warehouse.decisions import load_decisions
from pricing_pipeline.warehouse.product_history import edits_in_words, restate
from pricing_pipeline.warehouse.source_checks import kept_in_words

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What to do beyond bringing the project up to date."""

    backfill: tuple[date, date] | None = None
    forget: Collection[str] = ()
    draw_for: date | None = None
    study_bandits: bool = False
    withdraw: date | None = None
    restate: tuple[Collection[str], date | None] | None = None  # the products, or all; and since when


def run_project(project: Project, progress: Progress, request: Request) -> Summary:
    def say_waiting() -> None:
        progress.finished("waiting", "another run holds the project")

    try:
        require_project(project)
        # A second lock, because on Celery the session's own passes from step to step.
        with locked(project, say_waiting, "command.lock"):
            inputs = state_of_inputs(project)
            with open_session(project, say_waiting) as session:
                session.progress = progress
                named_files = state_of_files(project, session.settings.files)
                _carry_out(session, request)
                summary, is_up_to_date = _summary(session), session.has_nothing_to_do()
            if is_up_to_date:
                remember_run(project, inputs, named_files, summary)
            return summary
    except (PricingError, OSError) as error:
        if not isinstance(error, RunFailedError):
            alert_failed_run(project, None, str(error), _log)
        raise


def _carry_out(session: Session, request: Request) -> None:
    progress, store = session.progress, session.store
    if store.recall(RESTORED):
        progress.finished("restored", "from warehouse.duckdb, which was not the working database's last snapshot")
        store.remember(RESTORED, None)
    if request.withdraw:
        load_decisions(session.project, store)
        progress.finished("withdrawn", str(withdraw(session.project, store, session.settings, request.withdraw)))
    said = {*kept_in_words(store), *edits_in_words(store)}
    read_changed_files(session, request.forget)
    if request.restate:
        progress.finished("restated", counted(restate(store, *request.restate), "product"))
    for topic, sentences in {"kept": kept_in_words(store), "edited": edits_in_words(store)}.items():
        for sentence in set(sentences) - said:
            progress.finished(topic, sentence)
    if request.backfill or not session.has_nothing_to_do():
        _launcher(progress).refresh(session, request.backfill)
    else:
        progress.finished(*NOTHING_NEW)
    if request.draw_for and not _launcher(progress).assign(session, request.draw_for):
        progress.finished("already drawn", f"the decision for {request.draw_for} stands")
    if request.study_bandits:
        _launcher(progress).study_bandits(session)


def _summary(session: Session) -> Summary:
    (verdict,) = session.store.rows(f"FROM {VERDICT.name}")
    failed = session.store.rows("""
        SELECT check_name, severity, list(message ORDER BY rowid)[:if(check_name = 'identification', 3, 1)], count(*)
        FROM findings WHERE severity != 'info' GROUP BY check_name, severity ORDER BY min(rowid)
    """)
    return Summary(dict(zip(VERDICT.columns, verdict, strict=True)), failed)


def _launcher(progress: Progress) -> ModuleType:
    """Imported late: a run with nothing new, or with bad input, need not wait for Dagster."""
    progress.started("starting Dagster")
    from pricing_pipeline.orchestration import launch

    return launch
