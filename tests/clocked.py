"""Dagster's real daemon and code server, on a clock that moves only when the test moves it.

`pricing ui` will not do: its code servers may take a jump of the clock for a lost heartbeat, and stop.
"""

import json
import os
import sysconfig
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
from helpers import ROOT, free_port, wait_for
from served import running

from pricing_pipeline.defs.launch import dagster_home
from pricing_pipeline.project import HOST, Project, replacing

MINUTE = timedelta(minutes=1)
_SCRIPTS = Path(sysconfig.get_path("scripts"))
# The scheduler sleeps until the next whole minute, so the clock always stands just short of one.
_INTO_THE_MINUTE = 59.75
# The scheduler notes how far it has got after each look, not once an hour, so that a test can wait for that.
_NOTE_EVERY_LOOK = {
    "DAGSTER_SCHEDULE_CHECKPOINT_INTERVAL_SECONDS": "0",
    "DAGSTER_SCHEDULE_CHECKPOINT_JITTER_SECONDS": "0",
}
_DEFINITIONS = """\
import dagster as dg
from pricing_pipeline.defs import build_defs

defs = dg.Definitions.merge(dg.Definitions(), *(build_defs(folder, name) for name, folder in {folders}.items()))
"""


def minute_of(timestamp):
    return datetime.fromtimestamp(timestamp, UTC).replace(second=0, microsecond=0)


class Daemon:
    def __init__(self, instance, folder):
        self.instance, self.clock_file, self.log = instance, folder / "clock", folder / "daemon.log"

    def set_clock(self, minute):
        # gRPC reads deadlines by the true clock, so those of a clock set back would all have passed.
        assert minute > datetime.now(UTC), "move the tests to a later year"
        self.now = minute
        with replacing(self.clock_file) as draft:
            draft.write_text(str(minute.timestamp() + _INTO_THE_MINUTE))

    def go_to(self, *minutes):
        """Stops at each until the daemon has caught up."""
        for minute in minutes:
            self.set_clock(minute)
            wait_for(self._has_caught_up)

    def _has_caught_up(self):
        log = self.log.read_text()
        assert "Scheduler caught an error" not in log and "Error getting tick result" not in log, log[-3000:]
        looks = [state.instigator_data.last_iteration_timestamp for state in self._schedules().values()]
        beat = self.instance.get_daemon_heartbeats().get("FRESHNESS_DAEMON")
        return looks and beat and all(each and minute_of(each) == self.now for each in [*looks, beat.timestamp])

    def _schedules(self):
        states = self.instance.all_instigator_state()
        return {state.instigator_name: state for state in states if state.instigator_type.value == "SCHEDULE"}

    def ticks(self, schedule):
        state = self._schedules()[schedule]
        return self.instance.get_ticks(state.instigator_origin_id, state.selector_id)[::-1]

    def runs(self, schedule):
        return self.instance.get_runs(dg.RunsFilter(tags={"dagster/schedule_name": schedule}), ascending=True)

    def finish_runs(self):
        self.go_to(self.now + MINUTE)  # the queue is looked at only as time passes
        wait_for(lambda: all(run.is_finished for run in self.instance.get_runs()))

    def freshness(self, key):
        record = self.instance.get_freshness_state_records([key]).get(key)
        return record and record.freshness_state.value


@contextmanager
def clocked(folder, projects, start, *, launches=True):
    """`projects` maps prefixes to folders. Unless it `launches`, runs stay in the queue."""
    host = Project(folder)
    host.private.mkdir()
    home, port = dagster_home(host), free_port()
    if not launches:
        with (home / "dagster.yaml").open("a") as file:
            file.write("concurrency:\n  runs:\n    max_concurrent_runs: 0\n")
    definitions, workspace = folder / "definitions.py", folder / "workspace.yaml"
    definitions.write_text(_DEFINITIONS.format(folders={name: str(path) for name, path in projects.items()}))
    workspace.write_text(json.dumps({"load_from": [{"grpc_server": {"host": HOST, "port": port}}]}))

    with dg.DagsterInstance.from_config(str(home)) as instance:
        daemon = Daemon(instance, folder)
        daemon.set_clock(start)
        path = os.pathsep.join(filter(None, [str(ROOT / "tests/clock"), os.environ.get("PYTHONPATH")]))
        variables = {"DAGSTER_HOME": str(home), "CLOCK_FILE": str(daemon.clock_file), "PYTHONPATH": path}
        options = {"env": os.environ | variables | _NOTE_EVERY_LOOK, "cwd": folder}
        serve = [_SCRIPTS / "dagster", "api", "grpc", "-f", definitions, "-h", HOST, "-p", str(port)]
        with running(serve, folder / "code.log", **options):
            wait_for(lambda: "Started Dagster code server" in (folder / "code.log").read_text())
            with running([_SCRIPTS / "dagster-daemon", "run", "-w", workspace], daemon.log, **options):
                daemon.go_to(start)
                yield daemon
