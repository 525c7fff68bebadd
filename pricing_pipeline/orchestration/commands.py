"""What the command line's commands do."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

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


def run_project(
    project: Project, progress: Progress, dates: tuple[date, date] | None = None, forget: Collection[str] = ()
) -> Summary:
    try:
        with open_session(project, lambda: progress.finished("waiting", "another run holds the project")) as session:
            session.progress = progress
            read_changed_files(session, forget)
            if not dates and session.has_nothing_to_do():
                progress.finished("up to date", "no file or setting has changed")
            else:
                progress.started("starting Dagster")
                # Imported late: a run with nothing new, or with bad input, need not wait for Dagster.
                from pricing_pipeline.orchestration.launch import launch

                launch(session, dates)
            return Summary(session.store.read(VERDICT).iloc[0], session.store.read(FINDINGS))
    except (PricingError, OSError) as error:
        if not isinstance(error, RunFailedError):
            alert_failed_run(project, None, str(error), _log)
        raise
