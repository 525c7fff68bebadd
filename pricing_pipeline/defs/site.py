"""A project's place in a Dagster deployment: its names, its partitions, and the resource by which steps reach it."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Self

import dagster as dg
from pydantic import Field, PrivateAttr

from pricing_pipeline.core.errors import InputError, PricingError
from pricing_pipeline.graph.session import Request, Session, open_session
from pricing_pipeline.last_run import Partitions
from pricing_pipeline.project import Project
from pricing_pipeline.settings.file import load_settings
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.steps import STEPS

REFRESH, MODELS, ASSIGN, BANDITS = JOBS = "refresh", "models", "assign", "bandits"
SEGMENT_QUEUE = "segments"
Context = dg.OpExecutionContext | dg.AssetExecutionContext


class PricingProject(dg.ConfigurableResource["PricingProject"]):
    """A project folder. The first step to ask takes its lock, which is held until the process has no more steps."""

    folder: str
    request: dict[str, Any] = Field(
        default={}, description='What else the run does, such as {"draw_for": "2026-03-02"}.'
    )
    _held: ExitStack = PrivateAttr()
    _session: Session | None = PrivateAttr(None)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        with ExitStack() as self._held:
            self._session = None
            yield self

    def keep(self, context: AbstractContextManager[None]) -> None:
        """Enters it, for as long as the project is held."""
        self._held.enter_context(context)

    def session(self, run_id: str) -> Session:
        if self._session is None:
            self._session = self._held.enter_context(open_session(Project(Path(self.folder)), STEPS, run_id))
            self._session.request = Request(**self.request)
        return self._session


@dataclass(frozen=True)
class Site:
    project: Project
    prefix: str | None
    settings: Settings  # as they were when the definitions were loaded; a run reads them again
    partitions: Partitions
    report_url: str | None
    has_own_ui: bool

    @classmethod
    def of(cls, folder: Path, prefix: str | None = None, *, has_own_ui: bool = False) -> Self:
        if prefix is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", prefix):
            raise InputError(f"The prefix {prefix!r} must be a name of letters, digits and underscores, such as north.")
        project, settings = Project(folder.resolve()), Settings()
        with suppress(PricingError, OSError):
            settings = load_settings(project.settings)
        report_url = settings.operations.report_url or (project.url_of(project.report) if has_own_ui else None)
        return cls(project, prefix, settings, Partitions.noted(project), report_url, has_own_ui)

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, asset] if self.prefix else asset)

    def name(self, name: str) -> str:
        return f"{self.prefix}_{name}" if self.prefix else name

    @property
    def resource_key(self) -> str:
        return self.name("pricing_project")

    def resource(self) -> PricingProject:
        return PricingProject(folder=str(self.project.folder))

    def held(self, context: Context) -> PricingProject:
        return getattr(context.resources, self.resource_key)

    def session(self, context: Context) -> Session:
        return self.held(context).session(context.run.run_id)

    def run_config(self, request: Request) -> dict[str, Any]:
        asked = request.model_dump(mode="json", exclude_defaults=True)
        return {"resources": {self.resource_key: {"config": {"folder": str(self.project.folder), "request": asked}}}}

    def owns(self, run: dg.DagsterRun) -> bool:
        is_selected = not {self.key(name) for name in STEPS}.isdisjoint(run.asset_selection or ())
        return is_selected or run.job_name in map(self.name, JOBS)


def partitions_definition(partitions: Partitions) -> dg.TimeWindowPartitionsDefinition:
    first, days = partitions.first, partitions.period_days
    # Dagster shows only finished periods, and logs may hold today's rows or later ones.
    ahead = (partitions.holding(max(partitions.last, date.today())) - partitions.holding(date.today())).days // days + 1
    span: dict[str, Any] = (
        {"end_date": str(partitions.end + timedelta(days))} if partitions.end else {"end_offset": ahead}
    )
    if days == 1:
        return dg.DailyPartitionsDefinition(start_date=str(first), **span)
    return dg.WeeklyPartitionsDefinition(start_date=str(first), day_offset=first.isoweekday() % 7, **span)
