"""What starts runs, and what reports the ones that die. None of it opens a database or a file of logs."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import dagster as dg

from pricing_pipeline import last_run
from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.defs.alerts import alert_failed_run
from pricing_pipeline.defs.dead_runs import ENDED, LAUNCHER_TAG, close_dead_launches, close_killed_commands
from pricing_pipeline.defs.site import MODELS, REFRESH, Site
from pricing_pipeline.graph.session import Request
from pricing_pipeline.lock import COMMAND_LOCK, is_busy, locked
from pricing_pipeline.project import Project
from pricing_pipeline.settings.file import load_settings
from pricing_pipeline.storage.decisions import decided_span

_SETTLE_SECONDS, _SECONDS_BETWEEN_LOOKS = 1.0, 15
_SECONDS_TO_GO_ON = 45  # Dagster's daemon looks at its backfills every 30
_RECENT_RUNS = 100


def schedules_of(site: Site) -> list[dg.ScheduleDefinition]:
    project, operations = site.project, site.settings.operations
    hour, minute = map(int, operations.run_at.split(":"))

    def every_day(name: str, *, is_on: bool) -> Callable[..., dg.ScheduleDefinition]:
        return dg.schedule(
            name=site.name(name),
            job_name=site.name(REFRESH),
            cron_schedule=_daily_cron(hour, minute, operations.timezone),
            execution_timezone=operations.timezone,
            default_status=dg.DefaultScheduleStatus("RUNNING" if is_on else "STOPPED"),
        )

    @every_day("daily_refresh", is_on=operations.automate)
    def daily_refresh() -> dg.RunRequest:
        """Loads whatever has changed, and brings the results up to date."""
        return dg.RunRequest()

    @every_day("draw_prices", is_on=site.settings.experiment.automate)
    def draw_prices(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Draws the hold that starts tomorrow, if no decision covers that day."""
        # Where the clocks skip the day's last hour, its tick comes after midnight.
        tomorrow = (context.scheduled_execution_time - timedelta(hours=hour, minutes=minute)).date() + timedelta(1)
        span, weeks = decided_span(project, tomorrow), load_settings(project.settings).experiment.weeks
        if span and span[1] >= tomorrow:
            return dg.SkipReason(f"Prices are decided until {span[1]}.")
        if span and weeks and (tomorrow - span[0]).days >= 7 * weeks:
            return dg.SkipReason(f"The experiment's {weeks} weeks are over.")
        if last_run.Partitions.noted(project).holding(tomorrow) != tomorrow:
            return dg.SkipReason("Tomorrow starts no week of the logs.")
        return dg.RunRequest(run_config=site.run_config(Request(draw_for=tomorrow)))

    return [daily_refresh, draw_prices]


def sensors_of(site: Site) -> list[dg.SensorDefinition]:
    project = site.project

    def looking(name: str, *, is_on: bool = True) -> dict[str, Any]:
        status = dg.DefaultSensorStatus("RUNNING" if is_on else "STOPPED")
        return {"name": site.name(name), "default_status": status, "minimum_interval_seconds": _SECONDS_BETWEEN_LOOKS}

    @dg.sensor(job_name=site.name(REFRESH), **looking("changed_files", is_on=site.settings.operations.automate))
    def changed_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Launches a run when the size or the time of a file in raw/, or of the settings, changes."""
        state = _state_of(project)
        if state == context.cursor:
            return dg.SkipReason("No file has changed.")
        time.sleep(_SETTLE_SECONDS)
        if state != _state_of(project):
            return dg.SkipReason("A file is still being written.")
        if is_busy(project):
            return dg.SkipReason("A run is in progress.")
        context.update_cursor(state)
        return dg.SkipReason("The results are up to date.") if last_run.is_up_to_date(project) else dg.RunRequest()

    @dg.sensor(job_name=site.name(MODELS), **looking("backfilled_logs"))
    def backfilled_logs(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Brings the results up to date after a run that loaded logs and did not go on to them."""
        instance, nothing = context.instance, dg.SkipReason("No backfill has left the results behind.")
        loaded, checked = (
            instance.get_latest_materialization_event(site.key(name)) for name in ("logs", "checked_logs")
        )
        if not loaded or (checked and checked.timestamp > loaded.timestamp) or last_run.is_up_to_date(project):
            return nothing
        for record in instance.get_run_records(limit=_RECENT_RUNS):
            run = record.dagster_run
            if run.run_id == loaded.run_id and run.is_success:
                if "dagster/backfill" in run.tags and time.time() - (record.end_time or 0) < _SECONDS_TO_GO_ON:
                    return dg.SkipReason("The backfill may go on to the results itself.")
                return dg.RunRequest(run_key=run.run_id)
            if site.owns(run):  # a later run, or that one unfinished
                break
        return nothing

    @dg.run_failure_sensor(**looking("crashed_runs"))
    def crashed_runs(context: dg.RunFailureSensorContext) -> None:
        """Reports the failures that no step can: a run that was killed, or that never reached one."""
        run, message = context.dagster_run, context.failure_event.message or ""
        is_reported = any(event.step_failure_data.user_failure_data for event in context.get_step_failure_events())
        if site.owns(run) and not is_reported and message != ENDED and LAUNCHER_TAG not in run.tags:
            alert_failed_run(project, run.run_id, message, context.log)

    @dg.sensor(**looking("dead_runs"))
    def dead_runs(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Closes the runs whose process has gone, so that they hold no place in the queue."""
        if project.private.exists() and not is_busy(project, COMMAND_LOCK):
            with locked(project, COMMAND_LOCK):
                close_killed_commands(context.instance, project)
        if site.has_own_ui:
            close_dead_launches(context.instance, project)
        return dg.SkipReason("It launches nothing.")

    return [changed_files, backfilled_logs, crashed_runs, dead_runs]


def _daily_cron(hour: int, minute: int, timezone: str) -> str | list[str]:
    """Dagster's shortcut for daily crons can stop for good at a change of the clocks. Two half-months avoid it."""
    today = datetime.now(ZoneInfo(timezone)).replace(hour=hour, minute=minute)
    year = (today + timedelta(days) for days in range(-7, 372))
    is_skipped_or_repeated = any(due.utcoffset() != due.replace(fold=1).utcoffset() for due in year)
    if is_skipped_or_repeated:
        return [f"{minute} {hour} {days} * *" for days in ("1-15", "16-31")]
    return f"{minute} {hour} * * *"


def _state_of(project: Project) -> str:
    state = last_run.state_of([project.settings])
    with suppress(PricingError, OSError):  # the run meets the same fault, and so it reaches the webhook
        state += last_run.state_of_raw(project)
    return state
