"""Run steps for one segment, each on just what it declares, and load the results of all the segments."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pricing_pipeline import progress
from pricing_pipeline.core.contracts.findings import FINDINGS, findings_table
from pricing_pipeline.core.demand.baseline import ON_SALE_DAYS
from pricing_pipeline.core.demand.result import DemandFit
from pricing_pipeline.core.errors import NotIdentifiedError, PricingError
from pricing_pipeline.core.market.frames import build_panel
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.policies.protocol import Policy
from pricing_pipeline.core.studies.lineup import Lineup
from pricing_pipeline.core.studies.scope import scope_of
from pricing_pipeline.core.threads import one_blas_thread
from pricing_pipeline.graph.candidates import candidates_of, instructions_of
from pricing_pipeline.graph.segment_folder import ROWS, Segment, creating, current_segments
from pricing_pipeline.graph.session import Session
from pricing_pipeline.graph.step import Result, SegmentStep, Step, with_ancestors
from pricing_pipeline.project import Project
from pricing_pipeline.settings.file import load_settings
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.storage import splitting
from pricing_pipeline.storage.access import scratch_store
from pricing_pipeline.storage.store import Store
from pricing_pipeline.version import code_version

_Shared = TypeVar("_Shared")
ROWS_FOR_A_THREAD = 200_000  # with fewer, the threads would only take turns


@dataclass
class Inputs:
    """What a step is given. It raises LookupError for anything of an asset that the step has not declared."""

    project: Project
    settings: Settings
    segment: Segment
    steps: Mapping[str, Step]
    _store: Store
    declared: Collection[str] = ()
    _shared: dict[str, Any] = field(default_factory=dict)  # worked out by one step, and kept for the next

    def query(self, sql: str) -> pd.DataFrame:
        words = set(re.findall(r"\w+", sql))
        for step in self.steps.values():
            if (isinstance(step, SegmentStep) or step.name == ROWS) and words & set(step.table_names):
                self._require(step.name)
            for name in words & set(step.table_names) if isinstance(step, SegmentStep) else ():
                splitting.attach_result(self._store, name, [self.segment.folder(self.project, step.name)])
        if "findings" in words:
            folders = (self.segment.folder(self.project, name) for name in self.steps if name in self.declared)
            splitting.attach_result(self._store, "findings", [each for each in folders if each.name != ROWS])
        return self._store.frame(sql)

    @property
    def unchecked_panel(self) -> Panel:
        self._require(ROWS)
        return self._all_rows()

    @property
    def panel(self) -> Panel:
        """The logs, in which the held-out rows are not trusted."""

        def trusted() -> Panel:
            panel = self._all_rows()
            held = self.query("FROM held_out_rows").merge(panel.catalogue.reset_index(), on=["product_id", "store_id"])
            keys = panel.calendar.period_of(held["date"].to_numpy()) * panel.n_series + held["index"].to_numpy()
            return panel.trusting(~np.isin(panel.period * panel.n_series + panel.series, keys))

        return self._once("panel", trusted, ROWS, "held_out_rows")

    @property
    def fit(self) -> DemandFit | None:
        folder = self.segment.folder(self.project, "demand_parameters")
        return self._once("fit", lambda: fit_in(folder), "demand_parameters")

    @property
    def candidates(self) -> list[Policy]:
        return self._once("candidates", lambda: candidates_of(self.project, self.settings))

    @property
    def lineup(self) -> Lineup:
        """Raises NotIdentifiedError, with the reason, where there is nothing to simulate."""

        def line_up() -> Lineup:
            self.require_on_sale()
            fit, simulator = self.require_fit(), self.settings.simulator
            calendar = simulator.rule.policy("rule") if simulator.rule else None
            scope = scope_of(fit, self.settings.plan_options)
            return Lineup(self.panel, fit, scope, calendar, self.candidates, simulator.q_learning)

        return self._once("lineup", line_up, ROWS, "held_out_rows", "demand_parameters")

    def require_fit(self) -> DemandFit:
        if (fit := self.fit) is None:
            raise NotIdentifiedError("The logs give no price effect; see the identification check.")
        return fit

    def require_on_sale(self) -> None:
        if (days := self.segment.days_behind) >= ON_SALE_DAYS:
            raise NotIdentifiedError(
                f"The segment's logs end {days} days before the shop's, so it counts as withdrawn."
            )

    def money(self, measure: str) -> str:
        """The unit of an amount."""
        return f"{measure} in {self.settings.report.currency or 'the currency of the prices'}"

    def _all_rows(self) -> Panel:
        controls = self.settings.model.controls
        return self._once("rows", lambda: build_panel(*splitting.read_rows(self._store), controls))

    def _once(self, name: str, work_out: Callable[[], _Shared], *needs: str) -> _Shared:
        for asset in needs:
            self._require(asset)
        if name not in self._shared:
            self._shared[name] = work_out()
        return self._shared[name]

    def _require(self, asset: str) -> None:
        if asset not in self.declared:
            raise LookupError(f"The step reads {asset}, which is not among its deps.")


@one_blas_thread()
def model_segment(project: Project, segment: Segment, steps: Mapping[str, Step], names: Collection[str]) -> None:
    """Runs those of the steps that it has no results of. Needs neither the project's lock nor its database."""
    settings = load_settings(project.settings)
    if (segment.instructions, segment.code_version) != (instructions_of(project, settings), code_version()):
        raise PricingError(
            "The settings or the code have changed since the run began. Run again; on Celery, first give every worker "
            "the same release."
        )
    with scratch_store(settings.operations.database_memory_gib) as store:
        splitting.attach(store, segment.folder(project, ROWS))
        own = settings.within(splitting.product_ids(store), segment.rejected_products)
        wanted = (each for each in with_ancestors(steps, names) if isinstance(each, SegmentStep))
        missing = [step for step in wanted if not segment.folder(project, step.name).exists()]
        _build_all(Inputs(project, own, segment, steps, store), missing, has_thread=segment.rows > ROWS_FOR_A_THREAD)
    if settings.model.segment_by:
        progress.say("segment", segment.name)


