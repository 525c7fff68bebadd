"""What starts runs, and what reports the ones that fail."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

import dagster as dg

from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.ingest.files import list_files
from pricing_pipeline.orchestration.alerts import alert_failed_run
from pricing_pipeline.orchestration.assignment_asset import DRAW_TAG
from pricing_pipeline.orchestration.intake import read_changed_files
from pricing_pipeline.orchestration.partitions import CATCH_UP_TAG, Partitions
from pricing_pipeline.orchestration.session import open_session
from pricing_pipeline.project import Project
from pricing_pipeline.settings.load import load_settings
from pricing_pipeline.settings.model import OperationSettings, Settings
from pricing_pipeline.warehouse.access import BusyError
from pricing_pipeline.warehouse.decisions import decided_span

REFRESH_JOB = "refresh"
# On a run whose failure its launcher reports itself.
LAUNCHER_TAG = "pricing/launched_in"
_SETTLE_SECONDS = 1.0


def daily_schedule(partitions: Partitions, settings: OperationSettings) -> dg.ScheduleDefinition:
    @_every_day(settings, is_on=settings.automate)
    def daily_refresh(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        """Loads yesterday and anything else that changed, and brings the results up to date."""
        yesterday = context.scheduled_execution_time.date() - timedelta(1)
        return dg.RunRequest(tags={**partitions.range_tags(yesterday, yesterday), CATCH_UP_TAG: "true"})

    return daily_refresh


def draw_schedule(project: Project, partitions: Partitions, settings: Settings) -> dg.ScheduleDefinition:
    @_every_day(settings.operations, is_on=settings.experiment.automate)
    def draw_prices(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Draws the hold that starts tomorrow, if no decision covers that day."""
        today, weeks = context.scheduled_execution_time.date(), load_settings(project.settings).experiment.weeks
        tomorrow = today + timedelta(1)
        span = decided_span(project, tomorrow)
        if span and span[1] >= tomorrow:
            return dg.SkipReason(f"Prices are decided until {span[1]}.")
        if span and weeks and (tomorrow - span[0]).days >= 7 * weeks:
            return dg.SkipReason(f"The experiment's {weeks} weeks are over.")
        if (tomorrow - partitions.first).days % partitions.period_days:
            return dg.SkipReason("Tomorrow starts no week of the logs.")
        return dg.RunRequest(
            tags={**partitions.range_tags(today, today), CATCH_UP_TAG: "true", DRAW_TAG: str(tomorrow)}
        )

    return draw_prices


def file_sensor(project: Project, partitions: Partitions, settings: OperationSettings) -> dg.SensorDefinition:
    @dg.sensor(
        job_name=REFRESH_JOB,
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus("RUNNING" if settings.automate else "STOPPED"),
    )
    def changed_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Reloads the dates of new or changed files, and reruns the models when the settings change."""
        state = _state_of(project)
        if state == context.cursor:
            return dg.SkipReason("No file has changed.")
        time.sleep(_SETTLE_SECONDS)
        if state != _state_of(project):
            return dg.SkipReason("A file is still being written.")
        try:
            tags = _tags_to_catch_up(project, partitions)
        except BusyError:
            return dg.SkipReason("A run is in progress.")
        context.update_cursor(state)
        return dg.RunRequest(tags=tags) if tags else dg.SkipReason("The results are up to date.")

    return changed_files


def failure_hook(project: Project) -> dg.HookDefinition:
    @dg.failure_hook
    def send_failure(context: dg.HookContext) -> None:
        error = context.op_exception
        message = getattr(error, "description", None) or repr(error)
        alert_failed_run(project, context.run_id, f"{context.op.name}: {message}", context.log)

    return send_failure


def crash_sensor(project: Project) -> dg.SensorDefinition:
    @dg.run_failure_sensor(default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=15)
    def crashed_runs(context: dg.RunFailureSensorContext) -> None:
        """Reports the failures that no hook can: a run that was killed, or that never reached a step."""
        if not context.get_step_failure_events() and LAUNCHER_TAG not in context.dagster_run.tags:
            alert_failed_run(project, context.dagster_run.run_id, context.failure_event.message or "", context.log)

    return crashed_runs


def _every_day(settings: OperationSettings, *, is_on: bool) -> Callable[..., dg.ScheduleDefinition]:
    hour, minute = map(int, settings.run_at.split(":"))
    return dg.schedule(
        job_name=REFRESH_JOB,
        cron_schedule=f"{minute} {hour} * * *",
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus("RUNNING" if is_on else "STOPPED"),
    )


def _state_of(project: Project) -> str:
    settings = project.settings.read_bytes() if project.settings.exists() else b""
    with suppress(PricingError, OSError):
        settings += repr(list_files(project.raw)).encode()
    return hashlib.sha256(settings).hexdigest()


def _tags_to_catch_up(project: Project, partitions: Partitions) -> dict[str, str] | None:
    try:
        with open_session(project, None) as session:
            read_changed_files(session)
            return None if session.has_nothing_to_do() else partitions.catch_up_tags(session)
    except (PricingError, OSError):
        # The run meets the same fault, and so it shows as a failure and reaches the webhook.
        return {**partitions.range_tags(partitions.last, partitions.last), CATCH_UP_TAG: "true"}
