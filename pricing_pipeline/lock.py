"""Runs take turns on a project."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from filelock import FileLock, Timeout

from pricing_pipeline import progress
from pricing_pipeline.project import Project

# Commands take turns by this one, since on Celery the project's own lock passes from step to step.
COMMAND_LOCK = "command.lock"
UI_LOCK = "ui.lock"  # held while `pricing ui` runs


@contextmanager
def locked(project: Project, name: str = "lock") -> Iterator[None]:
    """Waits its turn. A killed holder's lock is freed by the system."""
    project.private.mkdir(parents=True, exist_ok=True)
    lock = FileLock(project.private.resolve() / name, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress.say("waiting", "another run holds the project")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def is_busy(project: Project, name: str = "lock") -> bool:
    try:
        with FileLock(project.private / name, blocking=False) if project.private.exists() else nullcontext():
            return False
    except Timeout:
        return True
