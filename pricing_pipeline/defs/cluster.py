"""Dagster's Celery executor and its workers, set up for one project. Needs the `celery` extra."""

import hashlib
import logging
import os
import socket
import ssl
import warnings
from importlib.util import find_spec
from typing import Any

import dagster as dg

from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.defs.site import SEGMENT_QUEUE
from pricing_pipeline.project import FOLDER_VARIABLE, Project
from pricing_pipeline.settings.file import load_settings
from pricing_pipeline.settings.model import OperationSettings

BROKER_VARIABLE = "PRICING_BROKER_URL"
_WAREHOUSE_QUEUE = "dagster"  # where the executor sends a step that names no queue
_SECONDS_TO_ANSWER = 2
_LOG = logging.getLogger(__name__)


def executor(project: Project, settings: OperationSettings) -> dg.ExecutorDefinition:
    _require_extra()
    from dagster_celery import celery_executor

    # By name, because the address may hold a password, and Dagster shows a run's configuration.
    address = {"env": BROKER_VARIABLE}
    return celery_executor.configured(
        {"broker": address, "backend": address, "config_source": _configuration(project, settings)}
    )


def serve_steps(project: Project, concurrency: int, *, with_warehouse: bool) -> None:
    project.require()
    app = _app(project, load_settings(project.settings).operations)
    from dagster_celery.tasks import create_task

    create_task(app, base=_task_that_ends())
    os.environ |= {FOLDER_VARIABLE: str(project.folder.resolve())}
    queues = [SEGMENT_QUEUE, _WAREHOUSE_QUEUE] if with_warehouse else [SEGMENT_QUEUE]
    name = f"pricing-{os.getpid()}@{socket.gethostname()}"
    app.worker_main(["worker", "-Q", ",".join(queues), "-c", str(concurrency), "-n", name, "-l", "INFO"])


def _task_that_ends() -> Any:
    """After a task that failed, Dagster's executor waits for ever. One that ends with no events fails the run."""
    from billiard.exceptions import WorkerLostError
    from celery import Task
    from celery.worker.request import Request

    class Lost(Request):
        def on_failure(self, exc_info: Any, *others: Any, **options: Any) -> None:
            if not issubclass(exc_info.type, WorkerLostError):
                super().on_failure(exc_info, *others, **options)
                return
            _LOG.error("A step's process was killed, perhaps for want of memory: %s", exc_info.exception)
            self.task.backend.mark_as_done(self.id, [])
            self.acknowledge()

    class Step(Task):
        Request = Lost

        def __call__(self, *arguments: Any, **options: Any) -> Any:
            try:
                return self.run(*arguments, **options)
            except Exception:
                _LOG.exception("A step could not be started.")
                return []

    return Step


def require_workers(project: Project, settings: OperationSettings) -> int:
    """How many there are. Without one for the warehouse, a run would wait for ever."""
    warnings.filterwarnings("ignore", "Task name 'execute_plan'")  # dagster-celery registers its own task twice
    app = _app(project, settings)
    from kombu.exceptions import OperationalError
    from redis import RedisError

    try:
        with app:
            workers = app.control.inspect(timeout=_SECONDS_TO_ANSWER).active_queues() or {}
    except (OperationalError, RedisError) as error:
        raise PricingError(f"The broker that {BROKER_VARIABLE} names does not answer: {error}") from None
    if not any(queue["name"] == _WAREHOUSE_QUEUE for queues in workers.values() for queue in queues):
        raise PricingError(
            f"No worker takes the warehouse's steps. Start one: pricing worker {project.folder.resolve()} --warehouse"
        )
    return len(workers)


def _app(project: Project, settings: OperationSettings) -> Any:
    _require_extra()
    from dagster_celery.make_app import make_app

    address = os.environ.get(BROKER_VARIABLE, "")
    if not address.startswith(("redis://", "rediss://")):
        raise PricingError(f"Set {BROKER_VARIABLE} to the address of Redis, such as redis://localhost:6379/0.")
    return make_app({"broker": address, "backend": address, "config_source": _configuration(project, settings)})


def _configuration(project: Project, settings: OperationSettings) -> dict[str, Any]:
    # Projects that share a Redis must not take each other's steps.
    prefix = f"pricing:{hashlib.sha256(os.fsencode(project.folder.resolve())).hexdigest()[:12]}:"
    seconds = 60 * settings.lost_worker_minutes
    # Left alone, Celery's broker checks no certificate, and its backend refuses to start.
    checked = {"ssl_cert_reqs": int(ssl.CERT_REQUIRED), "ssl_check_hostname": True}
    is_encrypted = os.environ.get(BROKER_VARIABLE, "").startswith("rediss://")
    return {
        **(dict.fromkeys(("broker_use_ssl", "redis_backend_use_ssl"), checked) if is_encrypted else {}),
        "broker_transport_options": {"global_keyprefix": prefix, "visibility_timeout": seconds, "max_retries": 3},
        # A step stays in the queue until it is done, so that one on a lost worker is delivered again.
        "task_acks_late": True,
        "worker_deduplicate_successful_tasks": True,
        "worker_prefetch_multiplier": 1,
        # A new process for each step returns its memory, and reads the project's definitions afresh.
        "worker_max_tasks_per_child": 1,
    }


def _require_extra() -> None:
    if not all(map(find_spec, ("dagster_celery", "redis"))):
        raise PricingError('Celery is not installed. In a clone of the project, run: pip install ".[celery]"')
