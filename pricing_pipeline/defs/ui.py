"""Dagster's web server and daemon for one project, with a server for the report that the UI links to."""

import json
import os
import runpy
import signal
import sys
import time
import warnings
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from filelock import FileLock, Timeout

from pricing_pipeline import progress
from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.defs.launch import dagster_home, record_old_dates
from pricing_pipeline.last_run import Partitions
from pricing_pipeline.lock import COMMAND_LOCK, UI_LOCK, locked
from pricing_pipeline.project import FOLDER_VARIABLE, HOST, UI_VARIABLE, Project

# Dagster files the switches of schedules and sensors under this name, so it must never change.
_LOCATION = "pricing_pipeline.orchestration.workspace"
_SECONDS_BETWEEN_LOOKS = 2
_ACTIVE = """{
    runsOrError(filter: {statuses: [QUEUED, NOT_STARTED, STARTING, STARTED]}, limit: 1) {
        ... on Runs { results { id } }
    }
    partitionBackfillsOrError(status: REQUESTED, limit: 1) { ... on PartitionBackfills { results { id } } }
}"""
_RELOAD = f'mutation {{ reloadRepositoryLocation(repositoryLocationName: "{_LOCATION}") {{ __typename }} }}'


def serve(project: Project, port: int) -> None:
    """Runs `dagster dev` in this process, so that a signal to it stops everything that it started."""
    project.require()
    project = Project(project.folder.resolve())
    running = FileLock(project.private / UI_LOCK, blocking=False)
    with locked(project, COMMAND_LOCK):
        home = dagster_home(project)
        with suppress(PricingError):  # a run says what is wrong with the project
            record_old_dates(project, home)
        with suppress(Timeout):
            running.acquire()
    os.environ |= {
        FOLDER_VARIABLE: str(project.folder),
        UI_VARIABLE: "1",
        "DAGSTER_HOME": str(home.resolve()),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
    workspace = project.private / "workspace.yaml"
    location = {"module_name": "pricing_pipeline.defs.workspace", "location_name": _LOCATION}
    workspace.write_text(json.dumps({"load_from": [{"python_module": location}]}))
    try:
        Thread(target=_report_server(project).serve_forever, daemon=True).start()
    except OSError as error:
        progress.say("no link", f"port {project.report_port}: {error.strerror}. Open {project.report} instead.")
    Thread(target=_follow_partitions, args=(project, port), daemon=True).start()
    # A background job inherits an ignored SIGINT, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(project.private)
    warnings.filterwarnings("ignore", "Function `dev_command`")
    sys.argv = ["dagster", "dev", "--workspace", str(workspace), "--host", HOST, "--port", str(port)]
    runpy.run_module("dagster", run_name="__main__")


def _report_server(project: Project) -> ThreadingHTTPServer:
    """A browser will not follow a link to a file from the UI."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            pages = {project.url_of(path): path for path in project.outputs() if path.suffix == ".html"}
            # The host is part of the match, so that another site's name for this address gets nothing.
            if not (page := pages.get(f"http://{self.headers['Host']}{self.path}")):
                self.send_error(HTTPStatus.NOT_FOUND, "No such report")
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(page.read_bytes())

        def log_message(self, *_: Any) -> None: ...

    return ThreadingHTTPServer((HOST, project.report_port), Handler)


def _follow_partitions(project: Project, port: int) -> None:
    """Reloads the definitions once the logs have other dates than they show, and nothing is running."""

    def shape() -> object:
        partitions = Partitions.noted(project)
        return partitions.first, partitions.end, partitions.period_days

    def ask(query: str) -> Any:
        body, headers = json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
        with build_opener(ProxyHandler({})).open(Request(f"http://{HOST}:{port}/graphql", body, headers)) as response:
            return json.load(response)["data"]

    shown = shape()
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        with suppress(OSError, ValueError):
            if (now := shape()) != shown and not any(each.get("results") for each in ask(_ACTIVE).values()):
                ask(_RELOAD)
                shown = now
