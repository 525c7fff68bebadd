"""Where Dagster keeps a project's runs."""

import os
import shutil
from pathlib import Path

import dagster as dg

from pricing_pipeline.project import Project

_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
"""


def dagster_home(project: Project) -> Path:
    """DAGSTER_HOME if it is set; otherwise the project's own, made if need be. Call with the project locked."""
    if chosen := os.environ.get("DAGSTER_HOME"):
        return Path(chosen).expanduser()
    home = project.private.resolve() / "dagster"
    if not home.exists():
        # Built aside, because a kill while Dagster creates its tables leaves them unusable.
        draft = home.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        (draft / "dagster.yaml").write_text(_SETTINGS)
        with dg.DagsterInstance.from_config(str(draft)) as instance:
            instance.all_asset_keys()
            instance.all_instigator_state()
        draft.rename(home)
    return home
