"""One process's hold on a project: its lock, settings and database, and which assets are behind.

Each asset has a version: a digest of the code, the settings and the versions of what it reads. It is up to date if it
was built at that version, the files that it watches are as it left them, and the same holds for all above it.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from functools import cached_property

from pydantic import BaseModel

from pricing_pipeline import last_run
from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.graph.candidates import files_of, instructions_of
from pricing_pipeline.graph.step import ProjectStep, Step, with_ancestors
from pricing_pipeline.lock import locked
from pricing_pipeline.project import Project, digest_of_text
from pricing_pipeline.settings.file import load_settings
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.storage.access import open_store
from pricing_pipeline.storage.store import Store
from pricing_pipeline.version import code_version


class Rollout(BaseModel, extra="forbid"):
    day: date
    holdout: float = 0.25
    alternate: bool = False
    end: bool = False  # the open one, from that day


class Request(BaseModel, extra="forbid"):
    """What a run does beyond bringing its assets up to date."""

    backfill: tuple[date, date] | None = None  # load these dates, and let the others wait
    partitions: tuple[date, date] | None = None  # the dates of the run's own partitions
    forget: tuple[str, ...] = ()
    restate: tuple[tuple[str, ...], date | None] | None = None  # the products, or all; and since when
    withdraw: date | None = None
    draw_for: date | None = None
    rollout: Rollout | None = None


class Session:
    def __init__(self, project: Project, store: Store, steps: Mapping[str, Step], run_id: str) -> None:
        self.project, self.store, self.steps, self.run_id = project, store, steps, run_id
        self.request = Request()
        self.settings_as_read = last_run.state_of([project.settings])
        self._built: dict[str, str | None] = dict(store.rows("FROM staging.state WHERE key LIKE 'asset:%'"))
        self._contents: dict[str, object] = {}  # they hold until a step that has one runs

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.project.settings)

    @cached_property
    def instructions(self) -> str:
        return instructions_of(self.project, self.settings)

    def version(self, name: str) -> str:
        return self._versions(name)[name]

    def behind(self, *names: str, trusting_this_run: bool = True) -> list[str]:
        """Those of these assets, and of all above them, that are not as they would be built now.

        A file that changes during a run is left for the next one, or a busy folder would fail every run.
        """
        found = []
        for name, version in self._versions(*names).items():
            step, built = self.steps[name], self.built(name)
            is_trusted = trusting_this_run and built.get("run_id") == self.run_id
            watches = None if is_trusted else step.watches
            if built.get("version") != version or (watches and built["files"] != watches(self.project)):
                found.append(name)
        return found

    def built(self, name: str) -> dict[str, str]:
        return dict(json.loads(self._built.get(f"asset:{name}") or "{}"))

    @contextmanager
    def building(self, step: Step) -> Iterator[None]:
        """An asset whose step fails, or is killed, is behind."""
        self._note_built(step, None)
        watches = step.watches
        before = watches and watches(self.project)
        try:
            yield
        finally:
            if isinstance(step, ProjectStep) and step.content:
                self._contents.clear()
        # Files that others write are noted as they were at the start, so that a change meanwhile is not missed.
        files = watches(self.project) if watches and step.writes_watched_files else before
        built = {"version": self.version(step.name), "files": files, "run_id": self.run_id}
        self._note_built(step, json.dumps(built))

    def _note_built(self, step: Step, built: str | None) -> None:
        self.store.remember(f"asset:{step.name}", built)
        self._built[f"asset:{step.name}"] = built

    def _versions(self, *names: str) -> dict[str, str]:
        versions: dict[str, str] = {}
        for step in with_ancestors(self.steps, names):
            if step.content:
                if step.name not in self._contents:
                    self._contents[step.name] = step.content(self)
                content = self._contents[step.name]
            else:
                deps = [versions.get(name) or self.built(name).get("version") for name in step.deps]
                content = code_version(), self.instructions, deps
            versions[step.name] = digest_of_text(repr((step.name, content)))[:16]
        return versions


@contextmanager
def open_session(project: Project, steps: Mapping[str, Step], run_id: str = "") -> Iterator[Session]:
    """Waits for any other. On closing, it leaves a note of how the project stands."""
    project.require()
    with locked(project):
        last_run.forget(project)
        with open_store(project) as store:
            session = Session(project, store, steps, run_id)
            with suppress(PricingError, OSError):  # broken settings are reported by the first step that needs them
                store.limit_memory(session.settings.operations.database_memory_gib)
            yield session
            note = _note_of(session)
        if note:
            last_run.leave(project, note)


def _note_of(session: Session) -> last_run.Note | None:
    project, store = session.project, session.store
    with suppress(PricingError, OSError):
        if not session.built("warehouse"):
            return None
        named_files = [os.path.relpath(path, project.folder) for path in files_of(project, session.settings).values()]
        files = last_run.state_of_project(project, named_files)
        is_up_to_date = (
            not session.settings.sources  # only asking them can tell
            and not session.behind("warehouse", trusting_this_run=False)
            and not store.count("staging.waiting_dates")
            and session.settings_as_read == last_run.state_of([project.settings])
            and session.instructions == instructions_of(project, session.settings)
        )
        failed_checks = store.rows("""
            SELECT check_name, severity,
                list(message ORDER BY rowid)[:if(check_name IN ('identification', 'row_counts'), 3, 1)], count(*)
            FROM findings WHERE severity != 'info' GROUP BY check_name, severity ORDER BY severity, min(rowid)
        """)
        (verdict,) = store.stream("FROM verdict").read_all().to_pylist()
        return last_run.Note(verdict, failed_checks, named_files, files if is_up_to_date else None)
    return None
