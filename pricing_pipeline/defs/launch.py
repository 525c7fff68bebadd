"""Launch the jobs from the command line, as runs that the UI shows."""

import os
import shutil
from pathlib import Path
from typing import Any

import dagster as dg
from sqlalchemy.exc import DatabaseError

from pricing_pipeline import progress
from pricing_pipeline.core.errors import PricingError, RunFailedError, counted
from pricing_pipeline.defs import definitions_of
from pricing_pipeline.defs.alerts import alert_failed_run
from pricing_pipeline.defs.cluster import require_workers
from pricing_pipeline.defs.dead_runs import close_killed_commands, launcher_tag, watched
from pricing_pipeline.defs.events import LEAVES_OLD_DATES, dates_to_report
from pricing_pipeline.defs.site import Site
from pricing_pipeline.graph.session import Request, open_session
from pricing_pipeline.lock import UI_LOCK, is_busy
from pricing_pipeline.project import Project
from pricing_pipeline.steps import STEPS

_Outcome = dg.ExecuteInProcessResult | dg.JobExecutionResult
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
_INSTANCE_SETTINGS = """\
telemetry:
  enabled: false
run_monitoring:
  enabled: true
nux:
  enabled: false
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
"""


def launch(project: Project, job: str, request: dict[str, Any]) -> None:
    """Call with the command's lock held."""
    site = Site.of(project.folder, has_own_ui=True)
    config, tags = _QUIET | site.run_config(Request(**request)), launcher_tag(project)
    if not (os.environ.get("DAGSTER_HOME") or is_busy(project, UI_LOCK)):
        tags[LEAVES_OLD_DATES] = "true"
    try:
        home = dagster_home(project)
        with watched(project, home), dg.DagsterInstance.from_config(str(home)) as instance:
            close_killed_commands(instance, project)
            outcome = _execute(site, job, config, instance, tags)
    except (DatabaseError, PricingError) as error:
        message = str(error)
        if isinstance(error, DatabaseError):
            message = (
                f"Dagster could not record the run: {error.orig}. Free some disk space and run again; "
                "if its history is damaged, delete .pricing/dagster."
            )
        alert_failed_run(project, None, message)
        raise PricingError(message) from None
    if not outcome.success:
        if not any(event.step_failure_data.user_failure_data for event in outcome.get_step_failure_events()):
            alert_failed_run(project, outcome.run_id, _cause_of(outcome))
        raise RunFailedError(_cause_of(outcome))


def _execute(
    site: Site, job: str, config: dict[str, Any], instance: dg.DagsterInstance, tags: dict[str, str]
) -> _Outcome:
    folder, operations = str(site.project.folder), site.settings.operations
    if operations.executor != "celery":
        return job_of(folder, job).execute_in_process(config, instance, raise_on_error=False, tags=tags)
    progress.say("celery", counted(require_workers(site.project, operations), "worker"))
    progress.working_on(f"{job}, on the workers")
    arguments = {"folder": folder, "name": job}
    rebuilt = dg.build_reconstructable_job(__name__, job_of.__name__, reconstructable_kwargs=arguments)
    return dg.execute_job(rebuilt, instance, config, tags)


def job_of(folder: str, name: str) -> dg.JobDefinition:
    """Workers call this too."""
    return definitions_of(Site.of(Path(folder), has_own_ui=True)).resolve_job_def(name)


def dagster_home(project: Project) -> Path:
    """DAGSTER_HOME if it is set; otherwise the project's own, made if need be. Call with the command's lock held."""
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser()
    home = project.private.resolve() / "dagster"
    if not home.exists():
        # Built aside, because a kill while Dagster creates its tables leaves them unusable.
        draft = home.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        (draft / "dagster.yaml").write_text(_INSTANCE_SETTINGS)
        with dg.DagsterInstance.from_config(str(draft)) as instance:
            instance.get_asset_keys()
            instance.all_instigator_state()
        draft.rename(home)
    return home


def record_old_dates(project: Project, home: Path) -> None:
    """Those that commands have left out of Dagster's history."""
    if project.store.exists():
        with dg.DagsterInstance.from_config(str(home)) as instance, open_session(project, STEPS) as session:
            if events := list(dates_to_report(instance, Site.of(project.folder), session)):
                progress.say("recording", f"{counted(len(events), 'loaded date')} in Dagster's history")
            for event in events:
                instance.report_runless_asset_event(event)


def _cause_of(outcome: _Outcome) -> str:
    for event in outcome.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data and failure.user_failure_data.description:
            return failure.user_failure_data.description
        return f"{event.step_key} failed on a fault in the pipeline itself:\n{failure.error}"
    return "The run stopped before it finished, as when a worker is killed or runs out of memory. Run it again."
