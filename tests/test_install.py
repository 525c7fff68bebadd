"""The package away from its checkout, and the checkout's own entry to Dagster."""

import os
import subprocess
import sys

import pytest
from helpers import ROOT, scalar, small_shop, write_shop

pytestmark = pytest.mark.slow


def test_the_demo_runs_from_a_built_wheel(tmp_path):
    installed = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", installed, ROOT], check=True
    )
    script = "import pricing_pipeline.cli as cli; print(cli.__file__); cli.main(['demo'])"
    finished = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    assert finished.stdout.startswith(str(installed))
    assert (tmp_path / "data/demo/report.html").exists()


def test_workspace_yaml_loads_the_project_that_the_environment_names(tmp_path):
    (tmp_path / "dagster.yaml").write_text("telemetry:\n  enabled: false\n")
    folder = write_shop(tmp_path / "shop", small_shop())
    environment = os.environ | {"PRICING_PROJECT": str(folder), "DAGSTER_HOME": str(tmp_path)}
    dagster = [sys.executable, "-m", "dagster"]
    subprocess.run([*dagster, "definitions", "validate", "-w", "workspace.yaml"], cwd=ROOT, env=environment, check=True)
    materialize = [*dagster, "asset", "materialize", "-m", "pricing_pipeline.defs.workspace", "--select"]
    for selection in (
        ["raw_logs,logs", "--partition-range", "2025-01-06...2025-01-15"],
        ['key:"checked_logs"+ and not key:"bandit_study"'],
    ):
        subprocess.run([*materialize, *selection], env=environment, check=True)
    assert scalar(folder, "SELECT count(*) FROM logs") == 120
