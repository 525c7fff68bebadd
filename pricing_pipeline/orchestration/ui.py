"""Start Dagster's web server and daemon for a project."""

import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from pricing_pipeline.orchestration.instance import dagster_home
from pricing_pipeline.orchestration.session import open_session
from pricing_pipeline.project import FOLDER_VARIABLE, Project

HOST = "127.0.0.1"


def serve(project: Project, port: int, on_wait: Callable[[], object]) -> NoReturn:
    """This process becomes `dagster dev`, so that a signal to it stops everything that it started."""
    with open_session(project, on_wait):
        home = dagster_home(project)
    environment = os.environ | {
        FOLDER_VARIABLE: str(project.folder.resolve()),
        "DAGSTER_HOME": str(home.resolve()),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
    # A background job inherits an ignored SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.chdir(project.private)
    command = [sys.executable, "-W", "ignore:Function `dev_command`", "-m", "dagster", "dev"]
    location = ["--module-name", "pricing_pipeline.orchestration.workspace"]
    os.execve(sys.executable, [*command, *location, "--host", HOST, "--port", str(port)], environment)
