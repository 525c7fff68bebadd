"""Where things are in a project folder, and how files are put there."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pricing_pipeline.core.errors import InputError

DEFAULT_FOLDER = Path("data/demo")
FOLDER_VARIABLE, UI_VARIABLE = "PRICING_PROJECT", "PRICING_HAS_OWN_UI"
PRICES_TO = {"stop": "prices_to_go_back_to.csv", "adopt": "prices_to_adopt.csv"}  # by a rollout's advice
HOST = "127.0.0.1"
_REPORT_PORTS = range(20_000, 30_000)


@dataclass(frozen=True)
class Project:
    folder: Path

    def require(self) -> None:
        if not (self.raw.is_dir() or self.private.is_dir() or self.snapshot.exists() or self.settings.exists()):
            raise InputError(
                f"{self.folder} is not a project: it has no raw/ folder. Start one with `pricing init`, or "
                "try `pricing demo`."
            )
        if re.search(r"\?|%[0-9a-fA-F]{2}", str(self.folder.resolve())):
            raise InputError(f"{self.folder.resolve()} has ? or % in its path, which the databases misread. Rename it.")

    @property
    def title(self) -> str:
        return self.folder.resolve().name

    @property
    def settings(self) -> Path:
        return self.folder / "pricing.toml"

    @property
    def raw(self) -> Path:
        return self.folder / "raw"

    @property
    def snapshot(self) -> Path:
        return self.folder / "warehouse.duckdb"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def report_port(self) -> int:
        """Where `pricing ui` serves the report. It follows from the path, so that any run can link to it."""
        return _REPORT_PORTS[int(self._digest, 16) % len(_REPORT_PORTS)]

    def url_of(self, page: Path) -> str:
        return f"http://{HOST}:{self.report_port}/{self._digest}/{page.relative_to(self.folder).as_posix()}"

    @property
    def _digest(self) -> str:
        return digest_of_text(str(self.folder.resolve()))[:12]

    @property
    def segment_pages(self) -> Path:
        return self.folder / "segments"

    @property
    def plan_export(self) -> Path:
        return self.folder / "price_plan.csv"

    @property
    def proposal(self) -> Path:
        return self.folder / "experiment.toml"

    @property
    def assignments(self) -> Path:
        return self.folder / "assignments"

    def decision(self, first_day: date) -> Path:
        return self.assignments / f"{first_day}.csv"

    def rollout(self, first_day: date, part: str = "") -> Path:
        return self.assignments / f"rollouts/{first_day}{part}.csv"

    def rollout_files(self) -> list[str]:
        return sorted(path.name for path in self.assignments.glob("rollouts/*.csv"))

    def prices_to(self, advice: str) -> Path:
        return self.folder / PRICES_TO[advice]

    def decisions(self) -> list[Path]:
        return sorted(self.assignments.rglob("*.csv"))

    def outputs(self) -> list[Path]:
        """The files that the last report came with, as far as they are there."""
        return [
            path
            for path in (
                self.report,
                self.plan_export,
                self.proposal,
                *map(self.prices_to, PRICES_TO),
                *sorted(self.segment_pages.glob("*.html")),
            )
            if path.exists()
        ]

    @property
    def undelivered_alerts(self) -> Path:
        return self.folder / "undelivered_alerts.jsonl"

    @property
    def answer_key(self) -> Path:
        return self.folder / "answer_key.csv"

    @property
    def private(self) -> Path:
        """The working database, its lock and Dagster's run history."""
        return self.folder / ".pricing"

    @property
    def store(self) -> Path:
        return self.private / "store.duckdb"

    @property
    def segment_files(self) -> Path:
        return self.private / "segments"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which then takes the place of `path` in one step, or not at all."""
    draft = path.with_name(f".{path.name}.draft")
    # Whatever a killed run left, DuckDB's log included.
    for stale in (draft, draft.with_name(f"{draft.name}.wal")):
        stale.unlink(missing_ok=True)
    try:
        yield draft
        flush(draft)
        draft.replace(path)
        flush(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def signature_of(path: Path) -> str:
    stat = path.stat()
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def digest_of_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def flush(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder, and syncs only what it may write
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
