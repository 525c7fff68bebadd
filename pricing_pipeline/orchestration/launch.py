"""Run the pipeline from the command line, as a Dagster run that the UI then shows."""

from datetime import date

import dagster as dg
from sqlalchemy.exc import DatabaseError

from pricing_pipeline.core.errors import PricingError, RunFailedError, counted
from pricing_pipeline.orchestration.assignment_asset import DRAW_TAG
from pricing_pipeline.orchestration.automation import LAUNCHER_TAG, REFRESH_JOB
from pricing_pipeline.orchestration.cluster import require_workers
from pricing_pipeline.orchestration.definitions import ASSIGN_JOB, MODELS_JOB, STUDY_JOB, build_definitions, job_of
from pricing_pipeline.orchestration.event_log import keeping_engines
from pricing_pipeline.orchestration.instance import dagster_home
from pricing_pipeline.orchestration.partitions import Partitions
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.stages.draw import needs_draw
from pricing_pipeline.warehouse.staging import waiting_dates

_Outcome = dg.ExecuteInProcessResult | dg.JobExecutionResult
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def refresh(session: Session, dates: tuple[date, date] | None) -> None:
    """Backfills the dates, or with none loads what changed. Then brings the rest up to date."""
    partitions = Partitions.of(session)
    known = [partitions.first, partitions.last, *waiting_dates(session.store)]
    if dates and dates[0] <= max(known) and dates[1] >= min(known):
        job, tags = REFRESH_JOB, partitions.range_tags(dates[0], min(dates[1], max(known)))
    elif not dates and waiting_dates(session.store):
        job, tags = REFRESH_JOB, partitions.catch_up_tags(session)
    else:
        job, tags = MODELS_JOB, {}
        if dates:
            session.progress.finished("backfill", f"nothing to load: the logs run from {min(known)} to {max(known)}")
    _launch(session, job, tags)


def assign(session: Session, day: date) -> bool:
    """Whether it drew. A hold that is on record stays as it is."""
    if is_new := needs_draw(session.store, session.settings, day):
        _launch(session, ASSIGN_JOB, {DRAW_TAG: str(day)})
    return is_new


def study_bandits(session: Session) -> None:
    _launch(session, STUDY_JOB, {})


def _launch(session: Session, job: str, tags: dict[str, str]) -> None:
    project = session.project
    origin = {LAUNCHER_TAG: str(project.folder.resolve())[-200:]}
    launch = _on_workers if session.settings.operations.executor == "celery" else _in_process
    try:
        with dg.DagsterInstance.from_config(str(dagster_home(project))) as instance, keeping_engines(instance):
            _close_killed_runs(instance, origin)
            outcome = launch(session, job, instance, tags | origin)
    except DatabaseError as error:
        raise PricingError(
            f"Dagster could not record the run: {error.orig}. Free some disk space and run again; "
            "if its history is damaged, delete .pricing/dagster."
        ) from None
    if not outcome.success:
        raise RunFailedError(_cause_of(outcome))


def _in_process(session: Session, job: str, instance: dg.DagsterInstance, tags: dict[str, str]) -> _Outcome:
    definition = build_definitions(session.project, session.settings, session).resolve_job_def(job)
    return definition.execute_in_process(_QUIET, instance, raise_on_error=False, tags=tags)


def _on_workers(session: Session, job: str, instance: dg.DagsterInstance, tags: dict[str, str]) -> _Outcome:
    workers = require_workers(session.project, session.settings.operations)
    session.progress.finished("celery", counted(workers, "worker"))
    session.progress.started(f"{job}, on the workers")
    arguments = {"folder": str(session.project.folder.resolve()), "name": job}
    rebuilt = dg.build_reconstructable_job(job_of.__module__, job_of.__name__, reconstructable_kwargs=arguments)
    with session.released():
        return dg.execute_job(rebuilt, instance, _QUIET, tags)


def _close_killed_runs(instance: dg.DagsterInstance, origin: dict[str, str]) -> None:
    """We hold the lock, so an unfinished run from the command line is dead."""
    unfinished = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
    for run in instance.get_runs(dg.RunsFilter(statuses=unfinished, tags=origin)):
        instance.report_run_failed(run, "The process ended before the run did.")


def _cause_of(outcome: _Outcome) -> str:
    for event in outcome.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data and failure.user_failure_data.description:
            return failure.user_failure_data.description
        return f"{event.step_key} failed on a fault in the pipeline itself:\n{failure.error}"
    return "The run stopped before it finished, as when a worker is killed or runs out of memory. Run it again."
