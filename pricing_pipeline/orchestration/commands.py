"""What the command line's commands do."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from types import ModuleType

import pandas as pd

from pricing_pipeline.contracts.decisions import VERDICT
from pricing_pipeline.contracts.findings import FINDINGS
from pricing_pipeline.errors import PricingError, RunFailedError
from pricing_pipeline.orchestration.alerts import alert_failed_run
from pricing_pipeline.orchestration.intake import read_changed_files
from pricing_pipeline.orchestration.session import Progress, open_session
from pricing_pipeline.project import Project

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    verdict: pd.Series
    findings: pd.DataFrame


@dataclass(frozen=True)
class Request:
    """What to do beyond bringing the project up to date."""

    backfill: tuple[date, date] | None = None
    forget: Collection[str] = ()
    draw_for: date | None = None
    study_bandits: bool = False


def run_project(project: Project, progress: Progress, request: Request) -> Summary:
    try:
        with open_session(project, lambda: progress.finished("waiting", "another run holds the project")) as session:
            session.progress = progress
            read_changed_files(session, request.forget)
            if request.backfill or not session.has_nothing_to_do():
                _launcher(progress).refresh(session, request.backfill)
            else:
                progress.finished("up to date", "no file or setting has changed")
            if request.draw_for and not _launcher(progress).assign(session, request.draw_for):
                progress.finished("already drawn", f"the decision for {request.draw_for} stands")
            if request.study_bandits:
                _launcher(progress).study_bandits(session)
            return Summary(session.store.read(VERDICT).iloc[0], session.store.read(FINDINGS))
    except (PricingError, OSError) as error:
        if not isinstance(error, RunFailedError):
            alert_failed_run(project, None, str(error), _log)
        raise


def _launcher(progress: Progress) -> ModuleType:
    """Imported late: a run with nothing new, or with bad input, need not wait for Dagster."""
    progress.started("starting Dagster")
    from pricing_pipeline.orchestration import launch

    return launch
