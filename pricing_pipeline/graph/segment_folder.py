"""The files by which a segment's rows reach its steps, and their results come back.

A segment's folder is named for a digest of all that its results depend on. In it, its rows and each step's tables are
folders that are written aside, moved into place whole, and never changed. So a step can be repeated, or run twice at
once, and a segment that has not changed is not modelled again.
"""

import json
import re
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self
from uuid import uuid4

from pricing_pipeline.project import Project, digest_of_text, flush
from pricing_pipeline.storage.store import Store

ROWS = "segment_files"  # the asset, and so the folder, that has a segment's rows
PAGE = "report.html"
_COUNT = "count_of_files"


@dataclass(frozen=True)
class Segment:
    name: str
    checksum: str
    days_behind: int  # by which its logs end before the shop's
    cut_categories: list[str]  # those that other segments share
    partial_weeks: list[str]
    title: str
    instructions: str
    code_version: str
    rejected_products: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        """Of logs. The checksum ends with it."""
        return int(self.checksum.rpartition(":")[2])

    @property
    def slug(self) -> str:
        """Safe in a path, a link and the name of a step."""
        plain = unicodedata.normalize("NFKD", self.name).encode("ascii", "ignore").decode().lower()
        return re.sub(r"[^a-z0-9]+", "_", plain).strip("_")[:40] or "segment"

    @property
    def key(self) -> str:
        return f"{self.slug}_{digest_of_text(repr(self))[:16]}"

    def folder(self, project: Project, step: str) -> Path:
        return project.segment_files / self.key / step

    def page(self, project: Project) -> Path:
        return project.segment_pages / f"{self.slug}-{digest_of_text(self.name)[:8]}.html"

    def write(self, folder: Path) -> None:
        (folder / "segment.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def read(cls, project: Project, key: str) -> Self:
        return cls(**json.loads((project.segment_files / key / ROWS / "segment.json").read_text()))


def current_segments(store: Store) -> list[Segment]:
    """As of the latest split, the largest first."""
    return [Segment(**each) for each in json.loads(store.recall("segments") or "[]")]


def make_current(project: Project, store: Store, segments: list[Segment]) -> None:
    store.remember("segments", json.dumps([asdict(each) for each in segments]))
    keys = {each.key for each in segments}
    for folder in (path for path in project.segment_files.glob("*") if path.name not in keys):
        shutil.rmtree(folder, ignore_errors=True)
    for folder in list(project.segment_files.glob("*/*")):
        if not (folder / _COUNT).exists() or (folder / _COUNT).read_text() != str(len(list(folder.rglob("*")))):
            shutil.rmtree(folder, ignore_errors=True)  # some of it has been deleted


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
        (draft / _COUNT).write_text(str(len(list(draft.rglob("*"))) + 1))
        for path in (*draft.rglob("*"), draft):
            flush(path)
        folder.parent.mkdir(exist_ok=True)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
