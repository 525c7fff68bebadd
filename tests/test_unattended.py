"""Alerts arrive or are recorded, and a dead run is closed."""

import json
import os
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
import pytest
from cluster import running
from helpers import PRICING, build, small_shop, wait_for, webhook, write_project, write_shop
from served import served

from pricing_pipeline.defs.alerts import alert_failed_run
from pricing_pipeline.defs.launch import dagster_home
from pricing_pipeline.project import Project

STALLS = '[[candidates]]\nname = "mine"\npython = "mine.py:policy"\n'
POLICY = "import os, time\ndef policy(state):\n    print(os.getpid(), file=open({!r}, 'w'))\n    time.sleep(600)\n"


@contextmanager
def answering(answers):
    """A server that answers each path with a status and a place, and otherwise takes the post."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, place = answers.get(self.path, (204, ""))
            received.extend([body] * (status == 204))
            self.send_response(status)
            self.send_header("Location", place.format(port=self.server.server_port))
            self.end_headers()

        def log_message(self, *_): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "place", "arrives"),
    [(301, "/new", True), (307, "/new", True), (302, "http://localhost:{port}/new", False), (400, "", False)],
)
def test_an_alert_arrives_or_is_recorded(tmp_path, monkeypatch, status, place, arrives):
    with answering({"/secret": (status, place)}) as (url, received):
        monkeypatch.setenv("PRICING_WEBHOOK_URL", f"{url}/secret")
        alert_failed_run(project := Project(tmp_path), "1", "It broke.")
    assert [each["message"] for each in received] == ["It broke."] * arrives
    assert project.undelivered_alerts.exists() != arrives
    if not arrives:
        recorded = project.undelivered_alerts.read_text()
        assert (json.loads(recorded)["cause"], "It broke." in recorded, "secret" in recorded) == (
            str(status),
            True,
            False,
        )


def test_chat_tools_get_their_own_forms(tmp_path, monkeypatch):
    with answering({}) as (url, received):
        for path in ("/api/webhooks/1/a", "/workflows/1/triggers/manual/paths/invoke"):
            monkeypatch.setenv("PRICING_WEBHOOK_URL", url + path)
            alert_failed_run(Project(tmp_path), "1", "``` @everyone " * 500)
    discord, teams = received
    assert (len(discord["content"]) <= 2000, discord["content"].count("```")) == (True, 2)
    assert discord["allowed_mentions"] == {"parse": []}
    assert "the run failed" in teams["attachments"][0]["content"]["body"][0]["inlines"][0]["text"]


@pytest.mark.parametrize("is_from_an_earlier_release", [False, True])
def test_the_snapshot_is_in_the_oldest_storage_format(tmp_path, monkeypatch, is_from_an_earlier_release):
    write_project(tmp_path, {"a.csv": "date,product_id,price,units\n2026-01-05,a,2,3\n"})
    with monkeypatch.context() as earlier:
        if is_from_an_earlier_release:
            earlier.setattr("pricing_pipeline.storage.store.STORAGE_VERSION", "latest")
        build(tmp_path, "logs")
    build(tmp_path, "warehouse")
    with duckdb.connect(tmp_path / "warehouse.duckdb", read_only=True) as snapshot:
        tags = snapshot.sql("SELECT tags FROM duckdb_databases() WHERE database_name = 'warehouse'").fetchall()[0][0]
        assert tags["storage_version"].startswith("v1.0.0")
        assert snapshot.sql("SELECT units FROM raw_logs").fetchall() == [(3,)]
        assert snapshot.sql("SELECT comment FROM duckdb_tables() WHERE table_name = 'logs'").fetchall()[0][0]


def stalling(folder, url):
    write_shop(folder, small_shop(), f'{STALLS}[operations]\nwebhook_url = "{url}"\n')
    (folder / "mine.py").write_text(POLICY.format(str(folder / "pid")))
    return lambda: (folder / "pid").exists() and (folder / "pid").read_text()


def failures(received):
    return [each["message"] for each in received if each["event"] == "run_failed"]


@pytest.mark.slow
def test_a_killed_command_alerts(tmp_path):
    with webhook() as (url, received):
        pid = stalling(tmp_path, url)
        with running([*PRICING, "run", tmp_path], tmp_path / "run.log"):
            wait_for(pid, 200)
        (message,) = wait_for(lambda: failures(received))
    assert "ended before the run did" in message


@pytest.mark.slow
def test_a_run_that_died_with_its_machine_is_closed_and_reported(tmp_path):
    with webhook() as (url, received):
        pid = stalling(tmp_path, url)
        Project(tmp_path).private.mkdir()
        home = {"DAGSTER_HOME": str(dagster_home(Project(tmp_path)))}
        launch = [
            sys.executable,
            "-m",
            "dagster",
            "job",
            "execute",
            "-m",
            "pricing_pipeline.defs.workspace",
            "-j",
            "refresh",
        ]
        with running(launch, tmp_path / "run.log", env=os.environ | home | {"PRICING_PROJECT": str(tmp_path)}):
            wait_for(pid, 200)
        with served(tmp_path) as ui:
            assert ui.finished_runs(1) == ["FAILURE"]
            (message,) = wait_for(lambda: failures(received), 200)
    assert "ended before the run did" in message
