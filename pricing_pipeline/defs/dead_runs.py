"""Close the runs whose process has gone, and tell the webhook.

Dagster's run monitoring cannot check on the default launcher's runs, so a dead one would hold its place in the queue.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import psutil

from pricing_pipeline.defs.alerts import alert_failed_run, webhook_of
from pricing_pipeline.lock import COMMAND_LOCK, locked
from pricing_pipeline.project import Project

# On a run whose failure its launcher reports itself.
LAUNCHER_TAG = "pricing/launched_in"
_UNFINISHED = [dg.DagsterRunStatus(name) for name in ("NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
ENDED = "The process ended before the run did, as when it is killed or the machine stops."
# It waits for the command's end of the pipe to close, and loads nothing unless that came without a word.
_WATCHER = f"import sys\nif not sys.stdin.read(): from {__name__} import after_a_crash; after_a_crash(*sys.argv[1:])"


def launcher_tag(project: Project) -> dict[str, str]:
    return {LAUNCHER_TAG: str(project.folder.resolve())[-200:]}


def close_killed_commands(instance: dg.DagsterInstance, project: Project) -> None:
    """Call with the command's lock held: an unfinished run from the command line is then dead."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED, tags=launcher_tag(project))):
        _close(instance, project, record.dagster_run)


def close_dead_launches(instance: dg.DagsterInstance, project: Project) -> None:
    """For `pricing ui`, whose launches run on this machine."""
    if not isinstance(instance.run_launcher, dg.DefaultRunLauncher):
        return
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        for start in instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.RUN_START).records:
            pid = start.event_log_entry.get_dagster_event().pid
            if pid and LAUNCHER_TAG not in run.tags and not _is_alive(pid, start.timestamp):
                _close(instance, project, run)


def _close(instance: dg.DagsterInstance, project: Project, run: dg.DagsterRun) -> None:
    """The failure sensor would miss a run that is closed before its first look."""
    instance.report_run_failed(run, ENDED)
    alert_failed_run(project, run.run_id, ENDED)


def _is_alive(pid: int, since: float) -> bool:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        # After a restart, the number may be a younger process's. A correction of the clock moves the time a little.
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < since + 60
    return False


@contextmanager
def watched(project: Project, home: Path) -> Iterator[None]:
    """A killed command can tell no one, so where there is a webhook, another process outlives it."""
    if not webhook_of(project):
        yield
        return
    command = [sys.executable, "-c", _WATCHER, str(project.folder.resolve()), str(home)]
    watcher = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    )
    try:
        yield
    finally:
        watcher.communicate(b"done")


def after_a_crash(folder: str, home: str) -> None:
    with locked(Project(Path(folder)), COMMAND_LOCK), dg.DagsterInstance.from_config(home) as instance:
        close_killed_commands(instance, Project(Path(folder)))
