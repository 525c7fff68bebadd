"""One run's hold on a project: its lock, settings and store, and which assets are up to date."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial

from pricing_pipeline.core.errors import InputError, PricingError
from pricing_pipeline.orchestration.progress import Progress
from pricing_pipeline.project import Project
from pricing_pipeline.settings.load import load_settings
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.stages.analysis import Analysis
from pricing_pipeline.stages.candidates import instructions_of
from pricing_pipeline.warehouse.access import is_published, locked, open_store
from pricing_pipeline.warehouse.provenance import fingerprint
from pricing_pipeline.warehouse.roll_up import partial_weeks
from pricing_pipeline.warehouse.segments import read_inputs
from pricing_pipeline.warehouse.staging import waiting_dates


class Session:
    def __init__(self, project: Project, on_wait: Callable[[], object] | None, held: ExitStack) -> None:
        self.project, self.progress = project, Progress()
        self._on_wait, self._held = on_wait, held
        self._hold()

    @contextmanager
    def released(self) -> Iterator[None]:
        """Lets steps in other processes have the project meanwhile."""
        self._held.close()
        yield
        self._hold()

    def _hold(self) -> None:
        self._held.enter_context(locked(self.project, self._on_wait))
        self.store = self._held.enter_context(open_store(self.project))
        with suppress(PricingError, OSError):  # broken settings are reported by the first step that needs them
            self.store.limit_memory(self.settings.operations.database_memory_gib)

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.project.settings)

    @cached_property
    def instructions(self) -> str:
        return instructions_of(self.project, self.settings)

    @cached_property
    def analysis(self) -> Analysis:
        """Of the whole shop."""
        store, settings = self.store, self.settings
        inputs = partial(read_inputs, store, settings.model.controls)
        return Analysis(self.project, settings, store, inputs, partial_weeks(store, settings.input))

    def is_current(self, asset: str) -> bool:
        """Whether the asset was last built from today's files, settings and code."""
        return self.store.recall(f"built:{asset}") == fingerprint(self.store, self.instructions)

    def has_nothing_to_do(self) -> bool:
        outputs = json.loads(self.store.recall("outputs") or "[]")
        is_whole = is_published(self.project, self.store) and all(
            (self.project.folder / name).exists() for name in outputs
        )
        return is_whole and self.is_current("warehouse") and not waiting_dates(self.store)

    def note_outputs(self) -> None:
        names = [str(path.relative_to(self.project.folder)) for path in self.project.outputs()]
        self.store.remember("outputs", json.dumps(names))

    def mark(self, asset: str, *, built: bool = True) -> None:
        self.store.remember(f"built:{asset}", fingerprint(self.store, self.instructions) if built else None)


@contextmanager
def open_session(project: Project, on_wait: Callable[[], object] | None) -> Iterator[Session]:
    require_project(project)
    with ExitStack() as held:
        yield Session(project, on_wait, held)


def require_project(project: Project) -> None:
    if not project.raw.is_dir() and not project.private.is_dir() and not project.snapshot.exists():
        raise InputError(
            f"{project.folder} is not a project: it has no raw/ folder. Start one with `pricing init`, or "
            "try `pricing demo`."
        )
    if re.search(r"\?|%[0-9a-fA-F]{2}", str(project.folder.resolve())):
        raise InputError(f"{project.folder.resolve()} has ? or % in its path, which the databases misread. Rename it.")