def _build_all(inputs: Inputs, steps: list[SegmentStep], *, has_thread: bool) -> None:
    """In order; but a step that may run aside starts in the thread as soon as its deps are written."""
    waiting, started = list(steps), dict[str, tuple[SegmentStep, Future[Result]]]()
    with ThreadPoolExecutor(1) as thread:
        while waiting:
            unwritten = {*started, *(each.name for each in waiting)}
            ready = [each for each in waiting if unwritten.isdisjoint(each.deps)]
            if not ready:
                step, future = started.pop(next(iter(started)))
                _write(inputs, step, future.result())
                continue
            step = next((each for each in ready if each.aside and has_thread), ready[0])
            waiting.remove(step)
            own, where = replace(inputs, declared=step.deps), inputs.settings.model.segment_by
            if step.aside and has_thread:
                started[step.name] = step, thread.submit(_run, step, replace(own, _shared={"panel": own.panel}))
            else:
                progress.working_on(f"{step.name} of {inputs.segment.name}" if where else step.name)
                _write(inputs, step, _run(step, own))
        for step, future in started.values():
            _write(inputs, step, future.result())


def _write(inputs: Inputs, step: SegmentStep, result: Result) -> None:
    with creating(inputs.project, inputs.segment.folder(inputs.project, step.name)) as draft:
        tables = result.tables | {"findings": findings_table(result.findings, step.name)}
        for schema in (*step.tables, FINDINGS):
            splitting.write_table(schema, tables.get(str(schema.name)), inputs.segment.name, draft)
        (draft / "figures.json").write_text(json.dumps(result.figures))
        for name, text in result.pages.items():
            (draft / name).write_bytes(text.encode())


def fit_in(folder: Path) -> DemandFit | None:
    """From a segment's folder of demand_parameters."""
    tables = {path.stem: pd.read_parquet(path).drop(columns="segment") for path in folder.glob("demand_*.parquet")}
    return DemandFit.from_tables(tables) if len(tables["demand_model"]) else None


def load_results(session: Session, step: Step) -> Result:
    """Of every segment; but a step that runs on request takes only the largest."""
    segments, named = current_segments(session.store), bool(session.settings.model.segment_by)
    folders = [segment.folder(session.project, step.name) for segment in segments[: 1 if step.on_request else None]]
    splitting.load_results(session.store, step.name, step.tables, folders, named=named)
    figures = json.loads((folders[0] / "figures.json").read_text())
    return Result(figures={"figures of the segment": segments[0].name, **figures} if named and figures else figures)


def _run(step: SegmentStep, inputs: Inputs) -> Result:
    """What the logs cannot give is left empty."""
    try:
        return step.run(inputs)
    except NotIdentifiedError as error:
        return Result(figures={"skipped": str(error)})
    except Exception as error:
        error.add_note(f"In {step.name}, for the segment {inputs.segment.name}.")
        raise
