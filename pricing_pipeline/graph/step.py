"""A step builds one asset. It declares what it reads, the tables that it fills, and its checks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any

import pandas as pd
import pandera.pandas as pa

from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.project import Project

if TYPE_CHECKING:
    from pricing_pipeline.graph.segment import Inputs
    from pricing_pipeline.graph.session import Session

Figures = dict[str, Any]
# Among a step's deps, this stands for every other result, and for a step on the project also those with a section.
EVERY_RESULT = "*"


@dataclass(frozen=True)
class Result:
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # of a segment; one that is left out is empty
    figures: Figures = field(default_factory=dict)  # for the UI, each named with its unit
    findings: Iterable[Finding] = ()
    pages: dict[str, str] = field(default_factory=dict)  # of a segment, by file name
    dates: Sequence[date] = ()  # those that a partitioned step has loaded
    renews: Sequence[str] = ()  # assets whose files it has changed
    outcome: str = ""  # for the terminal; by default the count of rows


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    description: str
    tables: Sequence[pa.DataFrameSchema]  # the UI shows the first
    deps: Sequence[str]
    group: str
    kinds: Sequence[str] = ("python", "duckdb")
    checks: Mapping[str, str] = field(default_factory=dict)
    blocking: Sequence[str] = ()  # the checks whose errors stop the run
    evidence: Mapping[str, str] = field(default_factory=dict)  # by check, a query for the rows at fault
    preview_order: str = ""
    section: str = ""  # a Jinja template, for the report
    on_request: bool = False  # no other step waits for it
    catches_up: Sequence[str] = ()  # deps that it builds first, rather than refuse, if only they are behind
    # What decides its rows, where that is not the code, the settings and its deps.
    content: Callable[["Session"], object] | None = None
    # The state of files outside the database. When that changes, it is behind.
    watches: Callable[[Project], str] | None = None
    writes_watched_files: bool = True

    @property
    def table_names(self) -> list[str]:
        return [str(schema.name) for schema in self.tables]


@dataclass(frozen=True, kw_only=True)
class ProjectStep(Step):
    """Works on the project's files and database."""

    run: Callable[["Session"], Result]


@dataclass(frozen=True, kw_only=True)
class SegmentStep(Step):
    """Runs for each segment, from frames to frames. A shop without segment_by is one segment."""

    run: Callable[["Inputs"], Result]
    # In a large segment it runs in a thread beside the others. It may read only the panel and the fit.
    aside: bool = False


def project_step(*tables: pa.DataFrameSchema, **about: Any) -> Callable[[Callable[["Session"], Result]], ProjectStep]:
    return lambda run: ProjectStep(run=run, tables=tables, **_named(run, tables), **about)


def segment_step(*tables: pa.DataFrameSchema, **about: Any) -> Callable[[Callable[["Inputs"], Result]], SegmentStep]:
    return lambda run: SegmentStep(run=run, tables=tables, **_named(run, tables), **about)


def with_ancestors(steps: Mapping[str, Step], names: Iterable[str]) -> list[Step]:
    """In the order in which they run."""
    needed = set(names)
    for step in reversed(list(steps.values())):
        if step.name in needed:
            needed.update(name for name in step.deps if not steps[name].on_request)
    return [step for step in steps.values() if step.name in needed]


def is_result(step: Step) -> bool:
    """Whether it models each segment in every run."""
    return isinstance(step, SegmentStep) and not step.on_request


def _named(run: Callable[..., Result], tables: Sequence[pa.DataFrameSchema]) -> dict[str, Any]:
    return {"name": run.__name__, "description": " ".join(str(run.__doc__ or tables[0].description).split())}
