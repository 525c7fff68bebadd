"""The notes that a run leaves for those who open no database: the command line, the sensor and the definitions."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Self

from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.loading.files import paths_to_watch
from pricing_pipeline.project import Project, digest_of_text, replacing, signature_of
from pricing_pipeline.version import code_version

_YEARS_BEFORE_A_RUN = 3
_DORMANT_AFTER_DAYS, _SPARE_DAYS = 28, 7


@dataclass(frozen=True)
class Note:
    verdict: dict[str, str | None]
    failed_checks: list[tuple[str, str, list[str], int]]  # name, severity, the first messages, and how many in all
    named_files: list[str]
    files: str | None  # their state, if every asset was up to date with them


@dataclass(frozen=True)
class Partitions:
    """The dates that have logs, as of the last load."""

    first: date
    last: date
    period_days: int

    @classmethod
    def noted(cls, project: Project) -> Self:
        with suppress(OSError, ValueError):
            first, last, period_days = json.loads((project.private / "partitions.json").read_text())
            return cls(date.fromisoformat(first), date.fromisoformat(last), period_days)
        return cls(date(date.today().year - _YEARS_BEFORE_A_RUN, 1, 1), date.today(), 1)

    def note(self, project: Project) -> None:
        with replacing(project.private / "partitions.json") as draft:
            draft.write_text(json.dumps([str(self.first), str(self.last), self.period_days]))

    @property
    def end(self) -> date | None:
        """The last partition of logs that stopped long ago. Those of others go on from day to day."""
        is_dormant = (date.today() - self.last).days > _DORMANT_AFTER_DAYS
        return self.holding(self.last + timedelta(_SPARE_DAYS)) if is_dormant else None

    def holding(self, day: date) -> date:
        return day - timedelta((day - self.first).days % self.period_days)

    def between(self, first: date, last: date) -> list[date]:
        start = self.holding(first)
        return [start + timedelta(days) for days in range(0, (last - start).days + 1, self.period_days)]


def state_of(paths: Iterable[Path]) -> str:
    """From sizes and times alone."""
    return digest_of_text(repr([(path.name, signature_of(path)) for path in paths if path.exists()]))


def state_of_raw(project: Project) -> str:
    paths = paths_to_watch(project.raw)
    return digest_of_text(repr([str(path.relative_to(project.raw)) for path in paths]) + state_of(paths))


def state_of_project(project: Project, named_files: Sequence[str]) -> str:
    paths = [project.settings, *(project.folder / name for name in named_files), *project.decisions()]
    paths += [*project.outputs(), project.snapshot, *sorted(project.segment_files.glob("*"))]
    return code_version() + project.title + state_of_raw(project) + state_of(paths)


def leave(project: Project, note: Note) -> None:
    """Call once the database is closed."""
    with replacing(_path(project)) as draft:
        draft.write_text(json.dumps({"note": asdict(note), "store": state_of([project.store])}))


def forget(project: Project) -> None:
    _path(project).unlink(missing_ok=True)


def read(project: Project) -> Note:
    return Note(**json.loads(_path(project).read_text())["note"])


def is_up_to_date(project: Project) -> bool:
    """Whatever is amiss, a run meets it too, and reports it."""
    with suppress(OSError, ValueError, KeyError, PricingError):
        note, store = read(project), json.loads(_path(project).read_text())["store"]
        return note.files == state_of_project(project, note.named_files) and store == state_of([project.store])
    return False


def _path(project: Project) -> Path:
    return project.private / "last_run.json"
