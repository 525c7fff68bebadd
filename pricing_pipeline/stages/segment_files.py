"""The files by which a segment's rows reach its step, and its results come back.

A segment's key is a digest of all that its results depend on. Its input and its output are each a folder named for
that key, which is written aside, moved into place whole, and never changed. So a step can be repeated, or run twice at
once, and a segment that has not changed is not modelled again.
"""

import hashlib
import json
import re
import shutil
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self
from uuid import uuid4

from pricing_pipeline.project import Project, flush
from pricing_pipeline.warehouse.store import Store


@dataclass(frozen=True)
class Task:
    segment: str
    checksum: str
    days_behind: int
    cut_categories: list[str]
    partial_weeks: list[str]
    title: str
    instructions: str
    code_version: str

    @property
    def key(self) -> str:
        return f"{slug_of(self.segment)}_{_digest(repr(self))[:16]}"

    def write(self, folder: Path) -> None:
        (folder / "task.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / "task.json").read_text()))


def input_folder(project: Project, key: str) -> Path:
    return project.segment_files / f"{key}.input"


def output_folder(project: Project, key: str) -> Path:
    return project.segment_files / f"{key}.output"


def page_of(project: Project, segment: str) -> Path:
    return project.segment_pages / f"{slug_of(segment)}-{_digest(segment)[:8]}.html"


def slug_of(segment: str) -> str:
    """Safe in a path, a link and the name of a step."""
    plain = unicodedata.normalize("NFKD", segment).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9]+", "_", plain).strip("_")[:40] or "segment"


@contextmanager
def scratch_folder(project: Project) -> Iterator[Path]:
    folder = project.segment_files / f"{uuid4().hex}.draft"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def creating(project: Project, folder: Path) -> Iterator[Path]:
    """A draft to fill, which then becomes `folder`, unless another step has got there first."""
    with scratch_folder(project) as draft:
        yield draft
        for path in (*draft.rglob("*"), draft):
            flush(path)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise


def note_current(store: Store, tasks: Collection[Task]) -> None:
    store.remember("segment_keys", json.dumps({task.segment: task.key for task in tasks}))


def current_outputs(project: Project, store: Store) -> dict[str, Path]:
    """By segment, as of the latest split."""
    keys = json.loads(store.recall("segment_keys") or "{}")
    return {segment: output_folder(project, keys[segment]) for segment in sorted(keys)}


def keep_only(project: Project, folders: Collection[Path]) -> None:
    for folder in set(project.segment_files.glob("*")).difference(folders):
        shutil.rmtree(folder, ignore_errors=True)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
