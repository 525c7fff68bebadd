"""`pricing ui` on a port of its own, and the API that its pages use."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import Request, urlopen

from helpers import PRICING, free_port, wait_for


class Ui:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def ask(self, document, **variables):
        body = json.dumps({"query": document, "variables": variables}).encode()
        with urlopen(Request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})) as response:
            answer = json.load(response)
        assert "errors" not in answer, answer
        return next(iter(answer["data"].values()))

    def assets(self):
        with suppress(OSError):
            nodes = self.ask("{ assetNodes { assetKey { path } isMaterializable } }")
            return [node["assetKey"] for node in nodes if node["isMaterializable"]]

    def troubles(self):
        """What the asset graph shows as other than green: assets, and checks with their severity."""
        nodes = self.ask("""{ assetNodes { assetKey { path } staleStatus assetChecksOrError { ... on AssetChecks {
            checks { name executionForLatestMaterialization { status evaluation { severity } } }
        } } } }""")
        latest = self.ask(
            """query($keys: [AssetKeyInput!]!) {
                assetsLatestInfo(assetKeys: $keys) { assetKey { path } latestRun { status } }
            }""",
            keys=self.assets(),
        )
        found = {node["assetKey"]["path"][0]: "STALE" for node in nodes if node["staleStatus"] == "STALE"}
        found |= {each["assetKey"]["path"][0]: "FAILURE" for each in latest if each["latestRun"]["status"] == "FAILURE"}
        for check in (check for node in nodes for check in node["assetChecksOrError"]["checks"]):
            last = check["executionForLatestMaterialization"] or {"status": "NOT_EVALUATED"}
            if last["status"] != "SUCCEEDED":
                found[f"check {check['name']}"] = (last.get("evaluation") or {}).get("severity", last["status"])
        return found

    def partitions(self):
        stats = "partitionStats { numPartitions numMaterialized numFailed }"
        node = self.ask(f'{{ assetNodeOrError(assetKey: {{path: ["logs"]}}) {{ ... on AssetNode {{ {stats} }} }} }}')
        return tuple(node.get("partitionStats", {}).values())

    def re_execute_from_failure(self):
        self.ask(
            """mutation($id: String!) {
                launchRunReexecution(reexecutionParams: {parentRunId: $id, strategy: FROM_FAILURE}) { __typename }
            }""",
            id=self.runs()[0]["id"],
        )

    def runs(self):
        return self.ask("{ runsOrError { ... on Runs { results { id status jobName tags { key value } } } } }")[
            "results"
        ]

    def finished_runs(self, count):
        def statuses():
            found = [run["status"] for run in self.runs()]
            return len(found) == count and set(found) <= {"SUCCESS", "FAILURE"} and found

        return wait_for(statuses)

    def worker_of(self, schedule):
        """The id of the process that runs the schedule's run, once there is one."""
        runs = self.ask(
            """query($tags: [ExecutionTag!]) { runsOrError(filter: {tags: $tags}) { ... on Runs { results {
                eventConnection { events { ... on MessageEvent { message } } }
            } } } }""",
            tags=[{"key": "dagster/schedule_name", "value": schedule}],
        )
        return next((int(pid) for pid in re.findall(r"Started process for run \(pid: (\d+)\)", str(runs))), None)

    def backfill(self, *dates, assets=None):
        """By default of every asset, as the Materialize button does. Returns how it ended."""
        launched = self.ask(
            """mutation($params: LaunchBackfillParams!) {
                launchPartitionBackfill(backfillParams: $params) { ... on LaunchBackfillSuccess { backfillId } }
            }""",
            params={"assetSelection": assets or self.assets(), "partitionNames": dates},
        )
        document = (
            "query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"
        )

        def ended():
            status = self.ask(document, id=launched["backfillId"])["status"]
            return status != "REQUESTED" and status

        return wait_for(ended, 400)


@contextmanager
def running(command, log, **options):
    """A server, which is stopped afterwards with all that it started."""
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True, **options)
    try:
        yield
    finally:
        process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def served(folder):
    port = free_port()
    with running([*PRICING, "ui", folder, "--port", str(port)], folder / "ui.log"):
        ui = Ui(port)
        wait_for(ui.assets)
        yield ui
    assert "Warning" not in (folder / "ui.log").read_text()
