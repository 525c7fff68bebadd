"""Tell from the files' sizes and times alone that a run has nothing to do, without waiting for pandas or DuckDB."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from pricing_pipeline.ingest.files import list_files
from pricing_pipeline.orchestration.progress import Summary
from pricing_pipeline.project import Project, replacing, signature_of
from pricing_pipeline.version import code_version


def state_of_inputs(project: Project) -> str:
    paths = [project.settings, *_decisions(project)]
    return repr((code_version(), list_files(project.raw), _signatures(project, paths)))


def state_of_files(project: Project, names: Iterable[str]) -> dict[str, str | None]:
    return _signatures(project, [project.folder / name for name in names])


def remember_run(project: Project, inputs: str, named_files: dict[str, str | None], summary: Summary) -> None:
    """The inputs' state is from before they were read, so that a change during the run is not missed."""
    files = named_files | _signatures(
        project, [project.store, project.snapshot, *project.outputs(), *_decisions(project)]
    )
    with replacing(_record(project)) as draft:
        draft.write_text(json.dumps({"inputs": inputs, "files": files, "summary": asdict(summary)}))


def summary_if_unchanged(project: Project) -> Summary | None:
    """Whatever is amiss, the full run meets it too, and reports it."""
    with suppress(OSError, ValueError):
        last = json.loads(_record(project).read_text())
        if last["inputs"] == state_of_inputs(project) and last["files"] == state_of_files(project, last["files"]):
            return Summary(**last["summary"])
    return None


def _decisions(project: Project) -> list[Path]:
    return sorted(project.assignments.rglob("*.csv"))


def _signatures(project: Project, paths: Iterable[Path]) -> dict[str, str | None]:
    return {os.path.relpath(path, project.folder): signature_of(path) if path.exists() else None for path in paths}


def _record(project: Project) -> Path:
    return project.private / "last_run.json"
